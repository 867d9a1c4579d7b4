import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ConfigError, Tool, ToolError
from ferrule.tools import ToolIndex
from tests.helpers import ferrule, outside_data, save, unavailable


def spec(name, description="", **properties):
    return {"name": name, "description": description, "parameters": {"type": "object", "properties": properties}}


TOOLS = [
    spec("get_weather", "Tomorrow's forecast for a city.", unit={"enum": ["celsius", "fahrenheit"]}),
    spec("sendEmail", "Deliver a message.", to={"type": "array", "items": {"description": "A recipient"}}),
    spec("stocks.quote", "The price of a share."),
    spec("parseHTTPHeader", "Take one apart."),
    spec("base64", "Encode bytes."),
    spec("watch", "Play a clip from YouTube in a café."),
    spec("clone", "Copy a repository."),
    spec("help", "List the commands."),
    spec("tq", "查询某个城市的天气预报"),
    spec("dd", "查询订单的物流状态"),
    spec("hy", "文章を翻訳します"),
]


def names(index, query, limit=5):
    return [tool.name for tool in index.search(query, limit)]


def recall(data, embeddings):
    folder = outside_data(f"retrieval/{data}")
    index = ToolIndex(json.loads((folder / "tools.json").read_bytes()), embeddings=embeddings)
    cases = map(json.loads, (folder / "queries.jsonl").read_bytes().splitlines())
    return mean(len({*names(index, case["query"])} & {*case["tools"]}) / len({*case["tools"]}) for case in cases)


@pytest.fixture(scope="module")
def index():
    return ToolIndex(TOOLS, embeddings=False)


@pytest.fixture
def blended():
    try:
        return ToolIndex(TOOLS, embeddings=True)
    except ConfigError as error:
        unavailable(str(error))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("WEATHER", "get_weather"),
        ("forecasting cities", "get_weather"),
        ("fahrenheit", "get_weather"),
        ("unit", "get_weather"),
        ("emails", "sendEmail"),
        ("recipients", "sendEmail"),
        ("stock", "stocks.quote"),
        ("http", "parseHTTPHeader"),
        ("ｈｅａｄｅｒ", "parseHTTPHeader"),
        ("64", "base64"),
        ("youtube", "watch"),
        ("cafe", "watch"),
        ("repo", "clone"),
        ("help", "help"),
        ("please help me with the weather", "get_weather"),
        ("北京明天天气怎么样？", "tq"),
        ("我的订单到哪了", "dd"),
        ("看看stock", "stocks.quote"),
        ("英語に翻訳", "hy"),
    ],
)
def test_a_query_finds_its_tool_and_no_other(index, query, name):
    assert names(index, query) == [name]


@pytest.mark.parametrize("query", ["", " \n", "?!*", "zzqx", "what is the", "的", "唱歌", "\ud800"])
def test_a_query_with_no_match_gives_nothing(index, query):
    assert index.search(query) == []


@pytest.mark.parametrize("query", ["umbrella", "raining", "almanac", "meteo"])
def test_hints_examples_titles_and_aliases_are_searched(query):
    options = {"use_when": "an umbrella", "examples": [("Will it rain?", {})], "title": "Almanac", "aliases": ["meteo"]}
    tool = Tool("sky", "", {}, dict, **options)

    assert ToolIndex([*TOOLS, tool], embeddings=False).search(query) == [tool]


def test_a_name_outweighs_a_description_which_outweighs_a_parameter():
    tools = [spec("x", "y", invoice={}), spec("y", "invoice", x={}), spec("invoice", "x", y={})]

    assert names(ToolIndex(tools, embeddings=False), "invoices") == ["invoice", "y", "x"]


def test_an_exact_name_comes_first():
    tools = [spec("file_read", "Read a file."), spec("read_file", "Something else, and a long story besides.")]

    assert names(ToolIndex(tools, embeddings=False), "read_file") == ["read_file", "file_read"]


@pytest.mark.parametrize("limit", [0, 1, 7, 100])
def test_equals_keep_their_order(limit):
    given = [f"t{number}" for number in range(99, 49, -1)]

    assert names(ToolIndex((spec(name, "Sing.") for name in given), embeddings=False), "sing", limit) == given[:limit]


def test_no_tools_and_tools_without_words_are_no_error():
    assert ToolIndex([], embeddings=False).search("a tool") == []
    assert names(ToolIndex([{"name": "+"}], embeddings=False), "+") == ["+"]


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_mapping_comes_back_as_a_tool_that_only_describes(key, wrapped):
    mapping = {"name": "area", "description": "Of a disc.", key: {"type": "dict", "properties": {"radius": "float"}}}

    [tool] = ToolIndex([{"function": mapping} if wrapped else mapping], embeddings=False).search("radius")

    assert (tool.description, tool.parameters["properties"]) == ("Of a disc.", {"radius": {"type": "number"}})
    with pytest.raises(ToolError, match="only a description"):
        tool(radius=1)


