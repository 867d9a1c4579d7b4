"""`ferrule tools search`."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict

from ferrule.cli.setup import set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.cli.tools import Row, origin, survey
from ferrule.errors import ConfigError
from ferrule.tools.index import ToolIndex


def search(options: Namespace, terminal: Terminal) -> int:
    if options.limit_to < 1:
        raise ConfigError(f"-n cannot be {options.limit_to}. Give the most tools to show, such as 5.")
    offer = survey(set_up(spec_of(options), terminal), options.tools)
    # Under the names by which they are called, which differ where two tools clash.
    tools = [tool if tool.name == name else tool.renamed(name) for name, tool in offer.names.exact.items()]
    rows = []
    for tool in ToolIndex(tools).search(" ".join(options.words), options.limit_to):
        owner = offer.owners[tool.name]
        rows.append(
            Row(tool.name, owner.name, owner.source, True, None, tool.title, tool.description, tool.signature())
        )
    if options.json:
        terminal.answer(json.dumps([asdict(row) for row in rows], ensure_ascii=False, indent=2))
    else:
        for row in rows:
            detail = ": ".join(filter(None, [row.title, row.description.partition("\n")[0]]))
            terminal.answer(
                "\n    ".join([f"{row.signature}  [{origin(offer.owners[row.name])}]", *detail.splitlines()])
            )
    if not rows:
        terminal.note("No tool matches. `ferrule tools` lists them all, also those that are unavailable.")
    return 0
