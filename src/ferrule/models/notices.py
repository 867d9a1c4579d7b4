"""Notices that are logged too, since not every caller follows a run's events."""

import logging

from ferrule.events import NoticeEvent
from ferrule.support.redaction import redact

log = logging.getLogger("ferrule")


def logged_notice(kind: str, text: str, level: int = logging.WARNING) -> NoticeEvent:
    """The line and the event have the same text, by which the command line knows to show only one."""
    log.log(level, "%s", text := redact(text))
    return NoticeEvent(kind, text)
