"""The settings, with the command's flags laid over them."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.files.shelf import Shelf, with_shipped
from ferrule.catalog.library import Library
from ferrule.catalog.models import choose_model
from ferrule.catalog.settings import load_settings
from ferrule.catalog.tools import Resolver
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.models import Model, ModelSettings
from ferrule.runtime.toolbox import list_each
from ferrule.support.home import expand_user, home
from ferrule.tools import Toolset
from ferrule.tools.toolset import Group

YES = ("y", "yes")


class Setup:
    def __init__(self, options: Namespace, terminal: Terminal, open_url: Callable[[str], object] | None = None) -> None:
        self._flags, self._terminal = vars(options), terminal
        self.settings = with_shipped(load_settings())
        self.shelf, self.confirm_download = Shelf(self.settings), partial(_confirm_download, terminal)
        self.settings.export_env()
        limits = {**self.settings.limits, **dict(self._flags.get("limit", ()))}
        self.limits = Limits(
            **limits | ({"max_steps": steps} if (steps := self._flags.get("max_steps")) is not None else {})
        )
        self.library = Library(self.settings, self.limits, open_url)
        self.resolver = Resolver(limits=self.limits, library=self.library)

    def notices(self) -> list[str]:
        found = ", ".join(path.relative_to(self.settings.workspace).as_posix() for path in self.settings.untrusted)
        verb = "are" if len(self.settings.untrusted) > 1 else "is"
        trust = f"This folder has {found}, which {verb} not loaded. If you trust it, run `ferrule trust`."
        return [*self.settings.warnings, *([trust] if found else [])]

    def show_notices(self) -> Setup:
        for notice in self.notices():
            self._terminal.note(notice, YELLOW)
        return self

    def model(self, name: str | None = None) -> Model:
        confirm = self.confirm_download
        if name:  # --base-url belongs to the model that the command began with
            return choose_model(self.settings, name, None, None, confirm)
        return choose_model(self.settings, self._flags.get("model"), self._flags.get("base_url"), None, confirm)

    def named_tools(self, entries: Iterable[str] | None = None) -> list[Toolset]:
        """What `-t` names. Blocks while each is listed, and raises if one has no tool."""
        toolsets = self.toolsets(self._flags.get("tools", ()) if entries is None else entries)
        if toolsets:
            threads.wait_for(_require_tools(toolsets))
        return toolsets

    def toolsets(self, entries: Iterable[str]) -> list[Toolset]:
        """As the resolver's, and `skill` stands for the user's skills."""
        entries = list(entries)
        if not self.means_skills(entries):
            return self.resolver.toolsets(entries)
        if not (skills := self.shelf.own_skill_tools()):
            raise ConfigError(f"There is no skill. Save one as {home() / 'skills' / 'NAME' / 'SKILL.md'}.")
        return [*self.resolver.toolsets(one for one in entries if one != "skill"), *skills]

    def means_skills(self, entries: list[str]) -> bool:
        return "skill" in entries and "skill" not in self.settings.toolsets

    def default_tools(self, *, guided: bool) -> list[Toolset]:
        """What a run has without `-t`. Blocks while the user's files load."""
        if guided and (self.library.remote or self.settings.tools):
            self._terminal.note("A guided model gets only your own tools and calculate. Name others with -t.")
        return [*self.library.by_default(guided=guided), *(() if guided else self.shelf.own_skill_tools())]

    def model_settings(self) -> ModelSettings:
        given = {field.name: self._flags.get(field.name) for field in fields(ModelSettings)}
        if (name := given["prompt_template"]) is not None:
            given["prompt_template"] = self.settings.prompt_templates.get(name) or _text_of(name)
        return ModelSettings(**{**self.settings.model_settings, **{k: v for k, v in given.items() if v is not None}})

    def permissions(self) -> dict[str, Any]:
        """Keywords for `Agent`. Rules add up."""
        rules = {rule: [*getattr(self.settings, rule), *self._flags.get(rule, ())] for rule in ("allow", "ask", "deny")}
        return {"mode": self._flags.get("mode") or self.settings.mode or "auto", **rules}

    def use_when(self) -> dict[str, list[str]]:
        hints = {name: list(given) for name, given in self.settings.use_when.items()}
        for name, hint in self._flags.get("use_when", ()):
            hints.setdefault(name, []).append(hint)
        return hints


async def _require_tools(toolsets: list[Toolset]) -> None:
    each = await asyncio.gather(*(list_each([toolset]) for toolset in toolsets))
    for toolset, listings in zip(toolsets, each, strict=True):
        if not any(tools for _, tools, _ in listings):
            await Group(toolsets).aclose()
            reasons = [f"{one.name} is unavailable: {one.reason}" for _, _, problems in listings for one in problems]
            source = listings[0][0].source if listings else ""
            raise ConfigError("\n".join(reasons) or f"{source or toolset.name} offers no tool. Remove its -t.")


def _text_of(path: str) -> str:
    try:
        text = expand_user(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read the prompt template {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text.strip():
        raise ConfigError(f"The prompt template {path} is empty.")
    return text


def _confirm_download(terminal: Terminal, name: str, size: int) -> bool:
    terminal.note(
        f"{name} is a download of {size / 1e9:.1f} GB. To use a server instead, "
        "pass -m ollama:MODEL, or -m openai:MODEL --base-url URL."
    )
    answer = terminal.ask("Download it? [Y/n] ")
    return not answer or answer.lower() in YES
