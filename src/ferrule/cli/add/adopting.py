"""Another client's agents and skills are read by its rules because of where they lie. A copy has to say so itself."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from ferrule.agents.files.claude import is_claudes
from ferrule.agents.files.skills import read_skill, read_skill_file
from ferrule.cli.add.addition import Addition
from ferrule.cli.add.files import skill_file
from ferrule.support.yaml_file import read_text


def adopted(one: Addition, client: str | None, scratch: Path) -> Addition:
    """With its path leading to a changed copy, if it needs one."""
    if not one.path:
        return one
    copy = Path(tempfile.mkdtemp(dir=scratch), one.path.name)
    if one.kind == "agent" and (client or is_claudes(one.path, "agents")):
        copy.write_text(_with_key(one.path, "written_for", client or "claude"), encoding="utf-8")
    elif one.kind == "skill" and (file := skill_file(one.path)) and _lacks_description(file):
        shutil.copytree(one.path, copy, ignore_dangling_symlinks=True)
        description = json.dumps(read_skill(file).description, ensure_ascii=False)
        (copy / file.name).write_text(_with_key(file, "description", description), encoding="utf-8")
    else:
        return one
    return replace(one, path=copy, original=one.path)


def _lacks_description(skill: Path) -> bool:
    return is_claudes(skill, "skills") and "description" not in read_skill_file(skill)[0].mapping()


def _with_key(path: Path, key: str, value: str) -> str:
    """As the last line of the front matter, so that messages give the original's line numbers."""
    text = read_text(path) or ""
    if header := re.match(r"(?ms)\s*---.*?\n(?=(?:-{3,}|\.\.\.)\s*$)", text):
        return text if f"\n{key}:" in header[0] else f"{header[0]}{key}: {value}\n{text[header.end() :]}"
    return f"---\n{key}: {value}\n---\n{text}" if key == "description" else text
