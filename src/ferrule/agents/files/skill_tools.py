"""The tools through which a model loads a skill, and reads its files."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PureWindowsPath

import ferrule.support.places as places
from ferrule.agents.files.skills import Skill, read_skill_file
from ferrule.errors import ConfigError, ToolError
from ferrule.support.text import decode
from ferrule.support.yaml_file import fold
from ferrule.tools import Toolset, tool
from ferrule.tools.toolset import BUILT_IN

MAX_RESOURCE_SIZE = 1024 * 1024
FILES_NAMED = 50


class Skills(Toolset):
    """Load a skill's instructions and files."""

    name, source = "skill", BUILT_IN

    def __init__(self, skills: Iterable[Skill]) -> None:
        super().__init__()
        self.skills = {skill.name: skill for skill in skills}
        lines = (f"- {skill.name}: {skill.description}" for skill in self.skills.values())
        advice = "When a task fits one of these skills, first load it with the skill tool, then follow it:"
        self.instructions = "\n".join([advice, *lines])

    @tool(read_only=True)
    def skill(self, name: str) -> str:
        """Load a skill's instructions.

        Args:
            name: The skill's name, as listed.
        """
        skill = self._named(name)
        try:
            _, body = read_skill_file(skill.path)
        except ConfigError as error:
            raise ToolError(f"{skill.name} cannot be loaded: {error}") from None
        if not (files := _listing(skill)):
            return body
        return f"{body}\n\n[This skill's folder is {skill.folder}. skill_resource reads its files: {files}]"

    @tool(read_only=True)
    def skill_resource(self, name: str, relpath: str, include_runtime_path: bool = False) -> dict[str, object]:
        """Read one of a skill's files.

        Args:
            name: The skill's name.
            relpath: The file's path inside the skill's folder, such as references/rules.md.
            include_runtime_path: Also give the file's real path, to run it as a script.
        """
        skill = self._named(name)
        path = _inside(skill, relpath)
        try:
            with path.open("rb") as file:
                data, truncated = file.read(MAX_RESOURCE_SIZE), bool(file.read(1))
        except OSError as error:
            raise ToolError(f"{relpath} cannot be read: {error.strerror}.") from None
        result: dict[str, object] = {"runtime_path": str(path)} if include_runtime_path else {}
        return result | ({"truncated": True} if truncated else {}) | _content(data, is_whole=not truncated)

    def _named(self, name: str) -> Skill:
        alike = [skill for skill in self.skills.values() if fold(skill.name) == fold(name)]
        if skill := self.skills.get(name) or (alike[0] if len(alike) == 1 else None):
            return skill
        raise ToolError(f"There is no skill {name!r}. Use one of: {', '.join(self.skills)}.")


def _inside(skill: Skill, relpath: str) -> Path:
    written = PureWindowsPath(relpath)  # which knows both kinds of slash
    if written.anchor or "\0" in relpath or any(map(_is_private, written.parts)):
        raise ToolError("Give a path inside the skill's folder, with no `..`. Hidden and key files are refused.")
    path = Path(os.path.realpath(skill.folder.joinpath(*written.parts)))
    if not path.is_relative_to(skill.folder) or any(map(_is_private, path.relative_to(skill.folder).parts)):
        raise ToolError(f"{relpath} is a link to something that is no part of the skill, so it is refused.")
    if not os.path.isfile(path):  # noqa: PTH113 - never raises
        raise ToolError(f"{skill.name} has no file {relpath}. Its files: {_listing(skill) or 'none'}.")
    return path


def _is_private(name: str) -> bool:
    return name.startswith(".") or bool(places.SECRET_NAME.fullmatch(name))


def _content(data: bytes, *, is_whole: bool) -> dict[str, object]:
    if (text := decode(data)) is None:
        return {"content_b64": base64.b64encode(data).decode()}
    return {"content": text if is_whole else text.removesuffix("\ufffd")}  # the cut may be within a character


def _listing(skill: Skill) -> str:
    names = list(islice((name for name in _files(skill.folder) if name != skill.path.name), FILES_NAMED + 1))
    return ", ".join(names[:FILES_NAMED]) + " and more" * (len(names) > FILES_NAMED)


def _files(root: Path) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(one for one in subfolders if not _is_private(one) and one != "__pycache__")
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names) if not _is_private(name))
