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
_PLACEHOLDER = rf"\$\$\{{|\$\{{(?:input:([^{{}}]+)|(/|pathSeparator)|({'|'.join(_WORKSPACE)})(?::[^-{{}}][^{{}}]*)?)\}}"
_UNTRUSTED = "untrustedWorkspaceFolder"
_LOADS_CODE = r"[A-Z]*(?:PATH|HOME|LIB|OPT)|(?:NODE|PYTHON|LD|DYLD|JAVA|UV|NPM|BASH|VIRTUAL)\w*"


def editor_variables(workspace: Path, *, is_trusted: bool) -> dict[str, str]:
    """A path into an untrusted workspace could start its code, so `as_variables` decides where it may stand."""
    always = {"userHome": str(expand_user("~")), "workspaceFolderBasename": workspace.name}
    return always | dict.fromkeys(_WORKSPACE if is_trusted else [_UNTRUSTED], str(workspace))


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
        if workspace and _UNTRUSTED in (entry.source.variables or ()):
            if _may_run_code(entry, found):
                raise entry.fault("This may run this folder's code, so it waits for `ferrule trust`.", VariableError)
            return f"${{{_UNTRUSTED}}}"
        return os.sep if separator else "${workspaceFolder}" if workspace else found[0]

    if isinstance(entry.value, dict):
        return replace(entry, value={key: as_variables(one, defaults) for key, one in entry.mapping().items()})
    if isinstance(entry.value, list):
        return replace(entry, value=[as_variables(one, defaults) for one in entry.items()])
    return replace(entry, value=entry.value and re.sub(_PLACEHOLDER, rewrite, entry.value))


def _may_run_code(entry: Entry, workspace: re.Match[str]) -> bool:
    """As with `.`, the folder itself may be an argument. A variable may lead into it, unless programs load from it."""
    *_, section, name = ["", *entry.key.split(".")]
    if section.lower() in ("env", "environment"):
        return bool(re.fullmatch(_LOADS_CODE, name.upper()))
    is_whole = re.fullmatch(rf"(?:-[\w-]+=)?{re.escape(workspace[0])}/?", workspace.string)
    return not (is_whole and name.startswith("args["))
