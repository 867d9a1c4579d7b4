"""Jarvis's platforms as models."""

from __future__ import annotations

import asyncio
import logging
import weakref
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.compat.jarvis import saving
from ferrule.compat.jarvis.base_platform import BasePlatform
from ferrule.compat.jarvis.chat import Chat, build, news_after
from ferrule.compat.jarvis.worker import Worker
from ferrule.errors import ModelError, SchemaError
from ferrule.events import TextEvent
from ferrule.messages import Message
from ferrule.models.base import Model, Part, Profile, Request
from ferrule.sources.python_file import classes_in, failure_in
from ferrule.tools.toolset import Unavailable

log = logging.getLogger("ferrule")

LISTING_SECONDS = 30
DELETING_SECONDS = 5


def platforms_in(module: ModuleType, path: Path) -> list[tuple[str, type] | Unavailable]:
    """The platforms that a file defines, each with its name. None is built."""
    classes = [cls for cls in classes_in(module) if issubclass(cls, BasePlatform)]
    bases = {base for cls in classes for base in cls.__mro__[1:]}
    found: list[tuple[str, type] | Unavailable] = []
    for cls in classes:
        name, missing = path.stem, sorted(cls.__abstractmethods__)
        if missing and cls in bases:
            continue
        try:
            if "platform_name" not in missing:
                name = _name_of(cls)
            if missing:
                raise SchemaError(f"the platform {cls.__name__} lacks {', '.join(missing)}. Add that to the class.")
            found.append((name, cls))
        except (Exception, SystemExit) as error:  # platform_name is the user's code
            found.append(Unavailable(name, str(failure_in(path, error)), str(path)))
    return found


def _name_of(cls: type[BasePlatform]) -> str:
    if not (isinstance(name := cls.platform_name(), str) and name):
        raise SchemaError(f"{cls.__name__}.platform_name() gave {name!r}. Make it return a name.")
    return name


class PlatformModel(Model):
    """Each conversation has an instance of the platform, which is told only what is new.

    If that instance's history and the session's part ways, a new one is given the session as a transcript.
    A stored session keeps what the platform saves, for the next process to restore.
    """

    def __init__(self, platform_class: type[Any], model: str | None = None) -> None:
        self._class, self._model = platform_class, model
        self.name = f"{platform_class.platform_name()}:{model}" if model else platform_class.platform_name()
        self._open: set[Chat] = set()
        self._ended: list[Chat] = []
        self._has_warned = False

    @cached_property
    def profile(self) -> Profile:
        return Profile(takes_tools=False, dialect="jarvis-yaml")

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        chat: Chat | None = request.conversation.memo.get(self)
        news = chat.news_in(request) if chat else None
        notes, note = request.conversation.notes, None
        if notes is not None:  # the note is void from here on, since a service may keep the history that it refers to
            note = notes.pop(saving.NOTE, None)
            if chat:
                chat.keep(False)
        if chat is None or news is None:
            chat = await self._new_chat(request, chat)
            news = await self._restore(chat, note, request) or request.messages
        chat.answered = None
        worker = Worker(self.name, request.limits.model_timeout)
        async with aclosing(worker.read(chat.reply(self._class, self._model, news))) as pieces:
            async for piece in pieces:
                yield TextEvent(piece)
        chat.answered = list(request.messages)
        if notes is not None:
            await self._save(chat, notes, request)

    async def check(self) -> str:
        await Worker(self.name, LISTING_SECONDS).run(partial(build, self._class, self._model))
        return "can be built"

    async def list_models(self) -> list[tuple[str, str]]:
        """Pairs of id and description. This builds the platform, which may want its key."""

        def listed() -> list[tuple[str, str]]:
            return [(str(id), str(description)) for id, description in self._class().get_model_list()]

        return await Worker(self.name, LISTING_SECONDS).run(listed)

    async def aclose(self) -> None:
        self._ended += self._open
        await self._delete_ended()

    async def _new_chat(self, request: Request, old: Chat | None) -> Chat:
        chat = request.conversation.memo[self] = Chat(self.name, request.instructions, old.refused if old else {})
        self._open.add(chat)
        # Nothing says when a conversation is over, so its chat is deleted some time after its session is dropped.
        weakref.finalize(request.conversation, self._ended.append, chat)
        if old:
            self._ended.append(old)
        await self._delete_ended()
        return chat

    async def _save(self, chat: Chat, notes: dict[str, Any], request: Request) -> None:
        note, worker = None, Worker(self.name, request.limits.model_timeout)
        try:
            if chat.platform is not None:
                note = await worker.run(partial(saving.saved, chat.platform, self.name, request))
        except ModelError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("This session will be continued from a transcript. %s", error)
        if note:
            notes[saving.NOTE] = note
        chat.keep(bool(note))

    async def _restore(self, chat: Chat, note: Any, request: Request) -> Sequence[Message] | None:
        """Give the chat its saved platform and return what is new to it, or leave the chat untouched."""
        answered = saving.answered_in(note, self.name, request)
        news = news_after(answered, self.name, request) if answered else None
        if not news or any(message.role == "assistant" for message in news):  # another model has spoken since
            return None

        def restored() -> BasePlatform | None:
            platform = build(self._class, self._model)
            platform.set_system_prompt(request.instructions)
            return platform if saving.restore(platform, note) else None

        try:
            chat.platform = await Worker(self.name, request.limits.model_timeout).run(restored)
        except ModelError as error:
            log.warning("This session is continued from a transcript. %s", error)
        chat.keep(False)
        return None if chat.platform is None else news

    async def _delete_ended(self) -> None:
        async def delete(chat: Chat) -> None:
            try:
                await Worker(self.name, DELETING_SECONDS).run(chat.delete)
            except ModelError as error:
                log.warning("A chat could not be deleted: %s", error)

        ended = {self._ended.pop() for _ in range(len(self._ended))} & self._open
        self._open -= ended
        await asyncio.gather(*map(delete, ended))
