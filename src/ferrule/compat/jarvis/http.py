"""Jarvis's wrappers of `requests`, which is the user's to install. An error status raises."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

_TIMEOUT = (30, 300)  # seconds to connect, and of silence


def get_requests_session() -> Any:
    return importlib.import_module("requests").Session()


def get(url: str, **options: Any) -> Any:
    return _request("GET", url, **options)


def post(url: str, data: Any = None, json: Any = None, **options: Any) -> Any:
    return _request("POST", url, data=data, json=json, **options)


def put(url: str, data: Any = None, **options: Any) -> Any:
    return _request("PUT", url, data=data, **options)


def delete(url: str, **options: Any) -> Any:
    return _request("DELETE", url, **options)


def stream_post(url: str, data: Any = None, json: Any = None, **options: Any) -> Iterator[str]:
    """The lines of the response that are not empty, as they come."""
    with post(url, data, json, **(options | {"stream": True})) as response:
        for line in response.iter_lines(chunk_size=None):
            if line:
                yield line.decode(errors="replace")


def _request(method: str, url: str, **options: Any) -> Any:
    response = importlib.import_module("requests").request(method, url, **({"timeout": _TIMEOUT} | options))
    if not response.ok:
        _ = response.content  # reading it frees the connection, and keeps the body for whoever catches the error
        response.raise_for_status()
    return response
