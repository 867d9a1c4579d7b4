"""The commands and their options. `command` names the function that does the work, so only that one is imported."""

from __future__ import annotations

import os
import re
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ferrule.cli.mistakes import Parser
from ferrule.limits import Limits
from ferrule.version import __version__

_Options = Callable[[ArgumentParser], None]
_LISTS = ("tools", "sessions", "agents", "models")
_NAME_FILES_WITH_T = ("tools:sync", "mcp:mcp")
_FINDS_ITS_CLUSTER = ("worker:worker", "run:resume")
_DEBUG = "show tracebacks and each request to the model"
_PROJECT = "use this folder's .ferrule instead of ~/.ferrule"
_EXAMPLES = """\
examples:
  ferrule                                   chat with the default model
  ferrule run "What is 12345 + 67890?"      answer one prompt
  ferrule chat -m ollama:qwen3 -t words.py  choose the model and the tools
  ferrule add -- uvx mcp-server-time        add an MCP server
  ferrule doctor                            check your setup

Run `ferrule COMMAND --help` to see a command's options."""
_PROMPT_NEEDS_RUN = 'To send a prompt, use the run command, as in: ferrule run "What is 12345 + 67890?"'


def _build() -> ArgumentParser:
    root = Parser(prog="ferrule", description="Join any tool to any model.", allow_abbrev=False)
    root.epilog, root.formatter_class = _EXAMPLES, RawDescriptionHelpFormatter
    root.add_argument("--version", action="version", version=f"ferrule {__version__}", help="show the version and exit")
    root.add_argument("--debug", action="store_true", help=_DEBUG)
    root.set_defaults(command=None, parser=root, tools=[])
    add = _subcommands(root)

    agent = _agent, _tools, _model, _permissions, _limits, _steps
    run = add("run", "run:run", "Answer a prompt, calling tools as needed.", *agent, _answer, _session, _cluster)
    run.add_argument("prompt", nargs="*", metavar="PROMPT", help="what to ask; any piped input is added to it")
    run.add_argument("--attach", action="append", default=[], metavar="FILE", help="attach an image or other file")
    add("chat", "chat:chat", "Chat with the model. `ferrule` alone does this too.", *agent, _session)
    add("batch", "batch:batch", "Answer many prompts from a file. Run it again to resume.", _batch, *agent, _cluster)
    summary = "Test how well models use your tools, with a file of test cases."
    add("eval", "eval:evaluate", summary, _eval, _agent, _tools, _models, _permissions, _limits, _steps)

    _add_commands(add)
    _undo_commands(add)
    _session_commands(
        add("sessions", "sessions:list_sessions", "List, show, search or resume stored conversations."), agent
    )
    _tool_commands(add("tools", "tools:list_tools", "List, call, search or create tools.", _tools, _limits))
    _kb_commands(add("kb", "kb:list_bases", "Manage knowledge bases: your documents, indexed for a model to search."))

    agents = add(
        "agents", "agents:agents", "List the agents, or show one agent's tools.", _tools, _permissions, _limits
    )
    agents.add_argument("name", nargs="?", metavar="NAME", help="an agent's name, or the path of its Markdown file")
    agents.add_argument("--json", action="store_true", help="print the result as JSON")
    _team(agents)

    serve = add("serve", "serve:serve", "Serve agents, models and tools over HTTP, with a web page.", *agent)
    _serving(serve)
    _cluster(serve)
    add("launch", "launch:launch", "Run another coding agent, such as Codex, on your model.", _launch, _limits)
    add("worker", "worker:worker", "Work on a cluster's jobs, from a Temporal task queue.", _cluster, _working, *agent)
    add("mcp", "mcp:mcp", "Serve tools and agents as an MCP server on standard input and output.", *agent)

    models = add("models", "models:list_models", "List the model providers and model plugins.")
    models.add_argument("--json", action="store_true", help="print the list as JSON")
    doctor = add("doctor", "doctor:doctor", "Check the settings, the model and the tools.", _tools, _model, _limits)
    doctor.add_argument("--call", action="store_true", help="also have the model make one real tool call")
    trust = add("trust", "trust:trust", "Allow ferrule to load a project's own tools and settings.")
    trust.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="the project (default: this folder)")
    trust.add_argument("--remove", action="store_true", help="stop trusting the folder")
    return root


