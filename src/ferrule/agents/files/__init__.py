"""Agents and skills that are written in Markdown."""

from __future__ import annotations

import os
from typing import Any

from ferrule.agents.agent import Agent
from ferrule.limits import Limits
from ferrule.support.home import expand_user


def load_agent(name_or_path: str | os.PathLike[str], **options: Any) -> Agent:
    """The agent of that id, or in that Markdown file, under the user's settings.

    `options` are `Agent`'s keywords. `tools`, `team`, `instructions` and the rules add to the file's, the tighter
    `mode` holds, and the others replace the file's. `team` also takes names.
    """
    from ferrule.agents.files.building import Builder
    from ferrule.agents.files.shelf import Shelf, with_shipped
    from ferrule.catalog.library import Library
    from ferrule.catalog.settings import load_settings

    workspace = options.get("workspace")
    settings = with_shipped(load_settings(expand_user(workspace) if workspace else None))
    shelf, limits = Shelf(settings), options.get("limits") or Limits(**settings.limits)  # type: ignore[arg-type]
    file = shelf.agent(name_or_path)
    return Builder(settings, shelf, Library(settings, limits), limits).lead(file, options)
