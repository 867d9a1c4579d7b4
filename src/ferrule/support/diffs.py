"""Show how two texts differ."""

import re

_CONTEXT_LINES = 3
_MAX_COMPARED_LINES = 4000  # difflib's time grows with the square


def diff(name: str, before: str, after: str) -> str:
    """A unified diff. It is never shortened, since the user approves what they see."""
    from difflib import SequenceMatcher

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text.replace("\r\n", "\n")) for text in (before, after))
    if old == new:
        return f"{name}: no lines change."
    skipped = max(_shared(old, new) - _CONTEXT_LINES, 0)
    old, new = old[skipped:], new[skipped:]
    if (tail := _shared(old[::-1], new[::-1]) - 2 * _CONTEXT_LINES) > 0:
        old, new = old[:-tail], new[:-tail]
    is_large = max(len(old), len(new)) > _MAX_COMPARED_LINES
    whole = [[("replace", 0, len(old), 0, len(new))]]
    lines = [f"--- {name}\n", f"+++ {name}\n"]
    for hunk in whole if is_large else SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        first, last = hunk[0], hunk[-1]
        lines.append(f"@@ -{_span(first[1], last[2], skipped)} +{_span(first[3], last[4], skipped)} @@\n")
        for kind, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end] if kind != "equal"]
    return "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _shared(old: list[str], new: list[str]) -> int:
    differences = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differences, min(len(old), len(new)))


def _span(start: int, end: int, skipped: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"
