"""`ferrule doctor`: check the settings, model, tools, agents, skills, sandbox and store, and say how to mend each."""

from __future__ import annotations

import os
import secrets
from argparse import Namespace
from collections import Counter
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path

import ferrule.support.threads as threads
from ferrule import sandbox
from ferrule.agents.agent import Agent
from ferrule.agents.briefing import read_guide
from ferrule.agents.building import Builder
from ferrule.agents.spec import RunSpec
from ferrule.catalog.design import too_many, weaknesses
from ferrule.catalog.idle_rules import IdleRules
from ferrule.catalog.library import git_state
from ferrule.catalog.model_plugins import model_plugins
from ferrule.catalog.selection import advice
from ferrule.cli.setup import builder_for, open_login, remarks_on, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.cli.tools import Survey, origin, survey
from ferrule.errors import FerruleError, ModelError
from ferrule.models import Model
from ferrule.models.fallback import FallbackModel
from ferrule.models.retirement import retirement
from ferrule.runtime.toolbox import Listing, Offer
from ferrule.sessions import PostgresStore, SqliteStore, open_store
from ferrule.support.home import AGENTS_FILE
from ferrule.support.yaml_file import fold
from ferrule.tools import Tool
from ferrule.tools.toolset import BUILT_IN, Replaced, Unavailable

GOOD, REMARK, FAULT = "✓", "!", "✗"


class _Report:
    def __init__(self, terminal: Terminal) -> None:
        self.faults = 0
        self._terminal = terminal

    def add(self, mark: str, subject: str, text: str) -> None:
        self.faults += mark == FAULT
        self._terminal.answer(f"{mark} {subject}: " + text.replace("\n", "\n    "))

    def add_unavailable(self, one: Unavailable) -> None:
        self.add(REMARK if one.expected or isinstance(one, Replaced) else FAULT, one.name, one.reason)


def doctor(options: Namespace, terminal: Terminal) -> int:
    report = _Report(terminal)
    try:
        spec = spec_of(options)
        builder = builder_for(spec, terminal, partial(open_login, terminal) if terminal.watched else None)
        builder.model_settings(spec)
    except FerruleError as error:
        report.add(FAULT, "settings", f"{error}\nNothing else can be checked until this is mended.")
        return 1
    report.add(GOOD, "settings", ", ".join(map(str, builder.settings.files)) or "no file, so the defaults hold")
    for notice in (*remarks_on(builder.settings), *builder.settings.idle):
        report.add(REMARK, "settings", notice)
    _check_model(builder, spec, report, makes_call=options.call)
    _check_tools(builder, report, options.tools)
    _check_markdown(builder, report)
    _check_guide(builder, report)
    _check_sandbox(report)
    _check_store(builder, report)
    return int(report.faults > 0)


def _check_model(builder: Builder, spec: RunSpec, report: _Report, *, makes_call: bool) -> None:
    for plugin in model_plugins(builder.settings):
        if isinstance(plugin, Unavailable):
            report.add_unavailable(plugin)
    for provider in builder.settings.providers.values():
        if isinstance(provider, Unavailable):
            report.add(REMARK, provider.name, provider.reason)
    try:
        chosen = builder.model(spec)
    except FerruleError as error:
        report.add(FAULT, "model", str(error))
        return
    models = chosen.models if isinstance(chosen, FallbackModel) else [chosen]
    answered = [_check_one_model(model, builder, spec, report, makes_call=makes_call) for model in models]
    if any(answered) and not makes_call:
        report.add(REMARK, "tool call", "not tried. `ferrule doctor --call` makes one through the model.")


def _check_one_model(model: Model, builder: Builder, spec: RunSpec, report: _Report, *, makes_call: bool) -> bool:
    """Whether the model passed its check."""
    has_passed = True
    try:
        report.add(GOOD, "model", f"{model.name} {threads.wait_for(model.check())}")
        if makes_call:
            mark, text = threads.wait_for(_try_a_call(model, builder, spec))
            report.add(mark, "tool call", text)
    except FerruleError as error:
        has_passed = False
        report.add(FAULT, "model", str(error) if model.name in str(error) else f"{model.name} failed. {error}")
        if isinstance(error, ModelError) and error.kind == "unreachable":
            return False
    if end := threads.wait_for(retirement(model)):
        when = f"was shut down on {end.day}" if end.has_happened else f"is due to be shut down on {end.day}"
        remedy = "Name another with -m, or as model in config.yaml."
        report.add(FAULT if end.has_happened else REMARK, "model", f"{model.name} {when}. {remedy}")
    return has_passed


async def _try_a_call(model: Model, builder: Builder, spec: RunSpec) -> tuple[str, str]:
    def get_code(city: str) -> str:
        """Get the door code for the office in a city."""
        return str(1000 + secrets.randbelow(9000))

    agent = Agent(
        model, tools=[get_code], settings=builder.model_settings(spec), limits=replace(builder.limits, max_steps=3)
    )
    async with agent, aclosing(agent.stream("Get the door code for the office in Oslo.")) as events:
        async for event in events:
            if event.type == "tool_call":
                made = event
            elif event.type == "tool_result" and event.ok:
                guided = model.is_guided(agent.settings)
                form = f"as text, in the dialect {made.dialect}" if made.dialect else "guided" if guided else "native"
                return GOOD, f"it came back {form}" + "".join(f"; {repair}" for repair in made.repairs)
    return FAULT, "the model answered without calling. Try --dialect auto, which lists the tools in the prompt."