def _subcommands(parent: ArgumentParser) -> Callable[..., ArgumentParser]:
    commands = parent.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, command: str, summary: str, *groups: _Options) -> ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.set_defaults(command=command, parser=parser)
        parser.add_argument("--debug", action="store_true", default=SUPPRESS, help=_DEBUG)
        for group in groups:
            group(parser)
        return parser

    return add


def _add_commands(add: Callable[..., ArgumentParser]) -> None:
    adding = add("add", "add:add", "Test and save an MCP server, API, tool file, skill or git repository.")
    adding.usage = "%(prog)s [OPTIONS] (WHAT | -- COMMAND... | --from CLIENT)"
    option = adding.add_argument
    option("what", nargs="?", metavar="WHAT", help="a URL, a file, a folder, a JSON snippet, or - for standard input")
    clients, help = ["claude", "cursor", "vscode", "codex"], "import this client's servers, skills and agents"
    option("--from", dest="client", type=str.lower, choices=clients, help=help)
    option("--name", help="the name to save it under (default: from its package, host or file)")
    several: dict[str, Any] = {"action": "append", "default": []}
    option("-e", "--env", type=_variable, metavar="NAME[=VALUE]", help="set an environment variable", **several)
    option("-H", "--header", type=_header, metavar="'NAME: VALUE'", help="send this HTTP header", **several)
    option("--base-url", metavar="URL", help="the API's URL, if its OpenAPI document does not give it")
    removing = add("remove", "add.removing:remove", "Remove something that `ferrule add` saved.")
    removing.add_argument("name", metavar="NAME", help="the name that it was saved under")
    for one in (adding, removing):
        one.add_argument("--project", action="store_true", help=_PROJECT)


def _undo_commands(add: Callable[..., ArgumentParser]) -> None:
    diff = add("diff", "undo:diff", "Show the agent's latest changes to the files in this folder.")
    undo = add("undo", "undo:undo", "Undo the agent's latest changes to the files in this folder.")
    for one in (diff, undo):
        one.add_argument("turn", nargs="?", type=int, metavar="TURN", help="a turn from `ferrule undo --list`")
    undo.add_argument("--list", action="store_true", help="list the turns (one for each prompt) that changed files")
    undo.add_argument("--redo", action="store_true", help="reverse the last undo")
    undo.add_argument("--force", action="store_true", help="also replace files that were changed afterwards")


def _session_commands(sessions: ArgumentParser, agent: tuple[_Options, ...]) -> None:
    sessions.add_argument("--json", action="store_true", help="print the list as JSON")
    sessions.add_argument("-n", "--last", type=int, metavar="N", help="list only the latest N sessions")
    add = _subcommands(sessions)
    show = add("show", "sessions:show", "Print a conversation.")
    resume = add(
        "resume", "run:resume", "Continue a run that was interrupted or waits for approval.", *agent, _answer, _cluster
    )
    export = add("export", "sessions:export", "Write a conversation as Markdown or JSON Lines.")
    resume.add_argument("name", nargs="?", metavar="NAME", help="the session (default: the latest unfinished one)")
    verdict = resume.add_mutually_exclusive_group().add_argument
    verdict("--approve", action="store_true", help="approve the tool calls that are waiting")
    verdict("--reject", metavar="REASON", help="refuse them, and tell the model why")
    for one in (show, export):
        one.add_argument("name", nargs="?", metavar="NAME", help="the session (default: the latest)")
    export.add_argument(
        "--format",
        type=str.lower,
        choices=["markdown", "md", "jsonl"],
        help="the format (default: from the file's extension)",
    )
    export.add_argument("-o", "--output", metavar="FILE", help="the file to write (default: standard output)")
    export.add_argument("--force", action="store_true", help="overwrite the file even if it holds something else")
    search = add("search", "sessions:search", "Find the conversations that contain these words.")
    search.add_argument("words", nargs="+", metavar="WORD", help="the words to search for")
    search.add_argument("--json", action="store_true", default=SUPPRESS, help="print the results as JSON")
    delete = add("delete", "sessions:delete", "Delete conversations permanently.")
    delete.add_argument("names", nargs="+", metavar="NAME", help="the sessions to delete")
    for one in (sessions, show, resume, export, search, delete):
        one.add_argument("--owner", default=SUPPRESS, help="use this owner's sessions (default: those with no owner)")


