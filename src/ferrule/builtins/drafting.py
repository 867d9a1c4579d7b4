"""Have a model write a query, run it, and show the model its mistakes until the query works."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Container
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
_NAME = r"""(?:\w+|"[^"]+"|`[^`]+`)"""
_SELECT = rf"\(*(?:select\b|with\s+(?:recursive\s+)?{_NAME}\s*(?:\([^()]*\)\s*)?as\s*(?:(?:not\s+)?materialized\s*)?\()"
# At the start of a line that is no sentence, or in capitals after a sentence.
_START = re.compile(
    rf"^[ \t]*(?!(?-i:Select )[^\n]*[.:][ \r]*$){_SELECT}"
    rf"|(?:(?<=[.:!] )|(?<= is )|(?<=[。：]))(?=(?-i:SELECT|WITH)){_SELECT}",
    _FLAGS,
)
_QUOTED = re.compile(r"`(SELECT\s[^`]*\sFROM\s[^`]+)`", re.IGNORECASE)
_STATEMENT = re.compile(
    r"\A\s*\(|^[ \t]*(?:--|/\*|(?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into\b|update\s+(?:\S+\s+){1,3}set\b"
    r"|values\s*\(|delete\s+from\b|(?:create|drop|alter|truncate)\s+(?:\w+\s+){0,3}(?:table|view|index|trigger)\b"
    r"|(?-i:EXPLAIN|WITH)\b)|\A(?-i:explain|with)\b",
    _FLAGS,
)
_DEFINITION = re.compile(
    r"(?:^[ \t]*--[^\n]*\n)*^[ \t]*create\s+table\s+[^\n(;]+\((?:(?!\bselect\b)[^;])*\)(?![ \t]*as\b)[\w =]*(?:;|\r?$)"
    r"(?:\s*insert\s+into\s[^;]*?\bvalues\b[^;]*;)*",
    _FLAGS,
)
# After a semicolon that stands in no string or comment, or after a blank line: a line that reads as a sentence.
_REMARK = re.compile(
    r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
    r"|(?P<end>(?:;\s+|\n[ \r]*\n)(?=(?:[A-Z][a-z']*,? [^\n;]*[.!:]|[^\x00-\x7f][^\n]*[。：])[ \r]*$)"
    r"|;\s+(?=[-*] |(?!Select|With|Insert|Update|Delete|Drop|Create|Alter)[A-Z][a-z']+ [a-z]))",
    re.MULTILINE | re.DOTALL,
)


class QueryError(ToolError):
    """The query is at fault, so another may work."""


def bare_query(reply: str, failed: Container[str] = ()) -> str:
    """The query in a reply, without the fence, label, quoted schema or explanation around it.

    A model that corrects itself may first quote a query that `failed`.
    """
    # Untagged blocks may hold a table or a sample result.
    blocks = sorted(_FENCED.finditer(reply), key=lambda block: not block["language"])
    found = [(query, block["language"]) for block in blocks if (query := _unwrapped(block["body"].strip()))]
    queries = [query for query, language in found if language or _START.search(query)]
    queries.sort(key=lambda query: query.lower().startswith(("create", "--")) and not _START.search(query))  # a schema
    if not queries:
        outside = _unwrapped(_FENCED.sub("\n", reply).strip())
        queries = [outside] if _START.match(outside) or not blocks else [query for query, _ in found]
    return next((query for query in queries if query not in failed), queries[0] if queries else "")


def _unwrapped(text: str) -> str:
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict):
            value = next((item for key, item in value.items() if key.lower() in ("sql", "promql", "query")), None)
        text = value if isinstance(value, str) else text
    if inline := _INLINE.match(text):
        text = inline[1]
    if (label := _LABEL.search(text)) and not (label.start() and _AFTERWORD.match(text, label.start())):
        text = text[label.end() :]
    text = _AFTERWORD.split(_FOREWORD.sub("", _without_prose(text.strip())), maxsplit=1)[0].strip()
    return (text[1:-1] if re.fullmatch("`[^`]+`", text) else text).strip().rstrip(";； ")


def _without_prose(text: str) -> str:
    """SQL without the sentences and the tables' definitions around it. Any other statement stays, to be refused."""
    start = _START.search(text)
    before = _DEFINITION.sub("", text[: start.start()] if start else text)
    if _STATEMENT.search(before):
        return text if not start or text.startswith(before) else before + text[start.start() :]
    if not start:
        return quoted[0] if len(quoted := _QUOTED.findall(before)) == 1 else before.strip()
    text = text[start.start() :].strip()
    return text[: next((found.start() for found in _REMARK.finditer(text) if found["end"]), None)]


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
    failed: set[str] = set()
    for _ in range(TRIES):
        context.set_timer(True)
        query = bare_query(await context.ask(prompt, instructions=instructions, model=model or None), failed)
        context.set_timer(True)
        try:
            if not query:
                raise QueryError("The reply held no query.")
            return f"Query:\n{query}\n\nResult:\n{await run(query)}"
        except QueryError as error:
            failed.add(query)
            failure = f"{query}\nError: {error}"
            prompt += f"\n\nThis query failed:\n{failure}\nWrite a corrected query."
    raise ToolError(f"No working query came in {TRIES} tries. Write one yourself, or reword it. The last:\n{failure}")
