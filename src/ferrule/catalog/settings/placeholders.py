"""The placeholders that editors put into `mcp.json`, such as `${workspaceFolder}` and `${input:token}`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ferrule.support.home import expand_user
from ferrule.support.yaml_file import Entry, VariableError

_WORKSPACE = ("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR")
_PLACEHOLDER = r"\$\$\{|\$\{(?:input:([^{}]+)|(/|pathSeparator)|(workspaceFolder)(?::[^-{}][^{}]*)?)\}"


def editor_variables(workspace: Path, *, is_trusted: bool) -> dict[str, str]:
    """A path into an untrusted workspace could start its code, so only a trusted one has a value."""
    always = {"userHome": str(expand_user("~")), "workspaceFolderBasename": workspace.name}
    return always | dict.fromkeys(_WORKSPACE if is_trusted else (), str(workspace))


def input_defaults(inputs: Entry | None) -> dict[str, str]:
    """What VS Code would suggest for each of its `inputs`."""
    each = (one.value for one in (inputs.items() if inputs else ()) if isinstance(one.value, dict))
    pairs = ((one["id"].value, one["default"].value) for one in each if {"id", "default"} <= one.keys())
    return {name: value for name, value in pairs if isinstance(name, str) and isinstance(value, str)}


def as_variables(entry: Entry, defaults: Mapping[str, str]) -> Entry:
    """The entry with each placeholder written as an ordinary `${VARIABLE}`."""

    def rewrite(found: re.Match[str]) -> str:
        asked, separator, workspace = found.groups()
        if asked:
            # The prefix keeps an input called `path` or `token` from taking an unrelated variable.
            name = "MCP_INPUT_" + re.sub(r"[^A-Z0-9]", "_", asked.upper())
            default = defaults.get(asked, "")
            return f"${{{name}:-{default}}}" if default and "}" not in default else f"${{{name}}}"
        if workspace and entry.source.variables is not None and workspace not in entry.source.variables:
            raise entry.fault("${workspaceFolder} has a value only after `ferrule trust` here.", VariableError)
        return os.sep if separator else "${workspaceFolder}" if workspace else found[0]

    if isinstance(entry.value, dict):
        return replace(entry, value={key: as_variables(one, defaults) for key, one in entry.mapping().items()})
    if isinstance(entry.value, list):
        return replace(entry, value=[as_variables(one, defaults) for one in entry.items()])
    return replace(entry, value=entry.value and re.sub(_PLACEHOLDER, rewrite, entry.value))
