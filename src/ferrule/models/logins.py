"""Keys that expire: where they come from, and how long they are kept."""

from __future__ import annotations

import asyncio
import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from yarl import URL

from ferrule.errors import ConfigError
from ferrule.models.providers import PROVIDERS, KeyCommand, KeyFunction
from ferrule.support import key_shapes, threads
from ferrule.support.redaction import provider_keys, remember_while

T = TypeVar("T")

PATIENCE = 60.0
"""The seconds that it may take to get a key."""
LIFETIME, _MARGIN = 300.0, 60.0
_LONGEST_KEY = 16_384


@dataclass(frozen=True, repr=False)
class Credential:
    key: str

    def applied(self, method: str, url: URL, body: bytes | None, key_header: str) -> tuple[URL, dict[str, str]]:
        """The request's URL, and the headers that prove who sends it."""
        return url, {key_header: f"Bearer {self.key}" if key_header == "authorization" else self.key}

    def hide(self, *secrets: str) -> None:
        """A program may run for months, so the oldest of those that are no longer in use are forgotten."""
        remember_while(self, frozenset(one for one in secrets if not key_shapes.is_placeholder(one)))
        _recent.append(self)


_recent: deque[Credential] = deque(maxlen=256)

Login = Callable[[Credential | None], Awaitable[Credential]]
"""Gives the credential for a request. Its argument is one that the server has just refused."""
_Outcome = Credential | str | None
"""What a fetch gave, or why it failed, or None if it was cancelled. Runs share no exception: it holds a session."""


class CachedLogin:
    """However many runs wait, on whichever event loops, one of them fetches for all."""

    def __init__(self, source: str, fetch: Callable[[bool], Awaitable[tuple[Credential, float]]]) -> None:
        """`fetch` is told whether the last credential was refused, and gives one with the seconds to keep it."""
        self._source, self._fetch = source, fetch
        self._held: tuple[Credential, float] | None = None
        self._fetching: dict[None, Future[_Outcome]] = {}  # `setdefault` needs no lock

    async def __call__(self, refused: Credential | None) -> Credential:
        while not ((held := self._held) and held[0] is not refused and time.time() < held[1]):
            own: Future[_Outcome] = Future()
            own.set_running_or_notify_cancel()  # so that a waiting run cannot cancel it
            if (shared := self._fetching.setdefault(None, own)) is own:
                await self._renew(own, was_refused=refused is not None)
            outcome = shared.result() if shared.done() else await _in_time(self._source, asyncio.wrap_future(shared))
            if isinstance(outcome, str):
                raise ConfigError(outcome)
            if outcome:
                return outcome
        return held[0]

    async def _renew(self, outcome: Future[_Outcome], *, was_refused: bool) -> None:
        result: _Outcome = None
        try:
            credential, seconds = await _in_time(self._source, self._fetch(was_refused))
            self._held = credential, time.time() + seconds  # the monotonic clock stops while a laptop sleeps
            result = credential
        except ConfigError as error:
            result = str(error)
        finally:
            self._fetching.clear()
            outcome.set_result(result)


def from_function(function: KeyFunction) -> Login:
    """It is asked for each request: only it knows when its key changes, and whose run is asking."""
    source, last = "The api_key function", Credential("")

    async def ask() -> object:
        try:
            return await threads.call(function)
        except Exception as error:
            cause = type(error).__name__  # its text may hold the key
        raise ConfigError(f"{source} raised {cause}. Call it by itself to see why.")

    async def login(refused: Credential | None) -> Credential:
        nonlocal last
        if (key := _checked(source, await _in_time(source, ask()))) != last.key:
            last = Credential(key)
            last.hide(key)
        return last

    return login


@cache
def from_command(command: KeyCommand) -> Login:
    """All models with this command share its key."""
    source = f"The key_command ({Path(command.words[0]).name})"

    async def fetch(was_refused: bool) -> tuple[Credential, float]:
        credential = Credential(key := _checked(source, await _output(source, command)))
        credential.hide(key)
        provider_keys.add(key)
        return credential, _lifetime(key)

    return CachedLogin(source, fetch)


async def _output(source: str, command: KeyCommand) -> str:
    """Its arguments and its complaints are never quoted, since either may hold a key."""
    program, *arguments = command.words
    program = os.path.expanduser(program)  # noqa: PTH111 - a Path would drop the `./`
    path = shutil.which(command.folder / program if os.path.dirname(program) else program)  # noqa: PTH120
    others = {"FERRULE_API_KEY", *(name for provider in PROVIDERS.values() for name in provider.key_variables)}
    try:
        process = subprocess.Popen(
            [path or program, *arguments],  # Windows needs the path of a script such as `az.cmd`
            cwd=command.folder,
            env={name: value for name, value in os.environ.items() if name not in others},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise ConfigError(f"{source} cannot be started: {error.strerror}. Install it, or give its path.") from None

    def read() -> bytes:
        assert process.stdout
        with process:
            return process.stdout.read(2 * _LONGEST_KEY)

    try:
        printed = await threads.in_thread(read)
    except asyncio.CancelledError:
        with suppress(OSError):
            process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
        raise
    if process.returncode:
        raise ConfigError(f"{source} ended with status {process.returncode}. Run it in a terminal to see why.")
    return printed.decode("utf-8-sig", "replace")


def _checked(source: str, given: object) -> str:
    if not (isinstance(given, str) and (key := given.strip())):
        raise ConfigError(f"{source} gave no key. It must give one, as text.")
    if not (key.isascii() and key.isprintable()) or " " in key or key[0] in '{"' or len(key) > _LONGEST_KEY:
        raise ConfigError(f"{source} gave more than a key. It must give the key alone, without quotes or JSON.")
    return key


def _lifetime(key: str) -> float:
    """A JSON Web Token says when it expires."""
    with suppress(ValueError, LookupError, TypeError):
        left = float(json.loads(base64.urlsafe_b64decode(key.split(".")[1] + "=="))["exp"]) - time.time()
        return max(left - _MARGIN, left / 2)
    return LIFETIME


async def _in_time(source: str, waiting: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(PATIENCE):
            return await waiting
    except TimeoutError:
        raise ConfigError(f"{source} gave no key within {PATIENCE:g} s. Check that it waits for no login.") from None
