"""Every failure as one status and one body, in OpenAI's shape."""

from __future__ import annotations

from ferrule.errors import FerruleError


class HttpError(FerruleError):
    def __init__(
        self, status: int, message: str, code: str, *, param: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.retry_after = status, code, param, retry_after
