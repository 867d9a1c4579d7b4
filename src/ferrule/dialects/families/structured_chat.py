"""Any model under LangChain's structured-chat prompt: `Action:` and a fenced JSON envelope."""

import re
from typing import Any

from ferrule.dialects.bodies.json_like import read_envelopes, skip_closing_fence
from ferrule.dialects.bodies.writing import plain_lines, to_json
from ferrule.dialects.dialect import Dialect, Form, Found, Writing
from ferrule.dialects.families import react
from ferrule.dialects.source import Source


def _read(source: Source, head: re.Match[str]) -> Found | None:
    found = read_envelopes(source, head)
    return found._replace(end=skip_closing_fence(source, found.end)) if found and head["fence"] else found


def _write(name: str, arguments: Any) -> str:
    return f"Action:\n```json\n{to_json({'action': name, 'action_input': arguments})}\n```"


DIALECT = Dialect(
    name="structured-chat",
    forms=(Form(rf"{react.LABEL}\s*(?P<fence>```\w*\s*)?(?=\{{|\[\s*\{{)", _read, start=react.LABEL, word="Action"),),
    writing=Writing(
        prompt="You can use these tools:\n\n{tools}\n\n"
        'Reply with one action and stop. Its "action" is one of [{tool_names}]:\n\n'
        f"Thought: what to do next\n{_write('the tool', {'argument': 'value'})}\n\n"
        f"You will get the result as an Observation. To answer, write:\n\n{_write('Final Answer', 'your answer')}",
        tools=plain_lines,
        call=_write,
        result="Observation: {text}",
        stop=("\nObservation:",),
        thought="Thought: ",
    ),
)
