"""GLM-4: the tool's name, then a JSON object. Other families look like this once their tokens are stripped."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies.json_like import read_arguments
from ferrule.dialects.bodies.writing import to_json
from ferrule.dialects.dialect import NAME, Dialect, Form, Found, Writing
from ferrule.dialects.source import Source


def _read(source: Source, head: re.Match[str]) -> Found | None:
    name = re.sub(r":\d+$", "", head["name"])  # Kimi's index
    if not source.names.find(name) and source.names.find(name.removeprefix("function")):
        name = name.removeprefix("function")  # DeepSeek's type
    return read_arguments(source, name, head.end()) if source.is_call_of(name) else None


def write_call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}\n{to_json(arguments)}"


DIALECT = Dialect(
    name="glm4",
    forms=(Form(rf"{NAME}(?=\s*(?:```(?:json)?\s*)?\{{)", _read, shared=True),),
    models=r"glm-?(?:4(?![._-][5-9](?!\d*b))|z1)",
    writing=Writing(
        prompt="# 可用工具\n\n{tools}\n\n"
        "To call a tool, write its name on a line of its own, and its arguments as a JSON object on the next.",
        tools=lambda specs: "\n\n".join(f"## {spec['name']}\n\n{to_json(spec, indent=4)}" for spec in specs),
        call=write_call,
        result="<|observation|>\n{text}",
        stop=("<|observation|>", "<|user|>"),
    ),
)
