"""Qwen 1 and 1.5, and any model under a ReAct prompt: the lines `Action:` and `Action Input:`."""

import re

from ferrule.dialects.bodies.json_like import is_final_answer, read_arguments
from ferrule.dialects.bodies.writing import plain_lines, to_json
from ferrule.dialects.dialect import Dialect, Form, Found, Writing, Written
from ferrule.dialects.source import Source
from ferrule.tools.literals import Raw

LABEL = r"\**Action(?: \d+)?\** ?[:：](?:\*\*)?"
_HEAD = rf"""{LABEL}[ \t]*[`"'\[*]*(?P<name>[^\n`"'\]*{{]{{1,200}}?)[`"'\]*]*(?:\(\))?[ \t\r]*\n\s*"""
_HEAD += r"\**Action[ _]?Input(?: \d+)?\** ?[:：](?:\*\*)?"
_LITERAL = re.compile(r"""[{\["'“]|```|(?:None|null)\s*(?:\n|\Z)""")
_BEGINS_WITH_A_QUOTATION = re.compile(r"""(["'])(?:(?!\1)[^\\\n]){0,999}\1[ \t]*[^\s<]""")
_INLINE_CODE = re.compile(r"`(?=\{)")
_VALUE_ENDS = re.compile(r"\n[ *]{0,4}(?:Observ|Thought|Action|Final Answer)|<")


def _read(source: Source, head: re.Match[str]) -> Found | None:
    name, text = head["name"], source.text
    if name.lower() in ("none", "n/a") and not source.names.find(name):
        return None
    source.wait_at(start := source.skip_space(head.end()))
    if _INLINE_CODE.match(text, start):
        found = read_arguments(source, name, start + 1)
        return found._replace(end=found.end + text.startswith("`", found.end))
    if (_LITERAL.match(text, start) and not _BEGINS_WITH_A_QUOTATION.match(text, start)) or not text[
        start : start + 3
    ].strip("`"):
        return read_arguments(source, name, start)
    stops = (stop.start() for stop in _VALUE_ENDS.finditer(text, head.end()))
    end = next((stop for stop in stops if text[stop] == "\n" or source.marker_at(stop)), len(text))
    source.wait_at(end)
    value, tools = text[start:end].strip(), source.names.find(name)
    if is_final_answer(name) and not tools:
        return Found([], end, value)
    if tools and re.split("[=:]", value, maxsplit=1)[0].strip() in tools[0].parameters["properties"].keys() - {value}:
        return Found([Written(name, problem="write the input as one JSON object")], end)
    return Found([Written(name, Raw(value), closed=end < len(text))], end)


DIALECT = Dialect(
    name="react",
    forms=(Form(_HEAD, _read, start=LABEL, word="Action"),),
    labels={"Thought": "thought", "Final Answer": "final", "Observation": "result"},
    models=r"qwen-?1[._]5|qwen[-:](?:\d+(?:[._]\d+)?b|chat|latest)|qwen$",
    writing=Writing(
        prompt="You can use these tools:\n\n{tools}\n\nTo use one, write these three lines and stop:\n\n"
        "Thought: what to do next\nAction: one of [{tool_names}]\nAction Input: the arguments, as a JSON object\n\n"
        "You will get the result as an Observation. When you can answer, write:\n\n"
        "Thought: I can answer now\nFinal Answer: your answer",
        tools=plain_lines,
        call=lambda name, arguments: f"Action: {name}\nAction Input: {to_json(arguments)}",
        result="Observation: {text}",
        stop=("\nObservation:",),
        thought="Thought: ",
        answer="Final Answer: ",
    ),
)
