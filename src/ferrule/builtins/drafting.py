"""Have a model write a query, run it, and show the model its mistakes until the query works."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ferrule.errors import ToolError
from ferrule.tools import Context

TRIES = 3
_LANGUAGE = r"(?:\w*sql(?:ite3?)?|postgres|mariadb|promql|prometheus)"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.DOTALL
_FENCED = re.compile(
    rf"(?:```|^~~~|<(?=(?:sql|promql)>))[ \t]*"
    rf"(?:(?P<language>{_LANGUAGE})[\s>]|(?!select|with)[\w+-]*[ \t]*\r?\n(?!```))?"
    r"(?P<body>.*?)(?:```(?!`)|^~~~|</(?:sql|promql)>|\Z)",
    _FLAGS,
)
_INLINE = re.compile(r"[\w ,.!'，。！]*(?: is:?|[:：]) *`([^`]+)`(?=[.,。，]|\s*$)", re.MULTILINE)
_FOREWORD = re.compile(rf"\A(?:(?!select\b|with\b)\w[^\n]*[:：]|{_LANGUAGE})\s*\n", re.IGNORECASE)
# Without a space after it, `query:` may begin the name of a recorded metric. `sql::text` is a cast.
_LABEL = re.compile(
    r"^[* ]*(?:(?:sql|promql) ?(?:query|查询|语句)*\**[:：](?!:)|(?:query|answer)\**(?::(?![\w:])|：))\**", _FLAGS
)
_AFTERWORD = re.compile(
    r"^[* ]*(?:sql ?result|result|answer|explanation|note|解释|说明)\**(?::\**\s|：)"
    r"|(?:[;；]|\n)[ \r]*\n(?:(?-i:This|The|It|Here) \w+ |(?:该|此|这[个条]?|上述) ?(?:查询|语句|sql|promql))",
    _FLAGS,
)


class QueryError(ToolError):
    """The query is at fault, so another may work."""


def bare_query(reply: str) -> str:
    """The query in a reply, without the fence, label or explanation around it."""
    # Untagged blocks may hold a table or a sample result.
    blocks = sorted(_FENCED.finditer(reply), key=lambda block: not block["language"])
    text = (blocks[0]["body"] if blocks else reply).strip()
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict):
            value = next((item for key, item in value.items() if key.lower() in ("sql", "promql", "query")), None)
        text = value if isinstance(value, str) else text
    if inline := _INLINE.match(text):
        text = inline[1]
    if (label := _LABEL.search(text)) and not (label.start() and _AFTERWORD.match(text, label.start())):
        text = text[label.end() :]
    text = _AFTERWORD.split(_FOREWORD.sub("", text.strip()), maxsplit=1)[0].strip()
    return (text[1:-1] if re.fullmatch("`[^`]+`", text) else text).strip().rstrip(";； ")


async def draft_and_run(
    context: Context,
    question: str,
    run: Callable[[str], Awaitable[str]],
    *,
    language: str,
    facts: str,
    model: str = "",
) -> str:
    """The query and its result. Only a `QueryError` from `run` earns another try."""
    instructions = f"Write one {language} query that answers the question. Reply with the query alone.\n\n{facts}"
    prompt, failure = f"Question: {question}", ""
    for _ in range(TRIES):
        context.set_timer(True)
        query = bare_query(await context.ask(prompt, instructions=instructions, model=model or None))
        context.set_timer(True)
        try:
            if not query:
                raise QueryError("The reply held no query.")
            return f"Query:\n{query}\n\nResult:\n{await run(query)}"
        except QueryError as error:
            failure = f"{query}\nError: {error}"
            prompt += f"\n\nThis query failed:\n{failure}\nWrite a corrected query."
    raise ToolError(f"No working query came in {TRIES} tries. Write one yourself, or reword it. The last:\n{failure}")
