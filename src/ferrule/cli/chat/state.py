"""What a chat holds from turn to turn: the agent, the session and the files that wait for a prompt."""

from __future__ import annotations

import shlex
from argparse import Namespace
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

import ferrule.support.threads as threads
from ferrule.catalog.models import known_providers
from ferrule.cli.attachments import attachment, mentioned_paths
from ferrule.cli.chat.prompts import PromptCommand, find_prompts
from ferrule.cli.chat.views import Show, View
from ferrule.cli.resuming import with_kept_agent, with_kept_restrictions
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.cli.undo import changes_line
from ferrule.messages import File
from ferrule.runtime.toolbox import Offer
from ferrule.sessions import Session, Store


class Chat:
    def __init__(self, options: Namespace, terminal: Terminal, view: View, store: Store) -> None:
        self.view = view
        self.attachments: list[File] = []
        self.tool_names: list[str] = []
        self.prompts: dict[str, PromptCommand] = {}
        self._terminal, self._store = terminal, store
        self._is_recorded, spec = not options.no_record, spec_of(options)
        self._builder = builder = set_up(spec, terminal)
        self._askers: dict[str, Any] = {"approve": view.approve, "elicit": view.elicit} if terminal.watched else {}
        self._hold = AsyncExitStack()
        self._take(self._open(options.session))  # first, so that a session in use does not wait for a download
        try:
            spec = with_kept_restrictions(spec, self.session, builder.settings, terminal)
            self._spec = self._first_spec = spec = with_kept_agent(spec, self.session)
            self.agent = build_agent(builder, spec, terminal, builder.model(spec), **self._askers)
        except BaseException:
            threads.wait_for(self._hold.aclose())
            raise
        self._first_model = self.agent.model.name
        settings = builder.settings
        recent = [] if options.no_record else [info.model for info in store.sessions(50)]
        known = [self._first_model, settings.model, *recent, *settings.endpoints]
        prefixes = [f"{provider.name}:" for provider in known_providers(settings).values()]
        self.model_names = [*dict.fromkeys(filter(None, known)), *prefixes, "local:"]

    def answer(self, prompt: str) -> None:
        named = [attachment(path, self.session) for path in mentioned_paths(prompt)]
        mentioned = [file for file in named if file not in self.attachments]
        for file in mentioned:
            self.view.note(f"Attached {file}")
        self.send(prompt, mentioned)

    def send(self, prompt: str, files: list[File]) -> None:
        """An `@` in this prompt attaches nothing, so it may be someone else's text."""
        self._spec.keep_in(self.session)
        self.session.log.joins_texts = True
        before = len(self.session.messages)
        try:
            with self.view.turn() as show:
                threads.wait_for(self._run(prompt, [*self.attachments, *files], show))
        finally:
            if len(self.session.messages) > before:
                self.attachments = []
                self._tell_of_changes()

    def offer(self) -> Offer:
        with self.view.turn():  # servers take a while to start
            offer = threads.wait_for(self.agent.as_config().toolbox.offer())
        self.tool_names = [tool.name for tool in offer.shown]
        return offer

    def look_for_prompts(self) -> None:
        with self.view.turn():
            self.prompts, problems = threads.wait_for(find_prompts(self.agent.as_config().toolbox.toolsets))
        for problem in problems:
            self.view.note(problem)

    def switch_model(self, name: str) -> None:
        """If the new model cannot be had, the old one stays."""
        is_first = name == self._first_model  # only that one has the command's --base-url
        spec = self._first_spec if is_first else replace(self._first_spec, model=name, base_url="")
        model = self._builder.model(spec)
        previous, self.agent = (
            self.agent,
            build_agent(self._builder, spec, self._terminal, model, **self._askers),
        )
        self._spec = spec
        self.model_names.insert(0, model.name)
        threads.wait_for(previous.aclose())

    def begin_anew(self) -> None:
        self.attachments = []
        self._take(self._open(None))

    def way_back(self) -> str:
        return f"ferrule chat -s {shlex.quote(self.session.name)}"

    def close(self) -> None:
        try:
            threads.wait_for(self._hold.aclose())
        finally:
            threads.wait_for(self.agent.aclose())

    def _tell_of_changes(self) -> None:
        if self.session.log.run_state.changed_turns and (line := changes_line(self.session, "/")):
            self.view.note(line)

    def _open(self, name: str | None) -> Session:
        return self._store.session(name) if self._is_recorded else Session()

    def _take(self, session: Session) -> None:
        previous, hold = self._hold, AsyncExitStack()
        self.session, self._hold = threads.wait_for(hold.enter_async_context(session)), hold
        threads.wait_for(previous.aclose())

    async def _run(self, prompt: str, files: list[File], show: Show) -> None:
        async with aclosing(self.agent.stream(prompt, session=self.session, attachments=files)) as events:
            async for event in events:
                show(event)
