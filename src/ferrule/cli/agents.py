"""`ferrule agents`."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import replace
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.building import Builder
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.shelf import SHIPPED, place_of
from ferrule.agents.files.skill_tools import Skills
from ferrule.agents.spec import RunSpec
from ferrule.cli.setup import set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.runtime.team import Team
from ferrule.runtime.toolbox import Offer
from ferrule.tools.toolset import BUILT_IN, Unavailable


def agents(options: Namespace, terminal: Terminal) -> int:
    spec = spec_of(options)
    builder = set_up(spec, terminal, is_listing=True)
    shown: object
    if options.name:
        shown = detail = _detail(builder, spec, builder.shelf.agent(options.name))
        lines = _detail_lines(detail)
    else:
        shown = rows = [_row(one) for one in builder.shelf.agents.values()]
        lines = [line for row in rows for line in _row_lines(row)]
    terminal.answer(json.dumps(shown, ensure_ascii=False, indent=2) if options.json else "\n".join(lines))
    return 0


def _row(one: AgentFile | Unavailable) -> dict[str, Any]:
    source = BUILT_IN if place_of(one).is_relative_to(SHIPPED) else str(place_of(one))
    row = {"name": one.name, "source": source, "available": True, "reason": None}
    if isinstance(one, Unavailable):
        return row | {"available": False, "reason": one.reason, "title": "", "description": "", "warnings": []}
    return row | {"title": one.title, "description": one.description, "warnings": list(one.warnings), **one.listing}


def _row_lines(row: dict[str, Any]) -> list[str]:
    about = row["reason"] or ": ".join(filter(None, [row["title"], row["description"]]))
    heading = f"{row['name']}  [{row['source'] if row['available'] else 'unavailable'}]"
    return [heading, *(f"    {line}" for line in (*about.splitlines(), *row["warnings"]))]


def _detail(builder: Builder, spec: RunSpec, file: AgentFile) -> dict[str, Any]:
    agent = builder.agent(spec, replace(file, model=None))

    async def listed() -> Offer:
        async with agent:
            return await agent.as_config().toolbox.without_logging().offer()  # its problems are part of the answer

    offer = threads.wait_for(listed())
    owners = {offer.owners[tool.name] for tool in offer.shown}
    missing = ((one.name, one.reason) for one, _ in offer.unavailable)
    return _row(file) | {
        "model": file.model,
        "mode": agent.as_config().rules.mode_in_force,
        "tools": [
            tool.spec() | {"toolset": offer.owners[tool.name].name, "signature": tool.signature()}
            for tool in offer.shown
        ],
        "skills": [name for one in owners if isinstance(one, Skills) for name in one.skills],
        "team": [name for one in owners if isinstance(one, Team) for name in one.members],
        "withheld": len(offer.names.exact) - len(offer.shown),
        "unavailable": [{"name": name, "reason": reason} for name, reason in dict.fromkeys(missing)],
    }


def _detail_lines(detail: dict[str, Any]) -> list[str]:
    lines = _row_lines(detail | {"warnings": []})
    facts = {"Model": detail["model"], "Mode": detail["mode"]}
    facts |= {"Skills": ", ".join(detail["skills"]), "Team": ", ".join(detail["team"])}
    lines += [f"{label}: {value}" for label, value in facts.items() if value]
    lines.append("Tools:" if detail["tools"] else "Tools: none. Name some under toolsets or tools.")
    lines += [f"    {tool['signature']}  [{tool['toolset']}]" for tool in detail["tools"]]
    if detail["withheld"]:
        lines.append(f"Withheld by the mode or a deny rule: {detail['withheld']}")
    if detail["unavailable"]:
        lines += ["Unavailable:", *(f"    {one['name']}: {one['reason']}" for one in detail["unavailable"])]
    return lines