def _tool_commands(tools: ArgumentParser) -> None:
    tools.add_argument("--json", action="store_true", help="print the list as JSON")
    add = _subcommands(tools)
    call = add("call", "tools:call", "Call one tool directly, with no model.", _permissions, _limits)
    _tools(call, into="more_tools")  # argparse would let it replace what stood before the word `call`
    call.add_argument("name", metavar="NAME", help="a tool that `ferrule tools` lists")
    call.add_argument("arguments", nargs="?", metavar="JSON", help="the arguments, as one JSON object")

    new = add("new", "tools:new", "Create a tool file from a template.")
    new.add_argument("name", metavar="NAME", help="the name of the new tool")
    new.add_argument("--project", action="store_true", help=_PROJECT)
    sync = add("sync", "tools:sync", "Update the tool folders that come from git, and install tools' dependencies.")
    only = "install only the dependencies of this file or folder"
    sync.add_argument("-t", "--tool", dest="more_tools", action="append", default=SUPPRESS, metavar="PATH", help=only)

    find = add("search", "search:search", "Search the tools by their names and descriptions.", _limits)
    _tools(find, into="more_tools")
    find.add_argument("words", nargs="+", metavar="WORD", help="the words to search for")
    find.add_argument("-n", dest="limit_to", type=int, default=5, metavar="N", help="list N results (default: 5)")
    find.add_argument("--json", action="store_true", default=SUPPRESS, help="print the results as JSON")


def _kb_commands(kb: ArgumentParser) -> None:
    kb.add_argument("--json", action="store_true", help="print the list as JSON")
    add = _subcommands(kb)
    kb_add = add("add", "kb:add", "Add files and folders to a knowledge base, or update it.")
    kb_search = add("search", "kb:search", "Search a knowledge base for passages.")
    kb_list = add("list", "kb:list_bases", "List the knowledge bases.")
    kb_remove = add("remove", "kb:remove", "Delete a knowledge base, or remove paths from it.")
    for one in (kb_add, kb_search, kb_remove):
        one.add_argument("name", metavar="NAME", help="the knowledge base")
    for one in (kb_add, kb_remove):
        one.add_argument("paths", nargs="*", default=[], metavar="PATH", help="files or folders (default: all)")
    for one in (kb_search, kb_list):
        one.add_argument("--json", action="store_true", default=SUPPRESS, help="print the results as JSON")
    kb_add.add_argument("--description", metavar="TEXT", help="what it contains, for the model to read")
    kb_search.add_argument("words", nargs="+", metavar="WORD", help="the words to search for")
    kb_search.add_argument("-n", dest="limit_to", type=int, default=5, metavar="N", help="list N results (default: 5)")


