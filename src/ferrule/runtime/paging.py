"""Cut a long result down for the model, and let it read the rest in pages."""

from __future__ import annotations

from functools import cache

from ferrule.errors import ToolError
from ferrule.messages import ToolResult
from ferrule.tools import Context, Tool, Toolset

_NOTICE_CHARS = 200
_TIGHT_PAGE_CHARS = 3000
"""For a conversation that has filled its context once."""


def cut(text: str, call_id: str, limit: int) -> str:
    """The head and the tail: an error mostly stands at the end."""
    half = max((limit - _NOTICE_CHARS - len(call_id)) // 2, limit // 4, 1)
    notice = f'{len(text) - 2 * half:,} characters left out. To read them: read_result(id="{call_id}", start={half})'
    return f"{text[:half]}\n\n[{notice}]\n\n{text[-half:]}"


async def read_result(context: Context, id: str, start: int) -> str:
    """Read on in an earlier result that was cut. Give that call's id and the character to start at."""
    messages = context.session.messages if context.session else ()
    results = {message.id: message for message in messages if isinstance(message, ToolResult)}
    if id not in results:
        known = [id for id, result in results.items() if result.full_text] or list(results)
        raise ToolError(f"No cut result has the id {id!r}. Use one of: {', '.join(known[-20:])}.")
    whole = results[id].full_text or results[id].text
    if not 0 <= start < len(whole):
        raise ToolError(f"start must be from 0 to {len(whole) - 1}.")
    shown = len(results[id].text) if results[id].full_text else _TIGHT_PAGE_CHARS
    if context.session and context.session.log.compaction:
        shown = min(shown, _TIGHT_PAGE_CHARS)
    end = start + max(shown - _NOTICE_CHARS, shown // 8, 1)
    return whole[start:end] + (f"\n[Next: start={end}]" if end < len(whole) else "\n[End]")


@cache
def paging_toolset() -> Toolset:
    """Offered only from the first cut result on."""
    reader = Tool(function=read_result, read_only=True)
    reader.is_always_listed = True
    return Toolset("results", [reader])
