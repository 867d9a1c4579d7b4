"""What the user asked for, as plain data. A session keeps it, so that a resumed run gets the same agent."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.agents.choice import Choice
from ferrule.models import ModelSettings
from ferrule.models.providers import PROVIDERS
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.sessions import Session
from ferrule.support.home import expand_user
from ferrule.support.redaction import HIDDEN

_MAY_HOLD_A_KEY = re.compile(r"^https?://(?:[^/]*@|.*\?)", re.IGNORECASE)
_SERVER_VARIABLES = sorted({provider.url_variable for provider in PROVIDERS.values()} - {""})
_TEXTS = ("agent", "model", "base_url", "instructions", "schema")


class Submission(NamedTuple):
    """Where a job was sent, and with which of the client's rules."""

    address: str
    """The Temporal server, as the client calls it."""
    task_queue: str
    rules: Rules


def server_variables() -> tuple[str, ...]:
    """The variables that are set and that send a provider's requests to another server."""
    return tuple(name for name in _SERVER_VARIABLES if os.environ.get(name))


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSpec:
    """What is left empty comes from the agent's file or the settings. Paths in it are relative to `folder`."""

    agent: str = ""
    team: tuple[str, ...] = ()
    model: str = ""
    base_url: str = field(default="", repr=False)
    tools: tuple[str, ...] = field(default=(), repr=False)
    instructions: str = ""
    use_when: tuple[tuple[str, str], ...] = ()
    rules: Rules = NO_RULES
    limits: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `ModelSettings`. `prompt_template` is a name or a path here."""
    schema: str = ""
    folder: str = field(default_factory=os.getcwd)
    server_variables: tuple[str, ...] = ()
    """Of a stored spec: those that were set when it was stored."""
    only_tools: tuple[str, ...] | None = None
    """Those of the agent's tools that a remote caller chose."""
    choice: Choice | None = None
    """What a remote caller asked for, from which the rest was derived."""
    submission: Submission | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any], **more: Any) -> RunSpec:
        """The keys are the command line's, which the stored form has too. Other keys are ignored."""
        given = {name: value for name, value in flags.items() if value is not None}
        steps = {"max_steps": given["max_steps"]} if "max_steps" in given else {}
        return cls(
            **{name: given[name] for name in _TEXTS if name in given},
            team=tuple(given.get("team", ())),
            tools=tuple(given.get("tools", ())),
            only_tools=tuple(given["only_tools"]) if "only_tools" in given else None,
            use_when=tuple((name, hint) for name, hint in given.get("use_when", ())),
            rules=_rules_in(given),
            limits=dict(given.get("limit", ())) | steps,
            settings={one.name: given[one.name] for one in fields(ModelSettings) if one.name in given},
            **more,
        )

    @classmethod
    def kept_in(cls, session: Session) -> RunSpec | None:
        """The spec of the session's last run. None if only the user's own program has run it."""
        if not (note := session.log.run_state.command):
            return None
        choice, cluster = note.get("choice"), note.get("cluster")
        return cls.from_flags(
            note["flags"],
            folder=note["folder"],
            server_variables=tuple(note.get("servers", ())),
            choice=Choice.read(choice) if choice else None,
            submission=Submission(cluster["address"], cluster["task_queue"], _rules_in(cluster)) if cluster else None,
        )

    def keep_in(self, session: Session) -> None:
        """A URL that may hold a key is stored as a mark that says so."""
        limits = dict(self.limits)
        flags = {name: getattr(self, name) for name in (*_TEXTS, "team", "tools", "use_when")} | dict(self.settings)
        flags |= self.rules.stated() | {"max_steps": limits.pop("max_steps", None), "limit": tuple(limits.items())}
        flags = {name: _storable(value) for name, value in flags.items() if value not in (None, "", ())}
        if self.only_tools is not None:
            flags["only_tools"] = list(self.only_tools)
        note: dict[str, Any] = {"folder": self.folder, "flags": flags, "servers": list(server_variables())}
        if self.choice:
            note["choice"] = self.choice.names()
        if self.submission:
            address, task_queue, rules = self.submission
            note["cluster"] = {"address": address, "task_queue": task_queue} | restrictions_as_json(rules)
        session.log.run_state.command = note

    def stored_tools(self) -> tuple[object, ...]:
        """`tools` as a session keeps them, for comparing with a stored spec's."""
        return tuple(map(_storable, self.tools))

    def resuming(self, earlier: RunSpec) -> RunSpec:
        """The earlier run's spec, with what this one gives laid over it. It keeps the earlier run's folder."""
        settings = dict(self.settings)
        if template := settings.get("prompt_template"):
            settings["prompt_template"] = self._absolute_if_file(template)
        tools = tuple(self.path_of(one) if is_path(one) and Path(one).exists() else one for one in self.tools)
        return replace(
            earlier,
            agent=self._absolute_if_file(self.agent) or earlier.agent,
            team=self.team or earlier.team,
            model=self.model or earlier.model,
            base_url=self.base_url or ("" if self.model else earlier.base_url),
            tools=tools or earlier.tools,
            instructions=self.instructions or earlier.instructions,
            use_when=self.use_when or earlier.use_when,
            rules=self.rules.over(earlier.rules, replaces_allow=bool(self.rules.allow)),
            limits={**earlier.limits, **self.limits},
            settings={**earlier.settings, **settings},
            schema=self._absolute_if_file(self.schema) or earlier.schema,
        )

    def with_agent_of(self, earlier: RunSpec) -> RunSpec:
        """A conversation goes on with its agent and its team, unless another agent is named."""
        if self.agent:
            return self

        def found_from_here(name: str) -> str:
            is_file = Path(name).name != name or name.lower().endswith(".md")
            return earlier.path_of(name) if is_file else name

        team = self.team or tuple(map(found_from_here, earlier.team))
        return replace(self, agent=found_from_here(earlier.agent), team=team)

    def path_of(self, name: str) -> str:
        return str(Path(self.folder, expand_user(name)))

    def _absolute_if_file(self, name: str) -> str:
        return self.path_of(name) if name and Path(name).is_file() else name


def is_path(entry: str) -> bool:
    """Whether a tool or an agent is named by a path or a URL, and not by a plain name."""
    return Path(entry).name != entry or bool(Path(entry).suffix)


def restrictions_as_json(rules: Rules) -> dict[str, Any]:
    """A client's rules, in the form that sessions and the cluster's orders store."""
    return {"mode": rules.mode, "ask": list(rules.ask), "deny": list(rules.deny)}


def _rules_in(given: Mapping[str, Any]) -> Rules:
    return Rules.read(**{name: given[name] for name in ("mode", "allow", "ask", "deny") if given.get(name)})


def _storable(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    return HIDDEN if isinstance(value, str) and _MAY_HOLD_A_KEY.match(value) else value
