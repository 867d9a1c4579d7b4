from dataclasses import dataclass

import pytest

from ferrule import Agent, ConfigError, ModelError, ModelSettings, tool
from ferrule.evals.running import StandIns, run_suite
from ferrule.evals.scoring import Share, summarise
from ferrule.evals.suite import read_suite
from ferrule.evals.texts import holds
from ferrule.models import RawCall
from ferrule.runtime.rules import Rules
from ferrule.testing import ScriptedModel, call
from tests.helpers import ROOT, save

AS_TEXT = '<tool_call>{"name": "double", "arguments": {"n": 4}}</tool_call>'


@dataclass
class Bank:
    city: str
    branch: int = 1


@tool(needs_approval=True)
def pay(
    who: str, cents: int = 100, urgent: bool = False, tags: list[str] | None = None, banks: list[Bank] | None = None
) -> str:
    """Pay someone."""
    raise AssertionError("it really ran")


def double(n: int) -> int:
    """Double a number."""
    if n < 0:
        raise ValueError("it is negative")
    return 2 * n


@pytest.fixture
def run(tmp_path):
    async def run(case, script, repeats=1, **options):
        suite = read_suite(save(tmp_path / "e.yaml", f"results: {{pay: 1.10}}\ncases:\n- {{prompt: Go, {case}}}"))
        agent = Agent(ScriptedModel(script), tools=[pay, double], **options)
        suite.check({one.name: one for one in await agent.list_tools()})
        return [trial async for trial in run_suite(suite, agent, repeats)]

    return run


async def test_a_canned_tool_neither_runs_nor_asks_and_another_runs(run):
    [trial] = await run("calls: 'pay, double', answer: Done", [call("pay", who="a"), call("double", n=4), "done."])

    assert [one.result for one in trial.calls] == ["1.10", "8"]
    assert (trial.outcome, trial.steps) == ("passed", 3)


@pytest.mark.parametrize(
    ("made", "is_expected", "stand_ins", "runs"),
    [
        (call("write_file", path="done", content=""), True, StandIns(), False),
        (call("write_file", path="done", content=""), False, StandIns(Rules.read(allow="file_manager")), True),
        (call("touch"), False, StandIns(), False),
        (call("touch"), True, StandIns(), True),
        (call("touch"), True, StandIns(has_default_tools=True), False),
        (call("call_agent", agent_name="aide", instruction="Go."), True, StandIns(), False),
        (call("aide", instruction="Go."), True, StandIns(), False),
        (call("aide", instruction="Go."), True, StandIns(Rules.read(allow="aide")), True),
    ],
)
async def test_only_what_is_on_trial_or_allowed_changes_anything(tmp_path, caplog, made, is_expected, stand_ins, runs):
    touch = tool(lambda: (tmp_path / "done").touch(), name="touch")
    aide = Agent(ScriptedModel([call("touch"), "Done."]), name="aide", tools=[touch])
    tools = ["file_manager", touch, aide]
    agent = Agent(ScriptedModel([made, "Done."]), tools=tools, team=[aide], workspace=tmp_path, allow=["*"])
    case = f"cases: [{{prompt: Go, calls: {made.name if is_expected else 'none'}}}]"

    [trial] = [one async for one in run_suite(read_suite(save(tmp_path / "e.yaml", case)), agent, 1, stand_ins)]

    assert (tmp_path / "done").exists() is runs
    assert (f"--allow {made.name}" in caplog.text) is not runs
    assert (trial.outcome == "passed") is is_expected


async def test_a_case_has_its_own_tools_and_results(run):
    def first(request):
        assert [one.name for one in request.tools] == ["double"]
        return call("double", n=4)

    [trial] = await run("calls: double, tools: double, results: {double: {a: 1}}", [first, "ok"])

    assert trial.calls[0].result.replace(" ", "") == '{"a":1}'


@pytest.mark.parametrize(
    ("expected", "made", "scores"),
    [
        ("[pay: {who: 007, cents: 100}]", [call("pay", who="007")], (True, True)),
        ("[pay: {who: no, urgent: no}]", [call("pay", who="No", urgent=False)], (True, True)),
        ("[pay: {tags: 'a, b'}]", [call("pay", who="x", tags=["a", "b"])], (True, True)),
        ("[pay: {tags: [a]}]", [call("pay", who="x", tags=["a", "b"])], (True, False)),
        ("[pay: {who: Zürich}]", [call("pay", who="Zu\u0308rich")], (True, True)),
        ("[pay: {cents: '5'}]", [call("pay", who="x", cents=5)], (True, True)),
        ("[pay: {banks: [{city: a}]}]", [call("pay", who="x", banks=[{"city": "a", "branch": 1}])], (True, True)),
        ("[pay: {banks: [{city: a, branch: 1}]}]", [call("pay", who="x", banks=[{"city": "a"}])], (True, True)),
        ("[pay: {banks: [{city: a}]}]", [call("pay", who="x", banks=[{"city": "a", "branch": 2}])], (True, False)),
        ("[pay: {banks: [{city: a, branch: true}]}]", [call("pay", who="x", banks=[{"city": "a"}])], (True, False)),
        ("double", [call("double", n=-1)], (True, False)),
        ("[double: {n: 1}]", [call("double", n=-1), call("double", n=1)], (True, True)),
        ("[double: {n: -1}]", [call("double", n=-1)], (True, True)),
        ("[none]", [], (True, None)),
        ("[pay: {cents: 5}]", [call("pay", who="x")], (True, False)),
        ("[pay, pay: {who: a}]", [call("pay", who="a"), call("pay", who="b")], (True, True)),
        ("[pay: {who: a}, pay: {who: a}]", [call("pay", who="a"), call("pay", who="b")], (True, False)),
        ("pay", [call("pay", who="a"), call("pay", who="a")], (True, False)),
        ("pay", [call("pay"), call("pay", who="a")], (True, True)),
        ("pay", [call("pay")], (True, False)),
        ("pay", [call("double", n=1)], (False, False)),
        ("None", [call("invented")], (False, None)),
        ("[]", [], (True, None)),
    ],
)
async def test_calls_are_scored(run, expected, made, scores):
    [trial] = await run(f"calls: {expected}", [*made, "ok"])

    assert (trial.right_tool, trial.right_arguments) == scores
    assert trial.outcome == ("failed" if False in scores else "passed")


