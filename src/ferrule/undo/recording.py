"""What the shipped tools call around a change. Everything here blocks."""

from __future__ import annotations

import logging
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import StoreError, ToolError
from ferrule.support import places
from ferrule.support.redaction import redact
from ferrule.tools import Concern, Context
from ferrule.undo.reading import MAX_FILE_BYTES, Reader, status_of
from ferrule.undo.snapshot import TooLarge, uncovered
from ferrule.undo.store import MAX_TURNS, Store, opened
from ferrule.undo.versions import Change, Version
from ferrule.undo.watches import Watch, catch_up, disown, note_foreign_commits, record, settle

log = logging.getLogger("ferrule")

_TITLE_CHARS, _SECONDS_BETWEEN_TRIES = 80, 60


class Cover(NamedTuple):
    without_copy: list[Path]
    """What the command must not change."""
    leave: Callable[[], None]
    """To be called when the command's call ends, if the command goes on in the background."""


class Recorder:
    """One for each toolset. A change that cannot be recorded goes ahead only if it was approved."""

    def __init__(self, code_paths: Sequence[Path]) -> None:
        self._code_paths = code_paths
        self._working: set[Path] = set()
        """The workspaces whose store has worked."""
        self._problems: dict[Path, tuple[StoreError, float]] = {}
        """The last failure in each workspace, with its time."""

    def write_concern(self, context: Context, target: Path) -> Concern | None:
        status = status_of(os.fsencode(target))
        if status and stat.S_ISREG(status.st_mode) and status.st_size > MAX_FILE_BYTES:
            return Concern(f"the file is over {MAX_FILE_BYTES // 10**6} MB, so undo could not bring it back")
        reason = self._concern(_workspace(context), lambda store: None)
        return Concern(reason) if reason else None

    def command_concern(self, context: Context, roots: Iterable[Path]) -> str | None:
        """Why a command must ask. The first snapshot is taken here, so that one that fails leads to a question."""
        return self._concern(_workspace(context), lambda store: _snapshot(store, roots))

    @contextmanager
    def around_write(self, context: Context, target: Path, data: bytes) -> Iterator[None]:
        """The change is stored before it is made, so that a kill cannot come between the two."""
        workspace, planned, turn = _workspace(context), [], 0
        if places.is_within(target, workspace):
            with (
                self._or_approved(context),
                self._noting_failure(workspace),
                opened(workspace, self._code_paths) as store,
            ):
                settle(store)
                turn, planned = _turn(store, context), _planned(store, target, data)
                if (
                    (before := planned[-1].before)
                    and before.left_out in ("large", "unreadable")
                    and not context.approved
                ):
                    raise ToolError("Nothing was changed: the file cannot be read, or is too large for undo.")
                record(store, turn, planned)
        try:
            yield
        finally:
            if planned:
                with _or_warning(), opened(workspace, self._code_paths) as store:
                    read = Reader(store).version_at
                    record(store, turn, [Change(one.path, one.after, read(one.path)) for one in planned])
                    disown(store)

    @contextmanager
    def around_command(self, context: Context, roots: Iterable[Path]) -> Iterator[Cover]:
        """`roots` are further folders that the command may change."""
        workspace, watch, protected = _workspace(context), None, []
        with self._or_approved(context):
            if isinstance(problem := self._recent_problem(workspace), TooLarge):
                raise problem  # finding that out again would cost each command seconds
            with self._noting_failure(workspace), opened(workspace, self._code_paths) as store:
                without_copy, turn = _snapshot(store, roots), _turn(store, context)
                protected = [path for path in without_copy if not _is_own_work(store.change(turn, path))]
                note_foreign_commits(store, turn)
                store.commit()
                watch = Watch(store, turn)

        def take_in_changes() -> None:
            with _or_warning(), opened(workspace, self._code_paths) as store:
                catch_up(store, own=watch)

        def leave() -> None:
            if watch:
                take_in_changes()
                watch.leave()

        try:
            yield Cover([Path(os.fsdecode(path)) for path in protected], leave)
        finally:
            if watch:
                watch.end()
                take_in_changes()

    def _concern(self, workspace: Path, attempt: Callable[[Store], object]) -> str | None:
        if not (workspace in self._working or self._recent_problem(workspace)):
            with suppress(StoreError), self._noting_failure(workspace), opened(workspace, self._code_paths) as store:
                attempt(store)
        problem = self._recent_problem(workspace)
        return f"undo could not take it back. {str(problem).removesuffix('.')}" if problem else None

    def _recent_problem(self, workspace: Path) -> StoreError | None:
        problem, when = self._problems.get(workspace, (None, 0.0))
        return problem if time.monotonic() - when < _SECONDS_BETWEEN_TRIES else None

    @contextmanager
    def _noting_failure(self, workspace: Path) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._working.discard(workspace)
            self._problems[workspace] = error, time.monotonic()
            raise
        self._working.add(workspace)
        self._problems.pop(workspace, None)

    @contextmanager
    def _or_approved(self, context: Context) -> Iterator[None]:
        """If the recording fails, only a call that was approved goes on."""
        has_failed_before = _workspace(context) in self._problems
        try:
            yield
        except StoreError as error:
            if not context.approved:
                raise ToolError(f"Nothing was changed, as it could not be undone. {error} Call again to ask.") from None
            if not has_failed_before:
                log.warning("`ferrule undo` cannot take this change back. %s", error)


