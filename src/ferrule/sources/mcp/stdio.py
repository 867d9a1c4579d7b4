"""Reach a server by starting it. The SDK gives it a minimal environment, so no provider's key goes along."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client

from ferrule.errors import ConfigError
from ferrule.sources.mcp import launchers
from ferrule.sources.mcp.decoding import ENCODING
from ferrule.sources.mcp.naming import without_secrets
from ferrule.sources.specs import MCP_PARENTS, McpSource

KEPT_BYTES = 16_384
SHOWN_CHARS = 600


class StdioRoute:
    def __init__(self, server: McpSource) -> None:
        self._server = server
        self._stderr = b""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        server = self._server
        if server.cwd and server.kept_away:
            with suppress(OSError):
                server.cwd.mkdir(mode=0o700, parents=True, exist_ok=True)
        if server.cwd and not server.cwd.is_dir():
            raise ConfigError(f"its cwd, {server.cwd}, is no folder. Correct it in the settings.")
        program = server.command or ""
        command = [launchers.program(program, server.env.get("PATH")), *server.args]
        if sys.platform != "win32":  # there, the SDK's job object does the guard's work
            guard = Path(__file__).with_name("guard.py")
            command = [sys.executable, "-I", "-S", str(guard), str(os.getpid()), *command]
        parents = {MCP_PARENTS: os.environ[MCP_PARENTS]} if MCP_PARENTS in os.environ else {}
        env = {**launchers.network_variables(program), **server.env, **parents}
        parameters = StdioServerParameters(
            command=command[0], args=command[1:], env=env, cwd=server.cwd, encoding=ENCODING
        )
        reading, writing = os.pipe()
        reader = threading.Thread(target=self._keep_tail, args=(reading,), name="ferrule-mcp-stderr", daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as errlog:
                async with stdio_client(parameters, errlog) as streams:
                    yield streams
        finally:
            reader.join(0.1)  # for its last words; the pipe has closed, so this is brief

    def last_words(self) -> str:
        """The end of the server's standard error, as one line."""
        lines = without_secrets(self._stderr.decode(errors="replace"), self._server).splitlines()
        return " | ".join(line.strip() for line in lines if line.strip())[-SHOWN_CHARS:]

    def _keep_tail(self, descriptor: int) -> None:
        with os.fdopen(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(KEPT_BYTES):
                self._stderr = (self._stderr + chunk)[-KEPT_BYTES:]