def _check_names(builder: Builder, report: _Report, offer: Offer) -> None:
    """A setting for a name that nothing has is a remark only, since `-t` may bring that tool."""
    broken = {name for problem, owner in offer.unavailable for name in (problem.name, owner.name)}
    toolsets = {name for owner in offer.owners.values() for name in (owner.name, Path(owner.source).stem) if name}
    for key, kind, given, known in [
        ("use_when", "tool", builder.settings.use_when, set(offer.owners)),
        ("tools", "toolset", builder.settings.tools, toolsets),
    ]:
        spelled = {fold(name) for name in known | broken} if key == "tools" else set()
        for name in sorted(name for name in set(given) - known - broken if fold(name) not in spelled):
            report.add(REMARK, "settings", f"{key}.{name} names no {kind}, so it has no effect. {advice(name, known)}")


def _check_rules(builder: Builder, report: _Report, offer: Offer) -> None:
    listings: list[Listing] = [(offer.owners[name], [tool], ()) for name, tool in offer.names.exact.items()]
    listings += [(owner, (), [problem]) for problem, owner in offer.unavailable]
    rules = IdleRules(builder.settings.rules, builder.library.groups, of_agents=builder.shelf.tool_files)
    for remark in threads.wait_for(rules.remarks(listings)):
        report.add(REMARK, "settings", remark)


def _check_design(report: _Report, offer: Survey) -> None:
    by_owner: dict[int, tuple[str, list[Tool]]] = {}
    for name, owner in offer.owners.items():
        if owner.source != BUILT_IN:
            by_owner.setdefault(id(owner), (owner.name, []))[1].append(offer.names.exact[name])
    remarks = [(name, remark) for name, tools in by_owner.values() for remark in weaknesses(tools)]
    remarks += [(name, remark) for name, members in offer.groups.items() for remark in too_many(len(members))]
    for name, remark in remarks:
        report.add(REMARK, name, remark)


def _check_markdown(builder: Builder, report: _Report) -> None:
    """A skill that did not load is reported with the tools."""
    agents = builder.shelf.agents.values()
    for subject, found in (("agents", agents), ("skills", builder.shelf.own_skills())):
        if usable := [one for one in found if not isinstance(one, Unavailable)]:
            report.add(GOOD, subject, ", ".join(one.name for one in usable))
        for one in usable:
            for warning in one.warnings:
                report.add(REMARK, one.name, warning)
    for broken in (one for one in agents if isinstance(one, Unavailable)):
        report.add_unavailable(broken)


def _check_guide(builder: Builder, report: _Report) -> None:
    guide, problem = read_guide(builder.settings.workspace)
    if problem:
        report.add(REMARK if guide else FAULT, AGENTS_FILE, problem)
    elif guide:
        report.add(GOOD, AGENTS_FILE, f"its {len(guide):,} characters are in the system prompt")


def _check_sandbox(report: _Report) -> None:
    """Many machines cannot have one, and ferrule works there, so it is no fault."""
    if problem := sandbox.problem():
        report.add(REMARK, "sandbox", f"{problem}\nUntil then, each command and each piece of code asks first.")
    else:
        report.add(GOOD, "sandbox", "it works")


def _check_store(builder: Builder, report: _Report) -> None:
    """Nothing is created or written."""
    try:
        with open_store(builder.settings.store) as store:
            store.sessions(1)
    except FerruleError as error:
        report.add(FAULT, "sessions", str(error))
        return
    if isinstance(store, PostgresStore):
        report.add(GOOD, "sessions", store.place)
        return
    assert isinstance(store, SqliteStore)
    folder = next(one for one in store.path.parents if os.path.lexists(one))
    needed = [folder, *([store.path] if os.path.lexists(store.path) else [])]
    if closed := [one for one in needed if not (os.access(one, os.W_OK) and folder.is_dir())]:
        report.add(FAULT, "sessions", f"They cannot be stored in {closed[0]}. Make it writable, or set FERRULE_HOME.")
    else:
        report.add(GOOD, "sessions", str(store.path))


def _check_tools(builder: Builder, report: _Report, entries: list[str]) -> None:
    offer = survey(builder, entries)
    for source, count in Counter(map(origin, offer.owners.values())).items():
        report.add(GOOD, source, f"{count} tool{'s' * (count != 1)}")
    wanted, optional = {*entries, *builder.settings.tools}, []
    for problem, owner in offer.unavailable:
        is_optional = problem.expected and owner.source == BUILT_IN and not isinstance(problem, Replaced)
        if is_optional and not wanted & {problem.name, owner.name}:
            optional.append(problem.name)  # a line for each would bury what is wrong with the user's own setup
        else:
            report.add_unavailable(problem)
    if optional:
        report.add(
            REMARK, "not set up", f"{', '.join(optional)}\nThese are optional. `ferrule tools` says what each needs."
        )
    _check_names(builder, report, offer)
    _check_rules(builder, report, offer)
    _check_design(report, offer)
    for folder in (folder for folder in builder.settings.tool_folders if folder.listed and folder.path.is_dir()):
        from ferrule.sources import git

        if (last := git.last_result(folder, git_state())) and not last.ok:
            report.add(FAULT, "sync", f"{last.message}\nThen run `ferrule tools sync`.")
