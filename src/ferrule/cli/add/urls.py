"""Say what a URL leads to: an MCP server, an OpenAPI document, a git repository or a single file."""

from __future__ import annotations

import asyncio
import os
import re
import time
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import ferrule.support.threads as threads
from ferrule.catalog.tools import looks_like_document
from ferrule.cli.add import files
from ferrule.cli.add.addition import Addition
from ferrule.errors import ConfigError
from ferrule.sources import default_names, git
from ferrule.sources.default_names import as_name
from ferrule.sources.git.command import Git, GitError
from ferrule.sources.specs import ToolFolder

CLONE_SECONDS = 300
FETCH_SECONDS = 30
MAX_FILE_BYTES = 2**20
_FORGE = r"https?://(?:www\.)?(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|gitee\.com)/[^/]+/[^/?#]+"
_PAGE = re.compile(rf"({_FORGE}|https?://[^?#]+?(?=/-/))(?:/-)?(?:/(?:tree|blob|src(?:/branch)?)/([^?#]+))?/?([?#].*)?")


def is_url(text: str) -> bool:
    return bool(re.fullmatch(r"([A-Za-z][\w+]+://|[\w.-]+@[\w.-]+:)[^\n]+", text))


def at_url(url: str, scratch: Path) -> list[Addition]:
    try:
        path = urlsplit(url).path.rstrip("/")
    except ValueError:
        raise ConfigError("That is not a valid URL. Give one such as https://example.com/mcp.") from None
    if page := _PAGE.fullmatch(url):
        return in_repository(page[1], scratch, unquote(page[2] or "").strip("/"))
    if path.endswith(".git") or not url.lower().startswith(("http://", "https://")):
        return in_repository(url.removeprefix("git+"), scratch)
    if path.lower().endswith((".py", ".md")):
        return files.in_file(_download(url, scratch))
    if not (looks_like_document(url) or re.search("mcp|sse", url) or urlsplit(url).query) and path and _refs(url):
        return in_repository(url, scratch)
    name = default_names.of_url(url)
    server, api = Addition("server", name, {"url": url}), Addition("api", name, {"document": url})
    return [replace(api, otherwise=server) if looks_like_document(url) else replace(server, otherwise=api)]


def in_repository(url: str, scratch: Path, page: str = "") -> list[Addition]:
    """`page` is a ref and a path, as a forge's link has them. Either may hold slashes."""
    refs = [ref for ref in (_refs(url) if "/" in page else []) if f"{page}/".startswith(f"{ref}/")]
    ref = max(refs, key=len, default=page.partition("/")[0])
    name = as_name(re.split(r"[/\\:]", url.partition("?")[0].rstrip("/"))[-1].removesuffix(".git"))
    clone = (scratch / "clone" / name).resolve()
    cloned = git.sync(ToolFolder(path=clone, url=url, ref=ref or None), scratch / "sync", timeout=CLONE_SECONDS)
    if not cloned.ok:
        raise ConfigError(cloned.message.replace(", then run `ferrule tools sync`", ""))
    inner = page.removeprefix(ref).strip("/")
    if not ((place := clone / inner).exists() and place.resolve().is_relative_to(clone)):
        raise ConfigError(f"The repository {name} has no {inner}. Check the link.")
    found = files.in_file(place) if place.is_file() else files.in_folder(place, place.name)
    if any(one.kind == "api" for one in found):
        raise ConfigError("This link is to a page that shows the document. Give the link of its Raw button.")

    for copied in (one.path for one in found if one.path and one.kind != "folder"):
        _check_links(copied, clone)

    def listed(folder: Addition) -> Addition:
        entry = {"url": url, "ref": ref, "subfolder": "/".join(Path(folder.entry["path"]).relative_to(clone).parts)}
        return replace(folder, name=name, entry={key: value for key, value in entry.items() if value})

    return [listed(one) if one.kind == "folder" else one for one in found]


def _check_links(copied: Path, clone: Path) -> None:
    """A copy follows links, and one in a stranger's repository could lead to any of the user's files, or loop."""
    for path in (copied, *copied.rglob("*")):
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(clone) or (path != copied and path.is_symlink() and target.is_dir()):
            remedy = "Clone it yourself, look at that link, and add the folder."
            raise ConfigError(f"The repository's {path.relative_to(clone)} is a link that is not followed. {remedy}")


def _refs(url: str) -> list[str]:
    try:
        listing = Git(Path.cwd(), time.monotonic() + FETCH_SECONDS).run("ls-remote", "--", url)
    except GitError:
        return []
    return re.findall(r"refs/(?:heads|tags)/(\S+)", listing)


def _download(url: str, scratch: Path) -> Path:
    from ferrule.sources.openapi.api import http_url
    from ferrule.sources.openapi.http import Request, label, send

    address = http_url(url, "That is not a valid URL. Check it.")
    try:
        reply = threads.wait_for(asyncio.wait_for(send(Request("GET", address), [], MAX_FILE_BYTES), FETCH_SECONDS))
    except TimeoutError:
        raise ConfigError(f"{label(address)} did not arrive in {FETCH_SECONDS} s. Check the URL.") from None
    if reply.status != 200:
        raise ConfigError(f"{label(address)} answered {reply.status_line}. Check the URL.")
    if re.match(rb"(?i)\s*<(!doctype|html)", reply.content.data):
        raise ConfigError(f"{label(address)} is a web page. Give the link to the raw file.")
    remote = PurePosixPath(address.path)
    path = scratch / "download" / as_name(remote.parent.name or default_names.of_url(url)) / as_name(remote.name)
    path.parent.mkdir(parents=True)
    path.write_bytes(reply.content.data)
    return path
