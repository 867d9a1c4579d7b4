"""Which files hold keys, and which later run as code. File tools ask about these, and the sandbox shuts them off."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ferrule.support.home import PROJECT_FOLDER, expand_user, home, is_trusted

SECRET_NAME = re.compile(
    r"\.env(?!\.(?:example|sample|template|dist)$)(?:[.-].*)?|.*\.env|\.envrc|.*\.(?:pem|key|p12|pfx|jks|keystore|kdbx)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|[._]netrc|\.(?:pgpass|npmrc|pypirc|git-credentials)"
    r"|\.(?:ssh|aws|gnupg|kube|azure|docker)|credentials(?:\.json)?|secrets?\.(?:json|ya?ml|toml)"
    r"|\.?mcp\.json|(?:model|tool)_settings\.yaml",
    re.IGNORECASE,
)
"""Matches the whole name of a file, or of a folder that is secret with all that it holds."""

CHATCHAT_FILES = ("tool_settings.yaml", "model_settings.yaml", "prompt_settings.yaml")
CODE_FOLDERS = (PROJECT_FOLDER, ".omicos")
CODE_NAMES = frozenset((*CODE_FOLDERS, ".jarvis", ".envrc", ".mcp.json", "mcp.json"))
"""These run as code in any folder, as does a `.git`."""
CLIENTS_SERVERS = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
CLIENTS_AGENTS, CLIENTS_SKILLS = (".claude/agents",), (".agents/skills", ".claude/skills")
CLIENTS_SET_UPS = (*CLIENTS_SERVERS, *CLIENTS_AGENTS, *CLIENTS_SKILLS)
"""What a project has for other clients, and ferrule loads too. The first to have a name wins."""
CODE_AT_TOP = (
    *(".envrc", *CLIENTS_SET_UPS, *CHATCHAT_FILES, ".husky", ".pre-commit-config.yaml"),
    *("lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml", ".lefthook", ".lefthook-local"),
    *(".vscode/tasks.json", ".vscode/settings.json", ".cursor/hooks.json", ".gemini/settings.json"),
    *(".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".codex/config.toml"),
)
"""What hook managers, editors and other agents run by themselves, at the top of a workspace or a checkout."""
_CODE_IN_HOME = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".zshrc", ".zshenv", ".zprofile"),
    *(".gitconfig", ".config/git", ".config/fish", ".config/autostart", ".config/systemd", "Library/LaunchAgents"),
)
AGENT_FILES = {"agents": "*.[mM][dD]", "skills": "*/[sS][kK][iI][lL][lL].[mM][dD]"}
_OPENAPI = re.compile(rb"""\b(openapi|swagger)["']?\s*:\s*["']?\d""")
_DATABASE = ("sessions.db", "sessions.db-wal", "sessions.db-shm", "sessions.db-journal")
_CONVERSATIONS = ("chat-history", "memory", "attachments", *_DATABASE)
PRIVATE_IN_HOME = ("config.yaml", "config.yml", "mcp.json", "tokens", *_CONVERSATIONS)
_SECRET_IN = {PROJECT_FOLDER: PRIVATE_IN_HOME, ".jarvis": ("config.yaml", "mcp")}
"""Names that are secret in a folder of a certain name, wherever that lies."""
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules"}


class KeyFiles:
    """The one list of key files. Make one for each look at a workspace, and ask it about any number of paths."""

    def __init__(self, workspace: Path, listed: Iterable[Path] = ()) -> None:
        """Of the `listed` paths, which ferrule loads, the settings files count too."""
        self._workspace = str(real(".", workspace.absolute()))
        self.paths = _secret_paths(Path(self._workspace), listed)
        self._named = {folded(str(path)) for path in self.paths}
        self._names = {_folded_name(path.name) for path in self.paths}.union(*_SECRET_IN.values())
        # The folders above the workspace say nothing about one file in it.
        self._folders = {self._workspace: folded(self._workspace).startswith(tuple(self._named))}

    def covers(self, path: str) -> bool:
        """Whether this is a key file or key folder, or lies in one. Links are not followed.

        The path is absolute or relative to the workspace, and has no `.` or `..` in it.
        """
        folder, name = os.path.split(os.path.join(self._workspace, path).rstrip(os.sep))  # noqa: PTH118
        if (is_inside := self._folders.get(folder)) is None:
            is_inside = self._folders[folder] = bool(name) and self.covers(folder or os.sep)
        if is_inside or self.is_key(folder, name):
            return self._folders.get(os.path.join(folder, name), True)  # noqa: PTH118
        return False

    def is_key(self, folder: str, name: str) -> bool:
        """For a walk, which knows that the absolute `folder` is not covered."""
        plain = _folded_name(name).removesuffix("~")  # an editor's backup
        if SECRET_NAME.fullmatch(plain) or (plain != name and SECRET_NAME.fullmatch(name)):
            return not _is_harmless(Path(folder, name))
        if plain not in self._names:
            return False
        parent = _folded_name(os.path.basename(folder))  # noqa: PTH119
        return plain in _SECRET_IN.get(parent, ()) or folded(f"{folder}{os.sep}{name}") in self._named


def _is_harmless(path: Path) -> bool:
    """Installed packages need their `cacert.pem` and `credentials/`, and `.env` may be a virtual environment."""
    if ".git" in path.parts and "refs" in path.parts[path.parts.index(".git") :]:  # a branch such as fix/api.key
        return True
    if path.name == "cacert.pem" or (path.name == "credentials" and os.path.isdir(path)):  # noqa: PTH112
        return is_in_package(path)
    return path.name == ".env" and os.path.lexists(path / "pyvenv.cfg")


def is_in_package(path: Path) -> bool:
    return not _PACKAGE_FOLDERS.isdisjoint(path.parts)


def folded(path: str) -> str:
    """One spelling, ending in a slash, for all that macOS or Windows takes for the same path."""
    return "".join(f"{_folded_name(name)}/" for name in path.replace(os.sep, "/").rstrip("/").split("/"))


def _folded_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).casefold()
    return name.partition(":")[0].rstrip(". ") or name


