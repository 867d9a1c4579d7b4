"""Keep keys out of error texts. Servers and libraries like to quote what they were sent."""

import os
import re

_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # below this, values are placeholders such as "none", which occur in ordinary text


def redact(text: str, *secrets: str) -> str:
    """Hide the given secrets, and the value of each environment variable that is named like one."""
    found = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for secret in sorted({*secrets, *found}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text


def describe(error: BaseException) -> str:
    """Someone else's exception in a line, without keys."""
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
