import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Context, tool
from ferrule.tools.docstrings import read_docstring


@pytest.mark.parametrize(
    ("docstring", "description", "note"),
    [
        ("Args:\n    order: How.", "", "How."),
        ("Args:\norder: How.", "", "How."),
        ("Find.\n\nArgs:\n    page: Which.\n\nKeyword Args:\n    order (dict(a: b)): How.", "Find.", "How."),
        ("Find.\nParameters:\n- `order` (str): How.\n- page: Which.\nReturns:\n- x", "Find.\nReturns:\n- x", "How."),
        ("Find.\n\n## Arguments\n\n* **order** - How.", "Find.", "How."),
        ("查找。\n\n参数：\n    order：顺序", "查找。", "顺序"),
        ("Args:\n    order: One of:\n    - new: a\n    - page: b", "", "One of: - new: a - page: b"),
        ("Args:\n    order: How to\n    sort them.\n    page: Which.", "", "How to sort them."),
        ("Args:\n    order: How.\n    **more: Filters.", "Args:\n    **more: Filters.", "How."),
        ("Args:\n    order: How.\n\n    It costs money.", "Args:\n\n    It costs money.", "How."),
        ("Args:\n    page: Which.\nReturns:\n    order: Used.", "Returns:\n    order: Used.", None),
        ("Parameters\n---\norder : str\n    How.\n\nReturns\n---\npage\n    N.", "Returns\n---\npage\n    N.", "How."),
        ("Other Parameters\n---\norder, page : {'a', 'b'}\n    How.", "", "How. ({'a', 'b'})"),
        ("Parameters\n---\norder : How to sort\n    them.", "", "How to sort them."),
        (
            "Find.\n\n:keyword str order: How to\nsort.\n:type order: str\n:return: x",
            "Find.\n\n:return: x",
            "How to sort.",
        ),
        ("Find.\n\n@param order: See: this.", "Find.", "See: this."),
        ("order: is not under a title.", "order: is not under a title.", None),
        ("Input:\n    order: new\nArgs:\n    order: How.", "Input:\n    order: new", "How."),
    ],
)
def test_a_note_reaches_its_parameter_and_other_text_stays(docstring, description, note):
    kept, notes = read_docstring(docstring, {"order", "page"})

    assert (kept, notes.get("order")) == (description, note)


def test_what_the_model_cannot_give_is_not_described():
    def find(client, context: Context, title: str, key: str):
        """Find.

        Args:
            client: The connection.
            context: The run.
            title: Its words.
            key: The secret.
        """

    assert tool(functools.partial(find, None, key="k")).description == "Find."


STARTS = ["Args:", "Parameters\n---", "Returns:", "", "a: {}", "- a: {}", "b (int): {}", "c: {}", ":param a: {}", "{}"]


@given(st.lists(st.tuples(st.sampled_from(["", "  ", "    "]), st.sampled_from(STARTS))))
def test_no_sentence_is_lost(lines):
    text = "\n".join(indent + line.format(f"Use the <{n}>.") for n, (indent, line) in enumerate(lines))

    description, notes = read_docstring(text, {"a", "b"})

    assert " ".join([description, *notes.values()]).count("<") == text.count("<")
