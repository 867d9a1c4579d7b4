"""The text being read, and what a form's reader may ask about it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ferrule.dialects.syntax import Mark, Role, Syntax
from ferrule.tools.names import Names

_SPACE = re.compile(r"\s*")
_AFTER_A_CALL = {Role.WRAPPER, Role.CLOSER, Role.END, Role.RESULT, Role.SEPARATOR, Role.ENCLOSURE}


class NeedMore(Exception):
    """The text so far does not settle what stands here."""


@dataclass(slots=True)
class Source:
    text: str
    final: bool
    """Whether this is all of it."""
    names: Names
    syntax: Syntax
    wrapped: bool = False
    """Whether a marker has said that a call stands here. If not, only a known tool's name makes one."""
    data_until: int = 0
    """Up to here the text has been read as data, so no call without a marker begins in it."""
    data_is_whole: bool = False
    prose_until: int = 0
    """Up to here are wrappers that turned out to wrap nothing."""

    def skip_space(self, position: int) -> int:
        found = _SPACE.match(self.text, position)
        return found.end() if found else position

    def marker_at(self, position: int) -> Mark | None:
        return self.syntax.marker_at(self.text, position)

    def call_may_end_at(self, position: int) -> bool:
        """Whether nothing, or only markup, follows."""
        position = self.skip_space(position)
        if position == len(self.text):
            return True
        mark = self.marker_at(position)
        return mark.role in _AFTER_A_CALL if mark else False

    def is_call_of(self, name: str) -> bool:
        return self.wrapped or bool(self.names.find(name))

    def wait_at(self, position: int) -> None:
        """While streaming, go no further if the text ends here or in half a marker."""
        if not self.final and (position >= len(self.text) or self.syntax.ends_in_half_marker(self.text, position)):
            raise NeedMore
