"""The toolsets of a file that runs in a process of its own. Here they only pass each request on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ferrule.sources.imported_files import may_import
from ferrule.sources.scripts.building import Environment
from ferrule.sources.scripts.channel import Message
from ferrule.sources.scripts.listing import describe, recall
from ferrule.sources.scripts.pool import Pool
from ferrule.sources.scripts.process import Process
from ferrule.sources.scripts.requests import request
from ferrule.support.redaction import redact
from ferrule.tools import Concern, Context, Tool, Toolset
from ferrule.tools.output import Rendered
from ferrule.tools.toolset import Sections, Unavailable


class Script:
    """One state of a file with a script block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pool: Pool | None = None
        self.watched: list[Path] = []
        """The other files whose change calls for loading it again, also after it has failed."""

    def load(self, sections: Sections, timeout: float) -> list[Toolset]:
        """Blocks, but starts a process only for a file that has changed. Never installs."""
        path, environment = self._path, Environment(self._path)
        self.watched = [environment.marker, *may_import(path)]
        environment.require()
        listing = recall(path, environment, sections) or describe(path, environment, sections, timeout)
        self.watched += [path.parent / name for name in listing["files"]]
        pool = self._pool = Pool(partial(Process, path, environment, sections))
        toolsets: list[Toolset] = []
        for place, said in enumerate(listing["toolsets"]):
            kind = _ChangingToolset if said["changes"] else _Toolset
            toolset = kind(pool, place, said) if place or said["tools"] else Toolset(said["name"])
            toolset.source = str(path)
            toolset.unavailable = _problems(said, listing["path"], path)
            toolsets.append(toolset)
        return toolsets

    def retire(self) -> None:
        if self._pool:
            self._pool.retire()


class _Toolset(Toolset):
    def __init__(self, pool: Pool, place: int, said: Message) -> None:
        super().__init__(said["name"], [_Tool(pool, place, one) for one in said["tools"]])
        self._pool, self._place = pool, place
        vars(self).update(said["attributes"])

    async def aclose(self) -> None:
        await self._pool.aclose()


class _ChangingToolset(_Toolset):
    """It has a `list_tools` of its own, which only its process can answer."""

    _said: Sequence[Message] = ()
    _tools: Sequence[Tool] = ()

    async def list_tools(self) -> Sequence[Tool]:
        said = await request(
            self._pool, {"kind": "list", "toolset": self._place, "tool": self.name, "uses_state": True}
        )
        if said["tools"] != self._said:
            self._said, self._tools = said["tools"], [_Tool(self._pool, self._place, one) for one in said["tools"]]
        self.unavailable = _problems(said, self.source, Path(self.source))
        vars(self).update(said["attributes"])
        return self._tools


class _Tool(Tool):
    def __init__(self, pool: Pool, place: int, said: Message) -> None:
        async def call(**arguments: Any) -> Rendered:
            return await self.run(arguments, Context())

        functions = {name: getattr(self, f"_{name}") for name in said["functions"]}
        super().__init__(said["name"], said["description"], said["parameters"], call, **said["options"] | functions)
        vars(self).update(said["attributes"])
        self._pool, self._with_context = pool, said["takes_context"]
        self._address = {"toolset": place, "tool": self.name, "uses_state": place > 0 or said["uses_state"]}

    async def run(self, arguments: Mapping[str, Any], context: Context) -> Rendered:
        text, files = await self._ask("call", arguments, context)
        return Rendered(text, tuple(files))

    async def _review(self, arguments: Mapping[str, Any], context: Context) -> Concern | str | None:
        found: Message | str | None = await self._ask("review", arguments, context)
        if not isinstance(found, dict):
            return found
        on_yes = partial(self._ask, "yes", arguments, context) if found["on_yes"] else None
        return Concern(found["reason"], found["every_time"], on_yes)

    async def _preview(self, arguments: Mapping[str, Any], context: Context) -> str:
        return str(await self._ask("preview", arguments, context))

    async def _available(self, context: Context) -> bool:
        return bool(await self._ask("available", {}, context))

    async def _ask(self, kind: str, arguments: Mapping[str, Any], context: Context) -> Any:
        message: Message = {"kind": kind, **self._address, "arguments": dict(arguments)}
        message["uses_state"] |= kind != "call"  # only the tool's own function has been looked at
        return await request(self._pool, message, context, with_context=self._with_context or kind != "call")


def _problems(said: Message, described_at: str, path: Path) -> list[Unavailable]:
    return [
        Unavailable(name, redact(reason.replace(described_at, str(path))), expected=expected)
        for name, reason, expected in said["unavailable"]
    ]
