"""Join a command's flags with those that its session has kept, and tell the user what comes of that."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace

from ferrule.agents.spec import RunSpec, server_variables
from ferrule.catalog.settings import Settings
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.sessions import Session
from ferrule.support.redaction import HIDDEN


def resumed(spec: RunSpec, session: Session) -> RunSpec:
    """For finishing the session's run. It goes to that run's folder."""
    if not (earlier := RunSpec.kept_in(session)):
        return spec
    joined = spec.resuming(earlier)
    try:
        os.chdir(earlier.folder)
    except OSError as error:
        raise ConfigError(
            f"The run's folder {earlier.folder} cannot be entered: {error.strerror}. "
            f"Restore it, or go on elsewhere with: ferrule run --session {session.name} PROMPT"
        ) from None
    for flag, values in (("-t", joined.tools), ("--base-url", [joined.base_url])):
        if any(HIDDEN in value for value in values):
            raise ConfigError(f"The run's {flag} was not stored, as it may hold a key. Give it again.")
    return joined


def check_same_server(spec: RunSpec, session: Session) -> None:
    """`spec` is the command's own. Call this once the settings have exported their variables."""
    earlier = RunSpec.kept_in(session) or spec
    unset = set(earlier.server_variables).difference(server_variables())
    if unset and not (spec.model or spec.base_url or session.finished):
        raise ConfigError(
            f"{min(unset)} was set for this run, and is not now, so it might go to another server. "
            "Set it again, or choose with -m."
        )


def with_kept_restrictions(spec: RunSpec, session: Session, settings: Settings, terminal: Terminal) -> RunSpec:
    """For a new prompt in the session. It loses no restriction by a forgotten flag, and keeps nothing that loosens."""
    if not (earlier := RunSpec.kept_in(session)):
        return spec
    kept = spec.rules.kept_from(earlier.rules, settings.rules)
    flags = [("--mode", kept.mode), *(("--ask", one) for one in kept.ask), *(("--deny", one) for one in kept.deny)]
    if words := [word for flag, value in flags if value for word in (flag, value)]:
        terminal.note(f"This session keeps its {shlex.join(words)}.")
    return replace(spec, rules=spec.rules.over(kept))


def with_kept_agent(spec: RunSpec, session: Session) -> RunSpec:
    earlier = RunSpec.kept_in(session)
    return spec.with_agent_of(earlier) if earlier else spec


def describe(spec: RunSpec) -> str:
    named = {"agent": spec.agent, "model": spec.model, "mode": spec.rules.mode}
    return "".join(f", {name} {value}" for name, value in named.items() if value)