def parse(arguments: list[str]) -> Namespace:
    root = _build()
    first = next((word for word in arguments if word != "--debug"), "-")
    if first.startswith("-") and first not in ("-h", "--help", "--version"):
        arguments = ["chat", *arguments]
    elif first == "help":
        arguments = [*(word for word in arguments if word != "help"), "--help"]
    elif first in _LISTS and arguments[1:2] == ["list"]:
        arguments = [first, *arguments[2:]]
    elif " " in first.strip() or not first.isascii():
        root.error(_PROMPT_NEEDS_RUN)
    end = arguments.index("--") if first in ("launch", "add") and "--" in arguments else len(arguments)
    options, rest = root.parse_known_args(arguments[:end])
    parser: Parser = vars(options).pop("parser")
    if first == "launch":
        options.client_arguments = arguments[end + 1 :]
        if rest:
            parser.error(f"the client's own arguments go after --, as in: ferrule launch {options.client} -- {rest[0]}")
    if first == "add":
        options.server_command = arguments[end + 1 :]
        if rest:  # which is not quoted, since it may hold a key
            parser.error("Add one thing at a time. A server's command goes after --, as in: ferrule add -- npx -y NAME")
    _take_late_positionals(options, rest)
    options.tools = [*options.tools, *getattr(options, "more_tools", ())]
    if getattr(options, "task_queue", None) and not (options.temporal or options.command in _FINDS_ITS_CLUSTER):
        parser.error("--task-queue needs --temporal ADDRESS")
    if rest and options.command == "chat:chat" and not any(word.startswith("-") for word in rest):
        root.error(_PROMPT_NEEDS_RUN)
    if rest and options.command in _NAME_FILES_WITH_T and not any(word.startswith("-") for word in rest):
        parser.error(f"A tool file goes after -t, as in: {parser.prog} -t words.py")
    if rest:
        parser.refuse(rest)
    return options


def _take_late_positionals(options: Namespace, rest: list[str]) -> None:
    """Before Python 3.13, argparse gives up on an optional positional that follows an option."""
    if not rest or any(word.startswith("-") for word in rest):
        return
    if "prompt" in options:
        options.prompt = [*options.prompt, *rest]
        rest.clear()
    elif "paths" in options:
        options.paths = [*options.paths, *rest]
        rest.clear()
    elif "arguments" in options and options.arguments is None:
        options.arguments = rest.pop(0)
    elif "name" in options and options.name is None:
        options.name = rest.pop(0)


def _batch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a CSV, .xlsx or JSON Lines file with a prompt and an id in each row")
    add(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="the file for the answers: JSON Lines, or CSV if named .csv",
    )
    add("--sheet", metavar="NAME", help="the sheet to read, if several have prompts")
    add("--old-answers", choices=("keep", "redo"), help="what to do with answers made with other or unknown options")
    add("--append", action="store_true", help="add to an existing file that ferrule does not recognise as a batch's")
    add("--concurrency", type=_between(1, 1000), default=4, metavar="N", help="how many runs at once (default: 4)")


