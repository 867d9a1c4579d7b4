import json
import signal
import subprocess
import sys
import threading

import pytest

from tests.helpers import Reply, calls, ferrule, refuses, save, says

SUITE = """
tools: [pay.py]
results: {pay: paid}
cases:
  - prompt: Pay Ann.
    calls:
      - pay: {who: Ann}
    answer: paid
"""


@pytest.fixture
def file(tmp_path):
    save(tmp_path / "pay.py", 'def pay(who: str) -> str:\n    """Pay."""\n    return "really paid"\n')
    return save(tmp_path / "pay.yaml", SUITE)


@pytest.mark.parametrize("models", [["openai:a", "-m", "openai:b"], ["openai:a, openai:b"]])
def test_each_model_gets_a_row_and_one_below_the_threshold_fails(server, file, models):
    server.replies += [calls("pay", who="Ann"), says("Paid."), calls("pay", who="Bob"), says("Paid.")]

    done = ferrule("eval", file, "-m", *models, "--threshold", "100%")

    assert done.stdout.splitlines() == [
        "FAILED openai:b, line 5: wrong arguments",
        "  prompt:   Pay Ann.",
        '  expected: pay {"who": "Ann"}; an answer with "paid"',
        '  called:   pay {"who": "Bob"}',
        "            -> paid",
        "  answer:   Paid.",
        "",
        "MODEL\tPASSED\tTOOL\tARGUMENTS\tANSWER\tREPAIR\tSTEPS\tTOKENS\tERRORS",
        "openai:a\t1/1\t1/1\t1/1\t1/1\t0/1\t2.0\t15\t0",
        "openai:b\t0/1\t1/1\t0/1\t1/1\t0/1\t2.0\t15\t0",
    ]
    assert (done.returncode, done.stderr) == (1, "ferrule: openai:b passed 0 of 1 runs, which is below 100%.\n")


@pytest.mark.parametrize(("second", "outcome", "status"), [(says("No."), "failed", 0), (refuses(400, "x"), "error", 1)])
def test_json_tells_an_error_from_a_wrong_answer(server, file, second, outcome, status):
    server.replies += [calls("pay", who="Ann"), says("Paid."), second]

    done = ferrule("eval", file, "-m", "openai:a", "--repeats", 2, "--threshold", 50, "--json")

    [model] = json.loads(done.stdout)["models"]
    assert [trial["outcome"] for trial in model["trials"]] == ["passed", outcome]
    assert (done.returncode, model["errors"]) == (status, status)


def test_ctrl_c_shows_the_runs_that_had_finished(server, file):
    server.replies += [calls("pay", who="Ann"), says("Paid.")]
    is_stuck = threading.Event()
    server.fallback = lambda _: is_stuck.set() or Reply([600.0])
    command = [sys.executable, "-m", "ferrule", "eval", file, "-m", "openai:a,openai:b", "--repeats", "2", "--json"]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert is_stuck.wait(60)
        process.send_signal(signal.SIGINT)
        shown = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, shown["complete"]) == (130, False)
    assert [model["passed"] for model in shown["models"]] == [{"count": 1, "of": 1}]


def test_a_missing_tool_stops_it_before_any_request(server, file):
    save(file, SUITE + "  - {prompt: Refund Ann., calls: refund}\n")

    done = ferrule("eval", file, "-m", "openai:a")

    assert (done.returncode, server.bodies) == (2, [])
    assert "line 9, cases[1].calls: No tool named 'refund'" in done.stderr


def test_a_scripts_calls_are_scored_and_stood_in_for(server, file):
    server.replies += [calls("run_script", code="await pay(who='Ann')"), says("Paid.")]

    done = ferrule("eval", file, "-m", "openai:a", "-t", "code_mode", "--threshold", "100%")

    assert (done.returncode, server.bodies[1]["messages"][-1]["content"]) == (0, "paid"), done.stdout
