"""Programs such as npx and uvx, which download a server before they start it."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path, PurePath

_LAUNCHERS = ("npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "uv", "uvx", "pipx", "docker", "podman")
_NETWORK = re.compile(
    r"(?i)(https?|all|no)_proxy|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|node_extra_ca_certs"
    r"|npm_config_(registry|cafile|cache)|pip_(index_url|cert)"
    r"|uv_(default_index|index|index_url|native_tls|system_certs|offline|cache_dir)"
)


def installs(command: str) -> bool:
    return PurePath(command).stem.lower() in _LAUNCHERS


def network_variables(command: str) -> dict[str, str]:
    """What a launcher needs to reach its registry from behind a proxy or through a mirror."""
    return {name: value for name, value in os.environ.items() if _NETWORK.fullmatch(name)} if installs(command) else {}


def program(command: str, path: str | None) -> str:
    """uv comes with ferrule, whose own folder of programs need not be on `path`."""
    if command not in ("uv", "uvx") or shutil.which(command, path=path):
        return command
    from uv import find_uv_bin

    return str(Path(find_uv_bin()).with_stem(command))
