"""`tool_dirs`: folders of tool files, and git repositories that hold them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from ferrule.sources.specs import ToolFolder
from ferrule.support.home import home
from ferrule.support.yaml_file import Entry

_GIT_URL = r"[A-Za-z][\w+]+://|[\w.-]+@[\w.-]+:"


def read_folders(listing: Entry) -> list[ToolFolder]:
    entries = listing.split()
    if not listing.line:  # a variable, which may be written like PATH
        entries = [listing.literal(part) for entry in entries for part in _split_like_path(entry.text())]
    return [_folder(entry) for entry in entries if isinstance(entry.value, dict) or entry.text()]


def _split_like_path(text: str) -> Iterator[str]:
    while text and not re.match(_GIT_URL, text):
        first, _, text = text.partition(os.pathsep)
        yield first
    yield text


def _folder(entry: Entry) -> ToolFolder:
    if isinstance(entry.value, dict):
        fields = entry.fields(("url", "path", "ref", "subfolder"))
    else:
        fields = {"url" if re.match(_GIT_URL, entry.text()) else "path": entry}
    texts = {key: text for key, value in fields.items() if (text := value.text())}
    if ("url" in texts) == ("path" in texts):
        raise entry.fault("Give either a url or a path.")
    for key in ("url", "ref"):
        if texts.get(key, "").startswith("-"):
            raise fields[key].fault("git would take this for an option. Remove the leading dash.")
    ref, subfolder = texts.get("ref"), texts.get("subfolder", "")
    parts = PureWindowsPath(subfolder)  # which knows both kinds of slash
    if parts.anchor or ".." in parts.parts:
        raise fields["subfolder"].fault("Give a folder inside the repository, such as tools.")
    if "path" in texts:
        return ToolFolder(path=fields["path"].path(), ref=ref, subfolder=subfolder, listed=True)
    # git also takes `host:path` and a plain path as a remote.
    url = texts["url"] if ":" in texts["url"] else str(fields["url"].path())
    return ToolFolder(path=home() / "repos" / _clone_name(url, ref), url=url, ref=ref, subfolder=subfolder, listed=True)


def _clone_name(url: str, ref: str | None) -> str:
    """Each ref has its own clone, so projects that pin different ones do not take turns at one."""
    from hashlib import sha256

    last = re.split(r"[/\\:@]", re.split("[?#]", url)[0].rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    name = re.sub(r"[^\w-]", "_", last)[:40] or "tools"
    return f"{name}-{sha256(os.fsencode(f'{url} {ref}' if ref else url)).hexdigest()[:12]}"
