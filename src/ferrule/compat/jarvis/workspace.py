"""Jarvis's helpers for text files and for the checkout that a tool works in."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from pathlib import Path

from ferrule.compat.jarvis.config import get_data_dir
from ferrule.support.repositories import git, git_folder, top_of
from ferrule.support.text import SAMPLE_BYTES, decode, encoding_of

CONTENT_CONFIG = {
    "max_image_size": 20 * 2**20,
    "supported_image_formats": ["png", "jpg", "jpeg", "gif", "webp"],
    "image_detail_default": "auto",
}
ContentBlock = ImageURLContent = TextContent = dict
_RAW_OR_VARIABLE = r"(?s)\{%-?\s*raw\s*-?%\}(.*?)\{%-?\s*endraw\s*-?%\}|\{\{\s*(\w+)\s*\}\}"


def get_default_encoding() -> str:
    return "utf-8"


def detect_file_encoding(file_path: str, sample_size: int = SAMPLE_BYTES) -> str | None:
    try:
        with Path(file_path).open("rb") as file:
            return encoding_of(file.read(SAMPLE_BYTES))
    except OSError:
        return None


def read_text_file(
    file_path: str, *, encoding: str | None = None, errors: str = "replace", detect_encoding: bool = True
) -> str:
    encoding = encoding or (detect_file_encoding(file_path) if detect_encoding else None)
    return Path(file_path).read_text(encoding or "utf-8", errors)


def decode_output(data: bytes | str) -> str:
    return data if isinstance(data, str) else decode(data) or data.decode(errors="replace")


def get_file_md5(filepath: str) -> str:
    with Path(filepath).open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def get_file_line_count(filename: str) -> int:
    try:
        text = read_text_file(filename)
    except OSError:
        return 0
    return text.removesuffix("\n").count("\n") + 1 if text else 0


def find_git_root(start_dir: str = ".") -> str:
    if top := top_of(Path(start_dir).resolve()):
        return str(top)
    raise subprocess.CalledProcessError(128, "git rev-parse")  # which is what tools catch


def find_git_root_and_cd(start_dir: str = ".") -> str:
    os.chdir(top := find_git_root(start_dir))
    return top


def get_latest_commit_hash() -> str:
    top = top_of(Path.cwd())
    return ((top and git(git_folder(top), "rev-parse", "--verify", "HEAD")) or "").strip()


def _get_project_methodology_directory() -> str | None:
    if not (top := top_of(Path.cwd())):
        return None
    (folder := top / ".jarvis/methodologies").mkdir(parents=True, exist_ok=True)
    return str(folder)


def render_rule_template(rule_content: str, rule_file_dir: str, file_path: str | None = None) -> str:
    """Of Jinja, rules use variables and `raw`. Anything else stays as it was written."""
    values = {
        "current_dir": Path.cwd().as_posix(),
        "git_root_dir": str(top_of(Path.cwd()) or Path.cwd()),
        "jarvis_data_dir": get_data_dir(),
        "rule_file_dir": rule_file_dir,
        "rule_file_path": str(Path(file_path).absolute()) if file_path else "",
    }
    return re.sub(_RAW_OR_VARIABLE, lambda one: values.get(one[2], one[0]) if one[2] else one[1], rule_content).strip()
