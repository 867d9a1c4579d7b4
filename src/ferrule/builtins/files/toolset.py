"""The six tools as a model sees them, and the check that each call passes before it touches a path."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.builtins import Surroundings, versions
from ferrule.builtins.files import changes, disk, patterns, reading
from ferrule.builtins.files.approvals import Approvals
from ferrule.builtins.files.browsing import Browser
from ferrule.builtins.files.guard import Guard
from ferrule.builtins.options import refuse_settings
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.sandbox import background
from ferrule.support import tables
from ferrule.support.atomic import replace_file
from ferrule.support.diffs import diff
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.concern import Concern, Preview

if TYPE_CHECKING:
    from ferrule.undo.recording import Recorder

_SPELLINGS = {
    "path": "file_path filepath filePath file filename file_name directory dir dir_path folder",
    "offset": "start_line start",
    "limit": "max_lines max_results head_limit",
    "content": "contents text file_text",
    "old_text": "old_string old_str oldText oldString old",
    "new_text": "new_string new_str newText newString new",
    "replace_all": "replaceAll all",
    "pattern": "query regex glob",
    "glob": "include file_pattern",
    "ignore_case": "case_insensitive ignoreCase -i",
}
_changing = threading.Lock()
"""`exclusive` orders the calls of one step. This keeps runs side by side from losing each other's edits."""


