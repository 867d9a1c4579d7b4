"""Have a model write a query, run it, and show the model its mistakes until the query works."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

from ferrule.errors import ToolError
from ferrule.tools import Context

TRIES = 3
_FENCED = re.compile(r"```(?:[\w+-]*[ \t]*\r?\n|(?:sql|promql) )?(.*?)(?:```(?!`)|\Z)", re.DOTALL | re.IGNORECASE)
# Without a space after it, `query:` may begin the name of a recorded metric.
_LABEL = re.compile(r"^[* ]*(?:(?:sql|promql)(?: ?query)?\**[:：]|(?:query|answer)\**(?::(?!\w)|：))\**", re.I | re.M)
_AFTERWORD = re.compile(r"^[* ]*(?:sql ?result|result|answer|explanation|note)\**(?::\**\s|：)", re.I | re.M)


class QueryError(ToolError):
    """The query is at fault, so another may work."""


def bare_query(reply: str) -> str:
    """The query in a reply, without the fence, label or explanation around it."""
    text = fenced[1] if (fenced := _FENCED.search(reply)) else reply
    if (label := _LABEL.search(text)) and not (label.start() and _AFTERWORD.match(text, label.start())):
        text = text[label.end() :]
    text = _AFTERWORD.split(text.strip(), maxsplit=1)[0].strip()
    return text[1:-1].strip() if re.fullmatch("`[^`]+`", text) else text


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
        context._set_timer(True)
        query = bare_query(await context.ask(prompt, instructions=instructions, model=model or None))
        context._set_timer(True)
        try:
            if not query:
                raise QueryError("The reply held no query.")
            return f"Query:\n{query}\n\nResult:\n{await run(query)}"
        except QueryError as error:
            failure = f"{query}\nError: {error}"
            prompt += f"\n\nThis query failed:\n{failure}\nWrite a corrected query."
    raise ToolError(f"No working query came in {TRIES} tries. Write one yourself, or reword it. The last:\n{failure}")
