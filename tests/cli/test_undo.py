from tests.helpers import calls, ferrule, refuses, save, says


def run(server, *writes, ending=None, flags=()):
    server.replies += [
        *(calls("write_file", path=path, content=text) for path, text in writes),
        ending or says("Done."),
    ]
    return ferrule("run", "Edit them.", "-m", "openai:m", "-t", "write_file", *flags)


def test_a_run_names_the_command_that_shows_and_undoes_its_changes(server, workspace):
    save(workspace / "a.txt", "one\n")
    save(workspace / "sub/keep", "")

    done = run(server, ("a.txt", "two\n"), ("\x1b[2J.txt", "new\n"), flags=("-s", "talk"))

    assert done.stdout == "Done.\n"
    assert done.stderr.endswith("\nChanged 2 files. `ferrule diff` shows them, and `ferrule undo` takes them back.\n")
    shown = ferrule("diff", cwd=workspace / "sub").stdout
    assert shown.startswith('Turn 1 ("Edit them.") changed 2 files.\n') and "\n-one\n+two\n" in shown

    save(workspace / "a.txt", "mine\n")
    undone = ferrule("undo")
    assert undone.returncode == 1 and undone.stdout.splitlines() == [
        'Undid 1 file of turn 1 ("Edit them."):',
        "  removed \\x1b[2J.txt",
        "a.txt is left as it is: it was changed since.",
        "`ferrule undo --force` replaces what was changed since, and keeps it for `ferrule undo --redo`.",
    ]
    assert ferrule("undo", "--force").returncode == 0 and (workspace / "a.txt").read_text() == "one\n"
    assert ferrule("undo", "--list").stdout.split("\t")[2:] == ["2", "undone", "talk", "Edit them.\n"]

    assert "Changed" not in run(server, flags=("-s", "talk")).stderr
    assert "The user has undone" in server.bodies[-1]["messages"][-2]["content"]
    assert ferrule("undo", "--redo").returncode == 0 and (workspace / "a.txt").read_text() == "mine\n"


def test_a_run_that_fails_tells_of_its_changes_too_and_an_unrecorded_prompt_is_not_kept(server, workspace):
    done = run(server, ("a.txt", "two\n"), ending=refuses(400, "no luck"), flags=["--no-record"])

    assert done.returncode == 1 and "Changed 1 file." in done.stderr
    assert "Edit them" not in ferrule("undo", "--list").stdout


def test_with_nothing_to_undo_the_folder_is_named(workspace):
    done = ferrule("undo")

    assert done.returncode == 2 and f"changed any files in {workspace}" in done.stderr


def test_the_chat_has_both_commands(server, workspace):
    server.replies += [calls("write_file", path="a.txt", content="new\n"), says("Done.")]

    done = ferrule("chat", "-m", "openai:m", input="Write.\n/diff\n/undo --list\n/undo\n/undo soon\n")

    shown = done.stdout + done.stderr
    assert all(text in shown for text in ("`/undo` takes it back", "+new", "Undid 1 file", "/undo takes a turn's"))
    assert not (workspace / "a.txt").exists()