def real(path: str | os.PathLike[str], workspace: Path) -> Path:
    """Where a path leads, after `~`, `..` and every link. It need not exist."""
    return Path(os.path.realpath(workspace / os.path.expanduser(path)))  # noqa: PTH111


def is_within(path: Path, folder: Path) -> bool:
    """For real paths. Letter case is ignored where the system mostly does."""
    return Path(os.path.normcase(path)).is_relative_to(os.path.normcase(folder))


def holds_home(folder: Path) -> bool:
    """Whether this real path is the user's home folder, or above it."""
    return is_within(real("~", folder), folder)


def code_in_home() -> list[Path]:
    """What runs when the user logs in or opens a terminal. It is often a link into a checkout."""
    return [expand_user(f"~/{name}").absolute() for name in _CODE_IN_HOME]


def listed_code(workspace: Path, code: Iterable[Path], skills: Iterable[Path]) -> list[Path]:
    """The paths that the settings name. Of the workspace's `skills/`, only the `agent_files` are code."""
    folders = (workspace / expand_user(path) for path in skills)
    return [*(workspace / expand_user(path) for path in code), *(one for one in folders if one != workspace / "skills")]


def agent_folders(workspace: Path) -> list[Path]:
    """`agents/` and `skills/`. Many projects have a Python package of that name, which counts only with trust."""
    folders = (workspace / name for name in AGENT_FILES)
    return [folder for folder in folders if not _matches(folder, "*.py") or is_trusted(workspace)]


def agent_files(workspace: Path) -> list[Path]:
    """The agents and skills in the `agent_folders`. All else in those is ordinary."""
    paths = []
    for folder in agent_folders(workspace):
        found = [path for path in _matches(folder, AGENT_FILES[folder.name]) if path.stem.lower() != "readme"]
        paths += [folder] if os.path.islink(folder) else found  # noqa: PTH114 (this one does not raise)
    return paths


def agent_code(workspace: Path) -> list[Path]:
    """The `agent_files`, with the whole folder of each skill, since it brings scripts."""
    return [path.parent if path.parent.parent == workspace / "skills" else path for path in agent_files(workspace)]


def _matches(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _secret_paths(workspace: Path, listed: Iterable[Path]) -> list[Path]:
    """Real paths, existing or not, that hold keys or conversations although `SECRET_NAME` may not say so."""
    roots = (home(), workspace / PROJECT_FOLDER)
    paths = [root / name for root in roots for name in PRIVATE_IN_HOME]
    paths += [path for path in listed if _is_settings(workspace / expand_user(path))]
    return list(dict.fromkeys(real(path, workspace) for path in (*paths, *map(Path, (".env", *CHATCHAT_FILES)))))


def _is_settings(path: Path) -> bool:
    """An OpenAPI document is loaded too, but holds no keys."""
    with suppress(OSError):
        if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
            with path.open("rb") as file:
                return not _OPENAPI.search(file.read(4096))
    return False