def _eval(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a YAML file of prompts, with the calls and answers that they should lead to")
    add("--repeats", type=_between(1, 1000), default=1, metavar="N", help="runs of each test case (default: 1)")
    add("--threshold", type=_percentage, default=0, metavar="PERCENT", help="fail below this pass rate, such as 90%%")
    add("--json", action="store_true", help="print the scores and every run as JSON")


def _serving(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add(
        "--port",
        type=_between(0, 65535),
        default=8700,
        metavar="N",
        help="the port, or 0 for any free one (default: 8700)",
    )
    several: dict[str, Any] = {"action": "extend", "default": []}
    add("--allow-host", type=_hosts, metavar="NAME", help="accept requests for this host name", **several)
    add(
        "--allow-origin", type=_origins, metavar="URL", help="accept requests from pages of this site (CORS)", **several
    )
    add("--max-runs", type=_between(1, 10**6), default=1000, metavar="N", help="how many runs at once (default: 1000)")
    help = "how long runs may continue after SIGTERM (default: 20)"
    add("--drain", type=_between(0, 86400), default=20, metavar="SECONDS", help=help)


def _launch(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s CLIENT [-m MODEL] [OPTIONS] [-- ARGUMENTS]"
    parser.add_argument("client", metavar="CLIENT", help="codex, claude, opencode, qwen, pi or aider")
    parser.add_argument("--print", action="store_true", help="print the client's settings instead of running it")
    _model(parser, but=("--instructions", "--tool-choice", "--use-when", "--second-look"))  # the client's to choose


def _cluster(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("cluster").add_argument
    add("--temporal", metavar="ADDRESS", help="the Temporal server that hands runs to workers, as HOST:PORT")
    add("--task-queue", metavar="NAME", help="the workers' task queue (default: from the agent's file or the settings)")


def _working(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("worker").add_argument
    add("--slots", type=_between(1, 10_000), default=16, metavar="N", help="how many runs at once (default: 16)")
    help = "how long a worker may be silent before another takes over its runs (default: 30)"
    add("--heartbeat", type=_between(1, 3600), default=30, metavar="SECONDS", help=help)
    help = "how long a step may continue after SIGTERM (default: 20)"
    add("--drain", type=_between(0, 86400), default=20, metavar="SECONDS", help=help)


def _agent(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-a", "--agent", metavar="AGENT", help="the agent: a name from `ferrule agents`, or a Markdown file"
    )
    _team(parser)


def _team(parser: ArgumentParser) -> None:
    help = "the sub-agents that the agent may hand work to, or `all`"
    parser.add_argument("--team", action="extend", type=_names, default=[], metavar="NAME[,NAME]", help=help)


def _tools(parser: ArgumentParser, into: str = "tools") -> None:
    help = "use this tool, toolset, tool file, folder or URL; may be repeated"
    add = parser.add_argument
    add("-t", "--tool", dest=into, action="extend", type=_entries, default=SUPPRESS, metavar="TOOL", help=help)


def _model(parser: ArgumentParser, but: tuple[str, ...] = ()) -> None:
    add = parser.add_argument_group("model").add_argument
    add("-m", "--model", help="the model, as PROVIDER:MODEL (see `ferrule models`); with a,b, b is used when a is down")
    _model_options(lambda flag, **how: flag in but or add(flag, **how))


def _models(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    help = "the model, as PROVIDER:MODEL; repeat it to compare several models"
    add("-m", "--model", dest="models", action="extend", type=_names, metavar="MODEL", help=help)
    _model_options(add)


def _model_options(add: Callable[..., object]) -> None:
    add("--base-url", metavar="URL", help="the model's server, such as http://localhost:8000/v1")
    add(
        "--instructions",
        default="",
        metavar="TEXT",
        help="the system prompt, to which ferrule adds the date and the workspace",
    )
    add("--temperature", type=float, metavar="T", help="how random the reply is; lower is more predictable")
    add("--max-tokens", type=int, metavar="N", help="the maximum number of tokens in one reply")
    add("--context-size", type=int, metavar="N", help="the size of the model's context window, in tokens")
    add("--reasoning-effort", metavar="LEVEL", help="how much the model reasons, such as none, low or high")
    add("--tool-choice", metavar="CHOICE", help="whether to call a tool: auto, none, required or a tool's name")
    add("--dialect", metavar="NAME", help="ask for tool calls as text in this format, such as auto, hermes or react")
    add("--prompt-template", metavar="FILE", help="your own prompt, with the placeholders {tools} and {input}")
    add(
        "--use-when",
        type=_hint,
        action="append",
        default=[],
        metavar="TOOL=HINT",
        help="add a hint to a tool's description",
    )
    add(
        "--reasoning-prefilled",
        action=BooleanOptionalAction,
        help="treat each reply as beginning inside a reasoning block",
    )
    add("--stop", action="append", metavar="TEXT", help="end a reply at this text")
    add("--guided", action=BooleanOptionalAction, help="force an embedded model's tool calls to match their schemas")
    add("--second-look", action=BooleanOptionalAction, help="have the model check each call that changes something")
    add(
        "--repair",
        action=BooleanOptionalAction,
        help="accept tool calls that are malformed or written as text (default)",
    )


def _permissions(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("permissions").add_argument
    add(
        "--mode",
        help="read_only, auto (the default, which asks before risky tool calls) or full (no questions, no sandbox)",
    )
    for rule, effect in (("allow", "run without approval"), ("ask", "always ask for approval"), ("deny", "never run")):
        add(f"--{rule}", action="append", default=[], metavar="PATTERN", help=f"tools that {effect}")


def _limits(parser: ArgumentParser) -> None:
    help = "change a limit, such as tool_timeout=600; may be repeated"
    parser.add_argument("--limit", type=_limit, action="append", default=[], metavar="NAME=VALUE", help=help)


def _steps(parser: ArgumentParser) -> None:
    parser.add_argument("--max-steps", type=int, metavar="N", help="the limit on model requests in a run (default: 50)")


def _session(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-s", "--session", metavar="NAME", help="start or continue the conversation with this name")
    add("--no-record", action="store_true", help="do not store the conversation")


def _answer(parser: ArgumentParser) -> None:
    parser.add_argument("--schema", metavar="FILE", help="return structured output that matches this JSON Schema")
    help = "stop when a tool call needs approval; answer later with `ferrule sessions resume`"
    parser.add_argument("--ask-later", action="store_true", help=help)
    parser.add_argument("--json", action="store_true", help="print each event as a line of JSON")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _entries(text: str) -> list[str]:
    """Commas part tools, except in a URL, a pattern's brackets or a file's own name."""
    is_whole = "://" in text or "[" in text or os.path.exists(text)  # noqa: PTH110 - never raises
    return [text] if is_whole else _names(text) or [text]


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"give a number from {least} to {most}")
        return int(text)

    return number


def _percentage(text: str) -> float:
    """A bare 0.9 or 1 may be meant as a share, and as a percentage it would let nearly anything pass."""
    if re.fullmatch(r"\d+(\.\d+)?%?", text):
        number = float(text.removesuffix("%"))
        if number <= 100 and (text.endswith("%") or not 0 < number <= 1):
            return number
    raise ArgumentTypeError("give a percentage from 0% to 100%, as in 90%")


def _hosts(text: str) -> list[str]:
    if not all(re.fullmatch(r"[\w.-]+(:\d+)?", name, re.ASCII) for name in _names(text)):
        raise ArgumentTypeError("give whole names with no scheme, as in agents.example.com")
    return _names(text)


def _origins(text: str) -> list[str]:
    if not all(re.fullmatch(r"[\w+.-]+://[\w.:\[\]-]+/?", name, re.ASCII) for name in _names(text)):
        raise ArgumentTypeError("give whole origins with no path, as in https://app.example.com")
    return _names(text)


def _variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not (name.isascii() and name.isidentifier()):
        raise ArgumentTypeError("give NAME=VALUE, or only the NAME of a variable of yours")
    return name, value if has_value else f"${{{name}}}"


def _header(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"\s*([\w-]+)\s*[:=]\s*(\S.*?)\s*", text)):
        raise ArgumentTypeError("give a name and a value in quotes, as in 'Authorization: Bearer KEY'")
    return found[1], found[2]


def _hint(text: str) -> tuple[str, str]:
    name, _, hint = text.partition("=")
    if not hint.strip():
        raise ArgumentTypeError('give a tool and a hint, as in calculate="any sum is asked for"')
    return name.strip(), hint.strip()


def _limit(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    name, kinds = name.strip().replace("-", "_"), {field.name: field.type for field in fields(Limits)}
    if name not in kinds:
        raise ArgumentTypeError(f"there is no limit {name!r}. Use one of: {', '.join(kinds)}")
    try:
        return name, float(value) if kinds[name] in (float, float | None) else int(value)
    except ValueError:
        example = 0.5 if name == "max_cost" else 100_000
        raise ArgumentTypeError(f"{name} takes a number, as in {name}={getattr(Limits(), name) or example}") from None
