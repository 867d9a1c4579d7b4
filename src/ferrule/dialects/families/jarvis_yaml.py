"""Any model under Jarvis's prompt: YAML in `<TOOL_CALL>`."""

from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies import yaml_like
from ferrule.dialects.bodies.writing import envelope, to_json
from ferrule.dialects.dialect import Dialect, Form, Writing


def _describe(spec: Mapping[str, Any]) -> str:
    import yaml

    return f"<tool>\n{yaml.safe_dump(dict(spec), allow_unicode=True, sort_keys=False, width=10_000)}</tool>"


def _write(name: str, arguments: Mapping[str, Any]) -> str:
    lines = "".join(f"\n  {key}: {to_json(value)}" for key, value in arguments.items())  # JSON is YAML too
    return f"<TOOL_CALL>\nwant: the result\nname: {name}\narguments:{lines or ' {}'}\n</TOOL_CALL>"


DIALECT = Dialect(
    name="jarvis-yaml",
    wrappers=("<TOOL_CALL>",),
    closers=("</TOOL_CALL>",),
    forms=(Form(yaml_like.HEAD, yaml_like.read_yaml),),
    results=("<stdout>", "<TOOL_RESULT>"),
    writing=Writing(
        prompt="<tools_section>\n{tools}\n</tools_section>\n\n"
        "To call a tool, write one block of YAML like this, then stop and wait for the result:\n"
        "<TOOL_CALL>\nwant: what you need from it\nname: the tool's name\narguments:\n"
        '  short_text: "in quotes"\n  long_text: |2\n    first line\n    second line\n</TOOL_CALL>',
        tools=lambda specs: "\n".join(map(_describe, specs)),
        call=_write,
        json_call=lambda name, arguments: f"<TOOL_CALL>\n{envelope(name, arguments)}\n</TOOL_CALL>",
        result="<stdout>\n{text}\n</stdout>",
        stop=("<stdout>",),
    ),
)