class FileManager(Toolset):
    """Read, write, edit, list, find and search files."""

    name = "file_manager"

    def __init__(self, surroundings: Surroundings) -> None:
        refuse_settings(self.name, surroundings.settings)
        self._surroundings = surroundings
        self._approvals = Approvals(surroundings)
        self._previewed: dict[tuple[Path, str], str] = {}
        """The version that a question's diff was made from, by path and call."""
        tools = [
            self._tool(self.read_file, "read"),
            self._tool(self.write_file, "write", self._preview_write),
            self._tool(self.edit_file, "edit", self._preview_edit),
            self._tool(self.list_files, "list"),
            self._tool(self.find_files, "glob"),
            self._tool(self.search_files, "grep"),
        ]
        for tool in tools:
            tool.is_always_listed = True
        super().__init__(tools=tools)

    def read_file(self, context: Context, path: str, offset: int = 1, limit: int = 0, column: int = 1) -> str | File:
        """Read a text file or look at an image. A long file comes in pages.

        Args:
            path: The file, relative to the workspace or absolute.
            offset: The first line to read, from 1.
            limit: How many lines. 0 is a full page.
            column: Where to go on in a line that was longer than a page.
        """
        with self._reach(context, path) as (guard, target):
            version = versions.version_of(target)
            if not os.path.lexists(target):
                versions.note(context.session, target, version)
            page = reading.read(target, guard.shown(target), _position(offset), limit, _position(column))
            is_full_page = max(offset, column) <= 1 and not (limit and reading.goes_on(page))
            if is_full_page or not versions.is_unseen(context.session, target, version):
                versions.note(context.session, target, version, is_shown=True)
            return page

    def write_file(self, context: Context, path: str, content: str) -> str:
        """Create a text file, with its folders, or replace all of one. To change a part, use edit_file.

        Args:
            path: The file, relative to the workspace or absolute.
            content: Its whole text.
        """
        with _changing, self._reach(context, path, writing=True) as (guard, target):
            if path.endswith(("/", os.sep)):
                raise ToolError("That path names a folder. Give a file in it: folders are made as needed.")
            version = versions.version_of(target)
            was_previewed = self._previewed.pop((target, context.call_id), version) == version
            if not was_previewed or versions.is_unseen(context.session, target, version):
                raise _changed_since(guard.shown(target))
            existed, before = os.path.lexists(target), disk.Document()
            try:
                before = disk.load(target) if existed else before
            except disk.NotText as error:
                if tables.is_workbook(target.name):  # read_file shows it as text, which it is not
                    raise ToolError(f"{error} Change a workbook with a program, or write a CSV file.") from None
                if "\ufffd" in content:  # read with losses, and about to be written back
                    raise ToolError(f"Writing \ufffd would lose the characters that it stands for. {error}") from None
            data = before._replace(text=changes.rewritten(before.text, content)).encode()
            self._write(context, target, data)
            versions.note(context.session, target, versions.version_of(target))
            return f"{'Replaced' if existed else 'Created'} {guard.shown(target)} ({len(data):,} bytes)."

    def edit_file(self, context: Context, path: str, old_text: str, new_text: str, replace_all: bool = False) -> str:
        """Replace an exact piece of text in a file.

        Args:
            path: The file, relative to the workspace or absolute.
            old_text: The text as it stands there, with enough around it to occur only once.
            new_text: What to put in its place.
            replace_all: Replace every occurrence.
        """
        with _changing, self._reach(context, path, writing=True) as (guard, target):
            is_unseen = versions.is_unseen(context.session, target, versions.version_of(target))
            before = disk.load(target)
            text, count = changes.edited(before.text, old_text, new_text, replace_all)
            if is_unseen and count > 1:  # one exact match loses nothing, but the others may be new
                raise _changed_since(guard.shown(target))
            self._write(context, target, before._replace(text=text).encode())
            done = f"Edited {guard.shown(target)} in {count:,} place{'s' * (count > 1)}."
            if is_unseen:
                return f"{done} It has other changes that you have not read."
            versions.note(context.session, target, versions.version_of(target))
            return done

    def list_files(self, context: Context, path: str = ".", offset: int = 1, limit: int = 200) -> str:
        """List what one folder holds.

        Args:
            path: The folder.
            offset: The first entry to show, from 1.
            limit: How many entries.
        """
        with self._reach(context, path) as (guard, target):
            if target.is_file():
                raise ToolError(f"{guard.shown(target)} is a file, not a folder. Use read_file.")
            browser = Browser(guard, target)
            return browser.page(browser.listing(), _position(offset), limit, "The folder is empty.")

    def find_files(self, context: Context, pattern: str, path: str = ".", offset: int = 1, limit: int = 200) -> str:
        """Find files by name, in a folder and all below it.

        Args:
            pattern: A glob, such as *.py or src/**/*.{js,ts}.
            path: The folder.
            offset: The first result to show, from 1.
            limit: How many results.
        """
        with self._reach(context, path) as (guard, target):
            browser = Browser(guard, target)
            return browser.page(browser.names(patterns.glob(pattern)), _position(offset), limit, "No file matches.")

    def search_files(
        self,
        context: Context,
        pattern: str,
        path: str = ".",
        glob: str = "*",
        ignore_case: bool = False,
        literal: bool = False,
        offset: int = 1,
        limit: int = 100,
    ) -> str:
        """Find text in files. Each result is file:line: text.

        Args:
            pattern: A regular expression, matched within a line.
            path: A folder or one file.
            glob: Which files to search, such as *.py.
            ignore_case: Let capital and small letters match.
            literal: Take the pattern as plain text.
            offset: The first result to show, from 1.
            limit: How many results.
        """
        with self._reach(context, path) as (guard, target):
            browser = Browser(guard, target)
            expression = patterns.expression(pattern, literal=literal, ignore_case=ignore_case)
            found = browser.matches(expression, patterns.glob(glob or "*"))
            return browser.page(found, _position(offset), limit, "No line matches.")

    def _tool(self, function: Callable[..., Any], verb: str, preview: Preview | None = None) -> Tool:
        writing = preview is not None
        made = Tool(
            function=function,
            aliases=[f"{self.name}__{verb}"],
            read_only=not writing,
            exclusive=writing,
            review=partial(self._review, writing=writing),
            preview=preview,
        )
        own = made.parameters["properties"]
        made.parameter_aliases = {
            other: name for name in own for other in _SPELLINGS.get(name, "").split() if other not in own
        }
        return made

    def _review(self, arguments: Mapping[str, Any], context: Context, *, writing: bool) -> Concern | None:
        given = arguments.get("path", ".")
        if (concern := self._approvals.review(context, given, writing=writing)) or not writing:
            return concern
        return self._recorder.write_concern(context, Guard(self._surroundings, context.workspace).resolve(given))

    @cached_property
    def _recorder(self) -> Recorder:
        from ferrule.undo.recording import Recorder

        return Recorder(self._surroundings.code_paths)

    def _write(self, context: Context, target: Path, data: bytes) -> None:
        with self._recorder.around_write(context, target, data):
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(target, data)

    @contextmanager
    def _reach(self, context: Context, given: str, *, writing: bool = False) -> Iterator[tuple[Guard, Path]]:
        with background.paused(context.workspace, writing=writing):
            guard, target = self._approvals.permit(context, given, writing=writing)
            try:
                yield guard, target
            except FileNotFoundError:
                raise ToolError(
                    f"{guard.shown(target)} does not exist. Use list_files or find_files to look."
                ) from None
            except OSError as error:
                raise ToolError(
                    f"Cannot {'write' if writing else 'read'} {guard.shown(target)}: {error.strerror}."
                ) from None

    def _preview_write(self, arguments: Mapping[str, Any], context: Context) -> str:
        target = Guard(self._surroundings, context.workspace).resolve(arguments["path"])
        if os.path.lexists(target):
            self._previewed[target, context.call_id] = versions.version_of(target)
        name, before = self._shown_text(arguments["path"], context)
        shown = diff(name, before or "", changes.rewritten(before or "", arguments["content"]))
        return shown if before is not None else f"All of {name} is replaced. Its content is not shown.\n{shown}"

    def _preview_edit(self, arguments: Mapping[str, Any], context: Context) -> str:
        name, before = self._shown_text(arguments["path"], context)
        old, new, everywhere = arguments["old_text"], arguments["new_text"], arguments.get("replace_all", False)
        with suppress(ToolError):  # it may still fit after an earlier call of this step
            return diff(name, before or "", changes.edited(before or "", old, new, everywhere)[0])
        where = "wherever it occurs" if everywhere else "without its surroundings"
        return f"The text to replace, {where}:\n" + diff(name, f"{old}\n", f"{new}\n")

    def _shown_text(self, given: str, context: Context) -> tuple[str, str | None]:
        """None where the content cannot be shown, or must not: a question may end up in a log."""
        guard = Guard(self._surroundings, context.workspace)
        name = guard.shown(target := guard.resolve(given))
        if not os.path.lexists(target):
            return name, ""
        if not (guard.is_secret(target) or guard.is_secret(guard.workspace / given)):
            with suppress(OSError, ToolError):
                return name, disk.load(target).text
        return name, None


def _changed_since(name: str) -> ToolError:
    return ToolError(
        f"Nothing was written: {name} has changed since you last saw it, and that change would be lost. "
        "Read all of it with read_file, and then make your change to what is there now."
    )


def _position(given: int) -> int:
    """Models that count from 0 mean the start too."""
    if not 0 <= given < sys.maxsize:
        raise ToolError(f"offset and column count from 1, so {given} cannot be used.")
    return max(given, 1)
