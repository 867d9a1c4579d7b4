import pytest

from ferrule import Agent, ConfigError
from ferrule.compat.imports import import_plugin
from ferrule.testing import ScriptedModel, call
from tests.compat.plugin_support import SAMPLES, call_in, found_in

BILL, BANNERS = SAMPLES / "chatchat/tools/split_bill.py", SAMPLES / "chatchat/tools/banners.py"
HEAD = "from typing import *\nfrom chatchat.server.pydantic_v1 import BaseModel, Field\nfrom .tools_registry import *"


async def test_split_bill_needs_only_the_total():
    [tool] = found_in(BILL)

    assert (tool.title, tool.description) == ("分摊账单", "Split a bill evenly. The tip is added first.")
    assert (tool.parameters["required"], tool.parameters["properties"]["tip"]["enum"]) == (["total"], [0, 10, 20])
    assert (await call_in(BILL, "split_bill", {"total": "30"})).text == '{\n  "each": 16.5,\n  "currency": "USD"\n}'


@pytest.mark.parametrize(
    ("more", "words"),
    [({"tip": 15}, "did not run"), ({"tips": 0}, "tips: not accepted"), ({"people": 0}, "ZeroDivisionError")],
)
async def test_split_bill_fails(more, words):
    result = await call_in(BILL, "split_bill", {"total": 30} | more)

    assert not result.ok
    assert words in result.text


async def test_split_bill_reads_its_settings_despite_use_false(monkeypatch):
    monkeypatch.setenv("CHATCHAT_ROOT", str(SAMPLES / "chatchat"))

    assert '"currency": "元"' in (await call_in(BILL, "split_bill", {"total": 30})).text


async def test_make_banner_ends_the_run_and_banner_width_is_async():
    tools = found_in(BANNERS)
    model = ScriptedModel([call("banner_width", text="hi"), call("make_banner", text="hi")])

    run = await Agent(model, tools=tools).run("Go.")

    assert (run.tool_results[0].text, run.text) == ("10", "*** HI ***")
    assert (tools[0].description, tools[1].title) == ("Frame a text as a banner.", "BannerWidth")


async def test_a_registered_tool_can_be_invoked_by_other_code():
    module = import_plugin(BANNERS)

    assert list(module.make_banner.args) == ["text", "border"]
    assert module.make_banner.invoke("hi").data == (await module.make_banner.ainvoke({"text": "hi"})).data == "HI"
    assert module.banner_width.invoke({"text": 12}) == await module.banner_width.ainvoke("hi") == 10


@pytest.mark.parametrize("origin", ["chatchat.server.pydantic_v1", "pydantic"])
@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
async def test_functions_get_values_and_never_fields(save, origin, future):
    source = """
        class Point(BaseModel):
            x: int

        @regist_tool()
        def mine(json: str, at: Point, schema: str = Field(None), copy=Field(default_factory=list), n: int = 2,
                 top: Optional[int] = Field(5)) -> "Unknown":
            return [json, at.x, schema, copy, n, top]
    """
    path = save("mine.py", future, HEAD, f"from {origin} import BaseModel, Field", source)

    result = await call_in(path, "mine", {"json": 12, "at": {"x": "3"}, "top": None})

    assert result.text == "['12', 3, None, [], 2, None]"


async def test_unknown_field_keywords_and_the_schemas_own_rules(save):
    source = """
        from chatchat.server.pydantic_v1 import validator

        class Input(BaseModel):
            base: str = Field(choices=["a"], required=False)

            @validator("base")
            def known(cls, value):
                if value != "a":
                    raise ValueError("no such base")
                return value

        @regist_tool("search", args_schema=Input)
        def mine(base, top: int = Field(3)):
            return BaseToolOutput({"error": top})
    """
    path = save("mine.py", HEAD, source)

    good, bad = [await call_in(path, "search", {"base": base}) for base in "ab"]

    assert (good.ok, good.text) == (True, "{'error': 3}")
    assert "search did not run" in bad.text
    assert "base: no such base." in bad.text


def test_a_broken_function_costs_only_itself_and_imported_ones_are_ignored(save):
    save("near.py", HEAD, "@regist_tool\ndef near(): ...")
    source = "from near import near\n@regist_tool\ndef bad(a: 'Nothing'): ...\n@regist_tool\ndef good(): ..."

    bad, good = found_in(save("mine.py", HEAD, source))

    assert (bad.name, good.name, good.description) == ("bad", "good", "")
    assert "a: its type cannot be read" in bad.reason


def test_the_small_helpers(save, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CHATCHAT_ROOT", str(tmp_path))
    save("model_settings.yaml", "MODEL_PLATFORMS: [{platform_name: p, api_base_url: u, llm_models: [a, b]}]")
    chatchat = import_plugin(save("mine.py", HEAD, "from chatchat.server.utils import *\nfrom chatchat.utils import *"))
    page = type("Document", (), {"page_content": "b"})

    chatchat.build_logger().warning("careful")

    assert caplog.messages == ["careful"]
    assert chatchat.format_context(chatchat.BaseToolOutput({"docs": [{"page_content": "a"}, page]})) == "a\n\nb\n\n"
    assert "No relevant" in chatchat.format_context(chatchat.BaseToolOutput({"docs": []}))
    assert (chatchat.get_model_info("b")["api_base_url"], chatchat.get_model_info("c")) == ("u", {})
    assert (chatchat.MsgType.IMAGE, chatchat.get_tool_config("absent")) == (2, {})
    with pytest.raises(ConfigError, match="no model c"):
        chatchat.get_ChatOpenAI("c")
