"""A batch's failures on a worker. Its restarts are in test_chaos.py."""

import json
from pathlib import Path

import pytest

from tests.cluster.support import act, effects, script
from tests.helpers import ferrule, save

pytestmark = pytest.mark.real_program


def batch(temporal, prompts):
    save(Path("in.jsonl"), "".join(json.dumps({"id": id, "prompt": text}) + "\n" for id, text in prompts.items()))
    done = ferrule("batch", "in.jsonl", "-o", "out.jsonl", "--temporal", temporal.address, "--concurrency", 1)
    return done, {row.pop("id"): row for row in map(json.loads, Path("out.jsonl").read_text().splitlines())}


def test_a_run_that_needs_approval_goes_on_once_the_workers_allow_it(start, temporal):
    strict = start()
    prompts = {"a": script(["pay", {"amount": 5}], "Paid."), "b": script("Fine.")}

    first, before = batch(temporal, prompts)
    assert (first.returncode, effects(), before["b"]) == (1, [], {"text": "Fine. "})
    assert "cannot ask for approval of pay" in before["a"]["error"]

    strict.terminate()
    strict.wait(30)
    start("--allow", "pay")
    second, after = batch(temporal, prompts)
    assert (second.returncode, effects(), after["a"]) == (0, ["paid 5"], {"text": "Paid. "})


def test_a_wrong_key_stops_it_and_a_restart_repeats_no_call(start, temporal):
    start()
    prompts = {"a": script(act("a"), ["fail", "key"]), "b": script("Fine.")}

    first, before = batch(temporal, prompts)
    assert "Stopped early" in first.stderr
    assert list(before) == ["a"]

    _, after = batch(temporal, prompts)
    assert (effects(), list(after)) == (["a", "key", "key"], ["b", "a"])