KEYS = st.sampled_from(["type", "properties", "items", "enum", "description", "$ref", "$defs", "required", "anyOf", 1])
LEAVES = st.none() | st.booleans() | st.floats() | st.sampled_from(["object", "array", "#", "odd", b"x", int])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8))
def test_a_tool_is_found_whatever_its_schema(schema):
    tools = [{"name": "odd", "description": None, "parameters": schema}, spec("odder", "Odd.", x=schema)]

    assert names(ToolIndex(tools, embeddings=False), "odd") == ["odd", "odder"]


def test_endless_schemas_are_searched():
    looped, deep = {"description": "spiral"}, {"description": "abyss"}
    looped["items"] = looped
    for _ in range(5000):
        deep = {"items": deep}
    index = ToolIndex([spec("a", x=looped), spec("b", x=deep)], embeddings=False)

    assert (names(index, "spiral"), names(index, "abyss")) == (["a"], ["b"])


def test_a_huge_query_is_read_at_both_ends_only(index):
    filler = " zzqx" * 500_000

    assert sorted(names(index, f"weather{filler} email{filler} stock")) == ["get_weather", "stocks.quote"]


@pytest.mark.parametrize("tools", [None, ["name"], [{}], [{"name": " "}], [{"name": 3}], TOOLS[0], [len]])
def test_what_is_no_list_of_tools_is_refused(tools):
    with pytest.raises(ConfigError, match="Give"):
        ToolIndex(tools, embeddings=False)


@pytest.mark.parametrize("arguments", [(None,), (["weather"],), ("weather", -1), ("weather", "5")])
def test_a_wrong_query_or_limit_is_refused(index, arguments):
    with pytest.raises(ConfigError, match="Give"):
        index.search(*arguments)


def test_the_search_is_loaded_only_when_it_is_used():
    script = """import sys, ferrule
assert not {"numpy", "Stemmer", "ferrule.ranking"} & {*sys.modules}
ferrule.tools.ToolIndex([{"name": "a"}], embeddings=False).search("a")
assert not {"onnxruntime", "huggingface_hub", "sqlite3"} & {*sys.modules}"""

    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_the_command_lists_the_best_tools(tmp_path):
    source = """def tide(port: str):\n    "High water."\ndef tide_table():\n    "All of it."\n"""
    search = "tools", "search", "-t", save(tmp_path / "sea.py", source)
    settings = {"env": {"FERRULE_EMBEDDINGS": "off"}, "cwd": tmp_path}

    plain = ferrule(*search, "-n", "1", "tides", "water", **settings).stdout.splitlines()
    rows = json.loads(ferrule(*search, "--json", "tides", "water", **settings).stdout)
    nothing = ferrule(*search, "--json", "zzqx", **settings)

    assert (plain[0].partition("  [")[0], plain[1:]) == ("tide(port: str)", ["    High water."])
    assert [row["name"] for row in rows] == ["tide", "tide_table"]
    assert json.loads(nothing.stdout) == [] and "No tool matches" in nothing.stderr


@pytest.mark.parametrize(("data", "target"), [("toole", 0.63), ("bfcl", 0.855)])
def test_recall_by_words(data, target):
    assert recall(data, False) >= target


@pytest.mark.real_model
@pytest.mark.usefixtures("blended")
@pytest.mark.parametrize(("data", "target"), [("toole", 0.78), ("bfcl", 0.89)])
def test_recall_with_embeddings(data, target):
    assert recall(data, True) >= target


@pytest.mark.real_model
def test_meaning_finds_what_shares_no_word_but_not_nonsense(index, blended):
    query = "Is it going to rain in Oslo?"

    assert names(index, query) == []
    assert names(blended, query)[0] == names(ToolIndex(TOOLS, embeddings="auto"), query)[0] == "get_weather"
    in_english = ToolIndex(TOOLS[:8], embeddings=True)  # the other names are nonsense themselves
    assert names(in_english, "zzqx") == names(blended, "") == []
    assert names(blended, "weather \ud800")[0] == "get_weather"
    assert ToolIndex([], embeddings=True).search(query) == []


@pytest.mark.real_model
@pytest.mark.parametrize(
    "query", ["北京明天天气怎么样", "查询物流", "唱歌", "中国", "看看stock", "英語に翻訳", "погода"]
)
def test_an_english_model_leaves_other_scripts_to_the_words(index, blended, query):
    assert names(blended, query) == names(index, query)


@pytest.mark.real_model
def test_threads_share_an_index(blended):
    queries = ["rain in Oslo", "mail my boss", "天气", "what is Apple worth"] * 10
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(blended.search, queries)) == list(map(blended.search, queries))
