"""Qwen2 under Qwen-Agent's prompt: `✿FUNCTION✿` and `✿ARGS✿`."""

from ferrule.dialects.bodies.json_like import read_named
from ferrule.dialects.bodies.writing import plain_lines, to_json
from ferrule.dialects.dialect import Dialect, Form, Writing

DIALECT = Dialect(
    name="qwen-agent",
    forms=(Form(r"✿FUNCTION✿ ?[:：]?\s*(?P<name>[^\n✿]{1,200}?)\s*✿ARGS✿ ?[:：]?", read_named, start="✿FUNCTION✿"),),
    separators=("✿RETURN✿:", "✿RETURN✿：", "✿RETURN✿"),
    results=("✿RESULT✿",),
    spellings=("✿FUNCTION✿", "✿ARGS✿"),
    models=r"qwen-?2(?!\d|[._-]5(?!\d*b))",
    writing=Writing(
        prompt="# Tools\n\n{tools}\n\nTo call a tool, write these two lines, once for each call:\n\n"
        "✿FUNCTION✿: one of [{tool_names}]\n✿ARGS✿: the arguments, as a JSON object\n\n"
        "The result comes after ✿RESULT✿. Then answer, or call again.",
        tools=lambda specs: "\n\n".join(f"### {spec['name']}\n\n{plain_lines([spec])}" for spec in specs),
        call=lambda name, arguments: f"✿FUNCTION✿: {name}\n✿ARGS✿: {to_json(arguments)}",
        result="✿RESULT✿: {text}",
        stop=("✿RESULT✿",),
    ),
)
