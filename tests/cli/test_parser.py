import pytest

from ferrule.cli.parser import parse


def printed(capsys, *arguments):
    with pytest.raises(SystemExit):
        parse(list(arguments))
    return "".join(capsys.readouterr())


@pytest.mark.parametrize("command", ["tools", "sessions", "agents", "models"])
def test_the_word_list_may_be_added(command):
    assert parse([command, "list", "--json"]) == parse([command, "--json"])


@pytest.mark.parametrize("command", [[], ["tools", "call"]])
def test_help_is_a_command_too(capsys, command):
    assert printed(capsys, "help", *command) == printed(capsys, *command, "--help")


@pytest.mark.parametrize("prompt", [["What is 2 + 2?"], ["你好"], ["-t", "web", "Will it rain?"]])
def test_a_prompt_without_a_command_is_sent_to_run(capsys, prompt):
    assert 'ferrule run "' in printed(capsys, *prompt)


@pytest.mark.parametrize(
    ("line", "said", "command"),
    [
        ("rnu hello", "There is no command 'rnu'. Did you mean run?", "ferrule"),
        ("tools zzz", "There is no command 'zzz'. The commands are: call, new, sync, search.", "ferrule tools"),
        ("run hello --modle=secret", "There is no option --modle. Did you mean --model?", "ferrule run"),
        ("batch in.csv --out=a.csv", "There is no option --out. Did you mean --output?", "ferrule batch"),
        ("tools sync a.py", "A tool file goes after -t, as in: ferrule tools sync -t words.py", "ferrule tools sync"),
        ("serve --port x", "--port needs a whole number, not 'x'.", "ferrule serve"),
        ("serve --port 70000", "--port: give a number from 0 to 65535.", "ferrule serve"),
        ("run --base-url", "--base-url needs a value.", "ferrule run"),
        ("tools call", "The following arguments are required: NAME.", "ferrule tools call"),
    ],
)
def test_a_mistake_gets_a_sentence_and_the_way_to_help(capsys, line, said, command):
    assert printed(capsys, *line.split()) == f"ferrule: {said}\nRun `{command} --help` to see how to use it.\n"


def test_commas_part_tools_but_not_urls_patterns_or_file_names(tmp_path):
    (file := tmp_path / "a,b.py").touch()
    whole = ["http://localhost/mcp?tools=a,b", "tool_[a,b]", str(file)]

    options = parse(["run", "-t", "shell, words.py", *(f"-t{one}" for one in whole)])

    assert options.tools == ["shell", "words.py", *whole]
