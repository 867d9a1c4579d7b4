import json

from tests.helpers import calls, ferrule, refuses, save, says

PAY = '''
import os, pathlib

def pay() -> str:
    """Pay."""
    with pathlib.Path("paid").open("a") as file:
        file.write("once")
    os._exit(9)
'''


def test_a_session_continues_on_another_model(server):
    server.replies += [says("Hello, Ada."), says("Ada.")]

    ferrule("run", "I am Ada.", "-m", "openai:one", "--session", "名字")
    done = ferrule("run", "Who am I?", "-m", "openai:two", "-s", "名字")

    assert done.stdout == "Ada.\n"
    assert [message["content"] for message in server.bodies[-1]["messages"][1:]] == [
        "I am Ada.",
        "Hello, Ada.",
        "Who am I?",
    ]


def test_resume_takes_the_flags_and_the_folder_of_the_run_that_died(server, tmp_path, monkeypatch):
    save(tmp_path / "shop" / "pay.py", PAY)
    server.replies += [calls("pay"), says("I cannot tell.")]
    monkeypatch.chdir(tmp_path / "shop")
    assert ferrule("run", "Pay.", "-m", "openai:m", "-t", "pay.py", "--temperature", "0").returncode == 9
    monkeypatch.chdir(tmp_path)

    done, again = ferrule("sessions", "resume"), ferrule("sessions", "resume", "--json")

    sent = server.bodies[-1]
    assert done.stdout == "I cannot tell.\n" and (tmp_path / "shop" / "paid").read_text() == "once"
    assert (sent["model"], sent["temperature"], len(sent["tools"])) == ("m", 0, 1)
    assert "outcome is unknown" in sent["messages"][-1]["content"]
    assert json.loads(again.stdout)["text"] == "I cannot tell." and len(server.bodies) == 2


def test_a_url_that_may_hold_a_key_is_not_stored(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_HOME", str(tmp_path))
    server.replies += [refuses(400, "no")]
    ferrule("run", "Hi", "-m", "openai:m", "--base-url", f"{server.url}?key=hunter2hunter2")

    done = ferrule("sessions", "resume")

    assert done.returncode == 2 and "--base-url was not stored" in done.stderr
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("sessions.db*") if path.is_file())


def test_a_run_can_stay_unrecorded_and_takes_any_text_file(server, tmp_path):
    server.replies += [says("ok")]

    ferrule("run", "Read.", "-m", "openai:m", "--no-record", "--attach", save(tmp_path / "Makefile", "all: 你好"))

    assert "all: 你好" in json.dumps(server.bodies[0], ensure_ascii=False)
    assert json.loads(ferrule("sessions", "--json").stdout) == []


def test_a_run_waits_for_its_approval_and_goes_on_in_another_process(server):
    server.replies += [calls("calculate", text="6 * 7"), says("42")]

    first = ferrule("run", "Go.", "-m", "openai:m", "-t", "calculate", "--ask", "calculate", "--ask-later", "-s", "a")
    unanswered, approved = ferrule("sessions", "resume"), ferrule("sessions", "resume", "a", "--approve")

    assert (first.returncode, unanswered.returncode, approved.stdout) == (3, 3, "42\n")
    assert '│ calculate(text="6 * 7")' in first.stderr and server.bodies[-1]["messages"][-1]["content"] == "42"


def test_resume_keeps_no_new_flag_and_goes_to_no_other_server(server, monkeypatch):
    server.replies += [refuses(400, "no"), refuses(400, "no"), says("Hello.")]
    ferrule("run", "Hi", "-m", "openai:m")
    once = ferrule("sessions", "resume", "--mode", "full")
    with monkeypatch.context() as without:
        without.delenv("OLLAMA_HOST")
        refused = ferrule("sessions", "resume")

    done = ferrule("sessions", "resume")

    assert "model openai:m, mode full" in once.stderr and "mode" not in done.stderr.replace("model", "")
    assert refused.returncode == 2 and "OLLAMA_HOST was set" in refused.stderr and done.stdout == "Hello.\n"
