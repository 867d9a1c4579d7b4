import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ConfigError
from ferrule.support.yaml_file import Source, VariableError, parse, read


def parsed(text, **options):
    return parse(text, Source("f.yaml", Path(), **options))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffa:\r\n  b: [1, 元]\r\n",
        "\n\n# note\n---\na:\n\n  b:\n  - 1\n  - 元  \n---\n",
        "a:\n\tb:\n\t\t- 1\n\t\t- 元\n",
        "a:\n\xa0\xa0b:\xa0[1, 元]",
        "a:\n  <<: {b: [1, 元]}",
        "a: {<<: [{b: [1, 元]}, {b: 2}]}",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "f.yaml").write_bytes(content.encode())

    assert read(path, Source("", tmp_path)).plain() == {"a": {"b": [1, "元"]}}


def test_scalars_keep_their_spelling_where_text_is_wanted():
    content = parsed("[1.10, 007, no, 12:30, 2024-01-02, '5', !!str 6, 1_000, ~]")

    assert content.words()[:5] == ["1.10", "007", "no", "12:30", "2024-01-02"]
    assert content.plain() == [1.1, "007", False, "12:30", "2024-01-02", "5", "6", 1000, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb:\n  c: 1\n\td: hunter2", "line 4: .*tabs"),
        ("a: 1\nb: {c: ${hunter2}}", "line 2: .*in quotes"),
        ("a: 1\nb: 'hunter2\nc: 1\n", "line 2: .*quotes"),
        ("a: 1\nkey:hunter2\nc: 1\n", "line 2: .*space after the colon"),
        ("a: 1\nb: *hunter2", r"line 2: .*begins with \*"),
        ("a: 1\nb: !hunter2 x", "line 2: .*tags"),
        ("a: &x [*x]", "line 1: .*no anchor"),
        ("a: hunter2\nb: 1\na: 2", "line 3, a: Line 1 sets this too"),
        ("a: 1\n---\nb: hunter2", "line 3: A second document"),
        ("a: 1\nb: hunter2\0", "line 2: .*control character"),
        ("a: {{hunter2}}", "line 1: A key must be text"),
        ("```yaml\na: 1\n```", "line 1: .*backticks"),
    ],
)
def test_bad_yaml_names_the_line_and_the_remedy_but_no_value(text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        parsed(text)
    assert "hunter2" not in str(caught.value)


def test_another_programs_file_may_repeat_a_key():
    content = parsed("a: 1\na: 2", foreign=True)

    assert content.plain() == {"a": 2}
    assert "line 2, a: Line 1 sets this too" in content.source.warnings[0]


def test_depth_and_aliases_are_bounded():
    assert parsed("[" * 100 + "]" * 100).plain()
    bomb = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    chain = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))

    for text, message in [("[" * 101 + "]" * 101, "100 levels"), ("[" * 500_000, "100 levels"), (chain, "100 levels")]:
        with pytest.raises(ConfigError, match=message):
            parsed(text)
    with pytest.raises(ConfigError, match="too many values"):
        parsed(bomb)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.yaml", b"a: 1\0\1", "binary, not text"),
        ("f.yaml", b"#" * (1024 * 1024 + 1), "larger than 1 MiB"),
        ("f.json", b'{\n"a": 1 /* a\nnote */ "b": 2\n}', "line 3: This is not valid JSON"),
        ("f.json", b"[" * 100_000, "100 levels"),
    ],
    ids=["binary", "size", "comma", "depth"],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(ConfigError, match=message):
        read(tmp_path / name, Source("", tmp_path))


def test_json_is_read_with_its_lines(tmp_path):
    value = {"a": ["😀", "\\ud83d\\ude00", "x\ty", "1", 1.5, None, True], "b": {}}
    (path := tmp_path / "f.json").write_text(json.dumps(value, indent="\t"))

    content = read(path, Source("", tmp_path))

    assert content.plain() == value
    assert content.mapping()["b"].line == 11


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a${A}b${env:A}", "axbx"),
        ("${EMPTY:-d} ${UNSET:-e:f} ${UNSET:-}${A:-d}", "d e:f x"),
        ("$${A} $A $$", "${A} $A $$"),
        ("${NESTED}", "${A}: [b]"),
        ("${PORT}", 80),
        ("'${PORT}'", "80"),
        ("${OFF}", False),
        ("${PIN}", "1.10"),
    ],
)
def test_variables_are_expanded_once_and_never_parsed(text, value):
    variables = {"A": "x", "EMPTY": "", "NESTED": "${A}: [b]", "PORT": "80", "OFF": "false", "PIN": "1.10"}

    assert parsed(text, variables=variables).plain() == value


@pytest.mark.parametrize(("text", "message"), [("${B}", "B is not set"), ("${A", r"\$\$\{"), ("${B:-${A}}", "default")])
def test_a_variable_without_a_value_is_named(text, message):
    with pytest.raises(VariableError, match=f"f.yaml, line 2, a.b: .*{message}"):
        parsed(f"a:\n  b: {text}", variables={"A": "x"}).plain()


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text("ab :#'\"\n\t元-"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abc", min_size=1), inner),
        max_leaves=12,
    )
)
def test_what_pyyaml_writes_is_read_back(value):
    assert parsed(yaml.safe_dump(value, allow_unicode=True)).plain() == value


@given(
    st.lists(st.sampled_from([*"a[]{},'\"\n\t#|>?!%\\\xa0\ufeff\u2028", ": ", "- ", "&a ", "*a", "<<", "---", "${"]))
)
def test_any_text_is_read_or_refused_with_a_message(pieces):
    with suppress(ConfigError):
        parsed("".join(pieces), variables={}).plain()
