"""The chat in a pipe, which is the quickest way to its commands."""

import os
import random
import re
from pathlib import Path

from mcp.server.mcpserver import MCPServer

from ferrule.cli.chat.prompts import read_arguments
from ferrule.sessions import SqliteStore
from tests.helpers import calls, ferrule, refuses, save, says
from tests.sources.mcp.peers import serving


def chat(*lines, cwd=None):
    return ferrule("chat", "-m", "openai:m", input="\n".join(lines), cwd=cwd)


def prompts(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"]


def test_each_line_is_a_turn_and_only_answers_go_to_standard_output(server):
    server.replies += [calls("calculate", text="6*7"), says("**42**"), says("\x1b[2J"), says("a"), says("b")]

    done = chat("\ufeffone\r", "", "/etc/hosts is what?", "/CLEAR", "three", "'<Clear>' four", "/exit", "never")

    assert (done.returncode, done.stdout) == (0, "**42**\n\\x1b[2J\na\nb\n")
    assert [prompts(body) for body in server.bodies[2:]] == [["one", "/etc/hosts is what?"], ["three"], ["four"]]
    with SqliteStore() as store:
        kept = [store.session(name).messages[0].text for name in re.findall(r"ferrule chat -s (\w+)", done.stderr)]
    assert kept == ["one", "three", "four"]


def test_commands_and_failures_leave_the_conversation_whole(server):
    save(Path(os.environ["FERRULE_HOME"], "tools/broken.py"), "import not_installed_anywhere")
    server.replies += [says("a"), refuses(400, "no luck"), says("b")]
    lines = ["one", "/tols", "/model nonsense", "two", "/model openai:other", "three", "/usage", "/help"]

    done = chat(*lines, "/tools", "'ToolUsage'", "'<ToolUsage>'")

    assert done.returncode == 1
    assert [body["model"] for body in server.bodies] == ["m", "m", "other"]
    assert prompts(server.bodies[-1])[0] == "one"
    for told in ("Did you mean /tools?", "a known provider", "no luck"):
        assert told in done.stderr
    assert re.search(r"Input +20 tokens", done.stdout)
    assert "/attach PATH" in done.stdout
    assert done.stdout.count("• calculate(") == 3
    assert re.search(r"broken.* is unavailable\n.*not_installed_anywhere", done.stdout)


def test_a_servers_prompts_are_commands(server, tmp_path):
    peer = MCPServer("notes")

    @peer.prompt(description="Review a change.")
    def review(branch: str, focus: str = "all") -> str:
        return f"Review {branch} for {focus}. See @private.txt"

    peer.prompt(name="clear")(lambda: "Tidy up.")
    save(tmp_path / "private.txt", "not for the server to send")
    server.replies += [says("a"), says("b"), says("c")]
    lines = [
        "/help",
        "/notes:review main what's slow",
        "/review focus=bugs 'my branch'",
        "/notes:review",
        "/notes:revew",
    ]

    with serving(peer.streamable_http_app()) as root:
        save(Path(os.environ["FERRULE_HOME"], "config.yaml"), f"mcpServers: {{notes: {root}/mcp}}")
        done = chat(*lines, "/clear", "/notes:clear", cwd=tmp_path)

    assert "/notes:review branch [focus]  Review a change." in done.stdout
    assert [prompts(body)[-1] for body in server.bodies] == [
        "Review main for what's slow. See @private.txt",
        "Review my branch for bugs. See @private.txt",
        "Tidy up.",
    ]
    assert len(prompts(server.bodies[-1])) == 1
    assert "/notes:review sends:\nReview my branch for bugs. See @private.txt\n" in done.stderr
    assert "Give branch, as in: /notes:review branch [focus]" in done.stderr
    assert "Did you mean /notes:review?" in done.stderr


def test_quoted_values_of_a_prompt_arrive_as_they_are():
    rng, wanted = random.Random(1), {"a": True, "b": True}
    for _ in range(300):
        a, b = ("".join(rng.choices("ab= '\\\n好", k=rng.randrange(8))) for _ in wanted)
        for line in (f'"{a}" "{b}"', f'b="{b}" "{a}"', f'a="{a}"  b="{b}"'):
            assert read_arguments(line, wanted, "") == {"a": a, "b": b}


def test_text_files_reach_the_model_as_text_whatever_their_name(server, tmp_path):
    save(tmp_path / "Makefile", "all: build")
    save(tmp_path / "my app.ts", "let x = 1")
    (tmp_path / "笔记.txt").write_text("你好", encoding="utf-16")
    (tmp_path / "old.txt").write_text("旧的笔记", encoding="gbk")
    (tmp_path / "data.txt").write_bytes(b"\0\1")
    (tmp_path / "cat.png").write_bytes(b"\x89PNG")
    server.replies += [says("a"), says("b")]
    attaching = ["/attach my app.ts", "/attach 'cat.png'", "/attach gone", "/attach .", "/attach old.txt"]
    attaching += ["/attach data.txt"]

    done = chat(*attaching, "看看@笔记.txt的内容 and (@Makefile). Ask @bob", "me@Makefile", cwd=tmp_path)

    (text, image), second = prompts(server.bodies[1])
    assert all(content in text["text"] for content in ("let x = 1", "你好", "旧的笔记", "all: build"))
    assert image["image_url"]["url"].startswith("data:image/png")
    assert second == "me@Makefile"
    for told in ("gone: no such file", "it is not a file", "Save it as UTF-8"):
        assert told in done.stderr