@pytest.mark.parametrize(
    ("answer", "text", "is_held"),
    [
        *[(answer, "5", True) for answer in ("It is 5.", "5.0", "5kg", "3-5", "是5个")],
        *[(answer, "5", False) for answer in ("15", "-5", "5.2", "0.5", "5,000")],
        *[(answer, "5", True) for answer in ("2,5,7", "\uff15", "Well...5", "__5__")],
        *[(answer, "5", False) for answer in ("\u22125", "是-5", "or .5", "2,5", "2⁵")],
        *[(answer, "80235", True) for answer in ("It is 80,235.", "**80,235.00**")],
        *[(answer, "2.5", is_held) for answer, is_held in (("2.50", True), ("2.501", False), ("2.55", False))],
        *[(answer, "-5", is_held) for answer, is_held in (("\u22125", True), ("10-5", False), ("5", False))],
        ("80235", "80,235", True),
        ("1,080,235", "80235", False),
        ("50", "5", False),
        ("It is **4** degrees", "4 degrees", True),
        ("2*3*4", "234", False),
        ("I can\u2019t", "can't", True),
        ("Noël", "no", False),
        ("Это неправда", "правда", False),
        ("Это ПРАВДА.", "правда", True),
        ("它是Oslo的", "oslo", True),
        ("I know", "no", False),
        ("NEW\nYork.", "new york", True),
        ("今天北京下雨", "北京", True),
    ],
)
def test_an_answer_holds_whole_words_and_numbers(answer, text, is_held):
    assert holds(answer, text) is is_held


@pytest.mark.parametrize(
    "made",
    [
        call("double", n="4"),
        RawCall("Double", '{"n": 4}'),
        AS_TEXT,
    ],
)
@pytest.mark.parametrize("repair", [None, False])
async def test_without_repair_only_a_sound_call_runs(run, made, repair):
    [trial] = await run("calls: double", [made, call("double", n=5), "ok"], settings=ModelSettings(repair=repair))

    assert [one.ran for one in trial.calls] == [repair is None, True]
    assert summarise([trial]).needed_repair == Share(1, 2)


@pytest.mark.parametrize("nothing", ["[]", "none"])
async def test_a_case_may_offer_no_tool(run, nothing):
    [trial] = await run(f"calls: none, tools: {nothing}", [lambda request: f"{len(request.tools)} tools"])

    assert trial.answer == "0 tools"


async def test_a_model_that_stays_down_is_given_up(run):
    down = ModelError("busy", "outage")

    trials = await run("calls: none", [*[down] * 19, "ok", *[down] * 19, "ok", *[down] * 20, "not asked"], repeats=61)

    assert [trial.outcome for trial in trials] == (["error"] * 19 + ["passed"]) * 2 + ["error"] * 21


async def test_a_model_error_is_no_wrong_answer_but_a_run_without_end_is(run):
    script = [ModelError("busy", "outage"), "ok", call("double", n=1), ModelError("bad key", "key"), "not asked"]

    trials = await run("calls: none", script, repeats=5, max_steps=1)

    assert [trial.outcome for trial in trials] == ["error", "passed", "failed", "error", "error"]
    assert (summarise(trials).passed, summarise(trials).errors) == (Share(1, 2), 3)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("calls: duble", r"line 3, cases\[0\].calls: No tool named 'duble' .* Did you mean double\?"),
        ("calls: pay, tools: double", "No tool named 'pay'"),
        ("calls: none, results: {duoble: 1}", "Did you mean double"),
        ("calls: [pay: {whom: a}]", "no such argument"),
        ("calls: {pay: {}, double: {}}", "one item of a list"),
        ("calls: double(n=1)", "one item of a list"),
        ("calls: [pay: {cents: true}]", "No call can have a value of this type"),
        ("calls: [pay: {who: [a, b]}]", "No call can have a value of this type"),
        ("answer: x", "calls: none"),
        ("calls: none, anwser: x", "Did you mean answer"),
    ],
)
async def test_a_mistake_names_its_place_and_remedy(run, case, message):
    with pytest.raises(ConfigError, match=message):
        await run(case, [])


def test_the_published_tasks_fit_their_tools():
    suite = read_suite(ROOT / "benchmarks" / "tasks.yaml")

    suite.check({one.name: one for one in suite.declared})
    assert (len(suite.cases), sum(not case.calls for case in suite.cases)) == (64, 16)