@contextmanager
def _or_warning() -> Iterator[None]:
    """The change has been made. What stood there before is stored, and a later snapshot notes the rest."""
    try:
        yield
    except StoreError as error:
        log.warning("%s", error)


def _workspace(context: Context) -> Path:
    return places.real(".", context.workspace.absolute())


def _snapshot(store: Store, roots: Iterable[Path]) -> list[bytes]:
    if places.holds_home(store.workspace):
        raise TooLarge("Undo does not cover commands in the home folder.")
    catch_up(store, map(os.fsencode, (store.workspace, *roots)), has_limits=True)
    return uncovered(store)


def _is_own_work(change: Change | None) -> bool:
    """Whether the turn made this file or made it grow, so that undo needs no copy of it as it is now."""
    return bool(change and not change.is_doubtful and not (change.before and change.before.left_out))


def _planned(store: Store, target: Path, data: bytes) -> list[Change]:
    """The modes of what is new are put right afterwards."""
    reader, path = Reader(store), os.fsencode(target)
    before = reader.version_at(path)
    mode, is_key = before.mode if before else stat.S_IFREG | 0o644, reader.is_key(path)
    after = Version(mode, "", "key") if is_key or (before and before.left_out) else Version(mode, store.keep(data))
    new_folders = [
        Change(os.fsencode(one), None, Version(stat.S_IFDIR | 0o755)) for one in target.parents if not one.exists()
    ]
    return [*new_folders, Change(path, before, after)]


def _turn(store: Store, context: Context) -> int:
    """A turn is all that follows one prompt, the work of team members included. A lone call is a turn of its own."""
    session = context.lead_session
    if not session or (place := session.log.prompt_place()) < 0:
        return store.turn_for(os.urandom(8).hex(), "", "a single call")
    label, state = turn_label(session.id, place), session.log.run_state
    state.changed_turns = dict([*(state.changed_turns or {}).items(), (label, 0)][-MAX_TURNS:])
    if not session.log.journal:  # its words are not to be stored
        return store.turn_for(label, "", "not recorded")
    title = " ".join(redact(session.log.messages[place].text[: 50 * _TITLE_CHARS]).split())[:_TITLE_CHARS]
    return store.turn_for(label, session.name, title.encode(errors="replace").decode())


def turn_label(session_id: str, prompt_place: int) -> str:
    return f"{session_id}:{prompt_place}"
