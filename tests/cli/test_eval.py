import json

import pytest

from tests.support import calls, ferrule, refuses, save, says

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


def test_each_model_gets_a_row_and_one_below_the_threshold_fails(server, file):
    server.replies += [calls("pay", who="Ann"), says("Paid."), calls("pay", who="Bob"), says("Paid.")]

    done = ferrule("eval", file, "-m", "openai:a", "-m", "openai:b", "--threshold", "100%")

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


def test_a_missing_tool_stops_it_before_any_request(server, file):
    save(file, SUITE + "  - {prompt: Refund Ann., calls: refund}\n")

    done = ferrule("eval", file, "-m", "openai:a")

    assert (done.returncode, server.bodies) == (2, [])
    assert "line 9, cases[1].calls: No tool named 'refund'" in done.stderr
