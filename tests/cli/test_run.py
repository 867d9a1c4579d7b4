import json
import re

import pytest

from tests.helpers import ROOT, calls, ferrule, free_port, refuses, save, says

NOISY = '''
import asyncio, os, time
print("importing")
def noisy():
    """Print a lot."""
    print("printing")
    os.system("echo a child")
    return "\\x1b[2Jclean"
async def stuck():
    """Leave a thread behind."""
    await asyncio.to_thread(time.sleep, 600)
'''


@pytest.fixture
def noisy(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    return tmp_path / "noisy.py"


def test_the_answer_alone_goes_to_standard_output(server, noisy):
    server.replies += [calls("noisy"), says("你", "好")]

    done = ferrule("run", "-m", "m", "--base-url", server.url, "Sum", "-t", noisy, "up:", input="\ufeffpiped\n")

    assert (done.returncode, done.stdout) == (0, "你好\n")
    assert server.bodies[0]["messages"][-1]["content"] == "Sum up:\n\npiped"
    assert [tool["function"]["name"] for tool in server.bodies[0]["tools"]] == ["noisy", "stuck"]
    assert "a child\n" in done.stderr
    shown = done.stderr.replace("a child\n", "")
    assert re.fullmatch(r"→ noisy\(\)\n  noisy: printing\n✓ noisy \(.+s\): \\x1b\[2Jclean\n", shown)


def test_json_prints_one_flat_event_a_line(server):
    server.replies += [calls("calculate", text="2^70"), says("big")]

    done = ferrule("run", "Go.", "--json", env={"OPENAI_API_KEY": "key"})

    made, result, text, last = map(json.loads, done.stdout.splitlines())
    assert done.stderr == "Model: openai:gpt-6-luna\n"
    assert (made["type"], made["name"], made["arguments"]) == ("tool_call", "calculate", {"text": "2^70"})
    assert (result["type"], result["id"], result["ok"], result["text"]) == ("tool_result", made["id"], True, str(2**70))
    assert text == {"type": "text", "text": "big"}
    assert (last["type"], last["text"], last["usage"]["input_tokens"]) == ("done", "big", 10)


def test_exit_does_not_wait_for_a_thread_that_a_tool_left(server, noisy):
    server.replies += [calls("stuck"), says("ok")]

    done = ferrule("run", "Go.", "-m", "openai:m", "-t", noisy, "--limit", "tool_timeout=0.1", timeout=60)

    assert (done.returncode, done.stdout) == (0, "ok\n")


def test_without_a_terminal_nobody_is_asked(server):
    server.replies += [calls("calculate", text="1"), says("ok")]

    done = ferrule("run", "Go.", "-m", "openai:m", "--ask", "calc*")

    assert "nobody can be asked" in done.stderr
    assert "nobody can be asked" in server.bodies[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("arguments", "reply", "status", "words"),
    [
        ([], refuses(401, "bad key"), 1, "Check the API key in OPENAI_API_KEY"),
        ([], refuses(404, "no such model"), 1, "Check the model's name"),
        (["--base-url", f"http://127.0.0.1:{free_port()}"], None, 1, "Cannot reach"),
        (["-m", "acme:m"], None, 2, "a known provider"),
        (["--mode", "yolo"], None, 2, "read_only, auto or full"),
        (["--max-steps", "0"], None, 2, "from 1 up"),
        (["-t", "absent.py"], None, 2, "no file"),
    ],
)
def test_a_failure_is_one_line(server, arguments, reply, status, words):
    server.replies.append(reply)

    done = ferrule("run", "Go.", "-m", "openai:m", *arguments)

    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1)
    assert words in done.stderr


def test_debug_shows_the_traceback():
    assert "Traceback" in ferrule("run", "Go.", "-m", "acme:m", "--debug").stderr


FRESH = '''
def stock_level(product: str) -> str:
    """Tell how many of a product are in the warehouse."""
    return f"{len(product) * 137} in stock"
'''


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("arguments", "tool", "answer"),
    [
        (["What is 12345 + 67890?"], "calculate", "80235"),
        (["-t", "examples/ini_tools.py", "Read the database section of examples/app.ini"], "read_section", "orders"),
        (["-t", "FRESH", "How many hammers are in the warehouse?"], "stock_level", None),
    ],
)
def test_the_embedded_model_answers_through_a_tool(smol_gguf, tmp_path, arguments, tool, answer):
    (tmp_path / "fresh.py").write_text(FRESH)
    arguments = [tmp_path / "fresh.py" if word == "FRESH" else word for word in arguments]

    done = ferrule("run", "-m", "local:HuggingFaceTB/SmolLM2-135M-Instruct", "--json", *arguments, cwd=ROOT)

    events = [json.loads(line) for line in done.stdout.splitlines()]
    (result,) = (event for event in events if event["type"] == "tool_result")
    assert (result["name"], result["ok"]) == (tool, True)
    assert (answer or result["text"].split()[0]) in events[-1]["text"]


def test_a_tools_crash_has_a_traceback_only_with_debug(tmp_path):
    file = save(tmp_path / "broken.py", 'def divide() -> float:\n    """Divide."""\n    return 1 / 0\n')

    plain, debugged = (ferrule("tools", "call", "divide", "-t", file, *flag) for flag in ([], ["--debug"]))

    assert (plain.stdout + plain.stderr).count("ZeroDivisionError") == 1
    assert "return 1 / 0" in debugged.stderr
