"""Keep keys out of error texts. Servers and libraries like to quote what they were sent."""

import os
import re

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST_SECRET = 8  # below this, values are placeholders such as "none", which occur in ordinary text


remembered: set[str] = set()


def remember(secret: str) -> None:
    """Hide a key that came from the settings or from code, as those in the environment are."""
    remembered.add(secret)


def secrets(*more: str) -> list[str]:
    """These, the remembered ones, and each environment variable's value that is named like one. The longest first."""
    found = (os.environ.get(name, "").strip() for name in os.environ if _SECRET_NAME.search(name))
    known = {*more, *remembered, *found}
    return sorted((secret for secret in known if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str, *more: str) -> str:
    for secret in secrets(*more):
        text = text.replace(secret, HIDDEN)
    return text


def describe(error: BaseException) -> str:
    """Someone else's exception in a line, without keys."""
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
