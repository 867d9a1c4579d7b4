"""A batch's output, which also tells what is done, and the folder beside it that holds the rest."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ferrule.cli.batch.record import Asked, Record, append_durably, digest
from ferrule.cli.batch.spreadsheet import Spreadsheet, is_csv
from ferrule.errors import ConfigError, StoreError
from ferrule.sessions.locks import try_lock
from ferrule.support.atomic import replace_file
from ferrule.support.tables import is_workbook

FORMAT = 1
_LINE_START = b'{"id": '
_FIELDS = ({"id", "text"}, {"id", "error"}, {"id", "error", "partial"})


class Results:
    """Lines are only added while a batch runs. If an id has several, the last counts, and `tidy` drops the others.

    The lines for a CSV output wait in the folder until `tidy`, so a crash cannot leave half a row. Meanwhile the
    output is written again whenever it has grown by a tenth.
    """

    def __init__(self, path: Path, ids: Collection[str], separator: str) -> None:
        self.path, self.folder = path, path.with_name(f"{path.name}.state")
        self.replaced = path.with_name(f"{path.name}.replaced")
        """Gets each answer whose place a newer result takes."""
        self.answered: dict[str, bool] = {}
        """For each id that has a line, whether that is an answer."""
        self.digests: dict[str, str] = {}
        """Of each id's answer or error."""
        self.shown_prompts: dict[str, str] = {}
        """The digests of those in a CSV output."""
        self.record = Record(path)
        self.batch = ""
        """Tells this batch's sessions and jobs from any other's."""
        self.has_unfinished_runs = True
        """Whether the folder is still needed."""
        self._ids, self._separator, self._is_csv = ids, separator, is_csv(path)
        self._lines = self.folder / "results.jsonl" if self._is_csv else path
        self._turn, self.failure = threading.Lock(), ""
        self._unsaved = 0

    def add(self, id: str | int, field: str, value: str, prompt: str = "", options: str = "", cut: str = "") -> None:
        """Blocks until the line is on the disk. `cut` is what there is of an answer that was cut off."""
        result = {"id": id, field: value} | ({"partial": cut} if cut else {})
        with self._turn:
            try:
                if not self.failure:  # or it would follow half a line
                    self.record.add(str(id), digest(value), Asked(digest(prompt), options))
                    _append(self._lines, result | {"prompt": prompt} if self._is_csv else result)
            except OSError as error:
                self.failure = f"Cannot write {self.path}: {error.strerror}."
            if self.failure:
                raise StoreError(self.failure)
            self._note(result)
            self._unsaved += 1
            if self._is_csv and self._unsaved * 10 >= len(self.answered):
                self._unsaved = 0
                with suppress(OSError, ConfigError):  # a spreadsheet may have it open. `tidy` tells if that lasts
                    self._save_rows()

    def tidy(self) -> None:
        """Read what is done, and leave one whole result for each id."""
        with self._turn:
            if self._is_csv:
                self._save_rows()
                self._lines.unlink(missing_ok=True)
            else:
                self._tidy_lines()

    def _save_rows(self) -> None:
        sheet = Spreadsheet(self.path, self._ids, self._separator)
        new = {str(result["id"]): result for result in self._logged()}
        # A blank text is an answer only if a batch wrote it. Otherwise the user cleared it.
        old = [
            one for one in sheet.results() if one.get("text") != "" or (one["id"], digest("")) in self.record.entries
        ]
        for result in (*old, *new.values()):
            self._note(result)
        if new:
            changed = (one for one in old if "text" in one and _digest_of(one) != self.digests[one["id"]])
            _append(self.replaced, *(one for one in changed if one["id"] in new))
            sheet.save(new)

    def _tidy_lines(self) -> None:
        last, count, line = {}, 0, b"\n"
        with self.path.open("rb") as file:
            for count, line in enumerate(file, 1):
                if result := self._parse(line, count):
                    last[self._note(result)] = count
            if len(last) == count and line.endswith(b"\n"):
                return
            file.seek(0)
            kept, draft, replaced = set(last.values()), self.folder / "output", []
            with draft.open("wb") as copy:
                shutil.copymode(self.path, draft)
                for number, line in enumerate(file, 1):
                    if number in kept:
                        copy.write(line.rstrip() + b"\n")
                    elif "text" in (result := self._parse(line, number)):
                        replaced.append(result)
                copy.flush()
                os.fsync(copy.fileno())
        _append(self.replaced, *replaced)
        draft.replace(self.path)

    def _note(self, result: Mapping[str, Any]) -> str:
        key = str(result["id"])
        self.answered[key], self.digests[key] = "error" not in result, _digest_of(result)
        if "prompt" in result:
            self.shown_prompts[key] = digest(result["prompt"])
        return key

    def _logged(self) -> Iterator[dict[str, Any]]:
        if self._lines.exists():
            with self._lines.open("rb") as file:
                yield from filter(None, (self._parse(line, number) for number, line in enumerate(file, 1)))

    def _parse(self, line: bytes, number: int) -> dict[str, Any]:
        """Empty for a blank line, and for a last one that was cut off."""
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            is_cut_off = not line.endswith(b"\n") and _LINE_START.startswith(line.rstrip(b"\0")[: len(_LINE_START)])
            if is_cut_off or not line.strip():
                return {}
            row = None
        if not (isinstance(row, dict) and (self._is_csv or row.keys() in _FIELDS)):
            raise ConfigError(
                f"Line {number} of {self._lines} is not a batch's result. Mend it, or name another output."
            )
        return row

    def _require_own_results(self) -> None:
        """A user's own data may have the same fields as results."""
        seen: set[str] = set()
        fault = ""
        for result in self._logged():
            if (key := str(result["id"]), _digest_of(result)) in self.record.entries:
                return
            if key in seen or key not in self._ids:
                fault = fault or f"the id {key!r:.80} {'is there twice' if key in seen else 'is not in the input'}"
            seen.add(key)
        if fault:
            raise ConfigError(
                f"{self.path} does not look like this batch's output: {fault}. Name another output. "
                "If it does hold a batch's results, add --append, which keeps the last line of each id."
            )

    def begin(self, place: str, *, append: bool) -> None:
        note = self.folder / "batch.json"
        if not self.path.exists():  # whoever deletes the output wants to start afresh
            for leftover in (note, self._lines, self.record.path):
                leftover.unlink(missing_ok=True)
            self.path.touch()
        elif not (append or note.exists() or self._is_csv):
            self._require_own_results()
        self.tidy()
        self.has_unfinished_runs = note.exists()
        if not note.exists():
            replace_file(note, json.dumps({"format": FORMAT, "batch": os.urandom(6).hex(), "place": place}).encode())
        way_out = f"delete {self.folder} to run its unfinished prompts from their start"
        try:
            state = json.loads(note.read_bytes())
            if state["format"] != FORMAT:
                raise ConfigError(f"Another version of ferrule began this batch. Use that one, or {way_out}.")
            self.batch, began = state["batch"], state["place"]
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise ConfigError(f"{note} is damaged. Restore it, or {way_out}.") from None
        if began != place:
            raise ConfigError(f"This batch began {began}. Finish it there, or {way_out}.")


@contextmanager
def open_results(
    path: Path, source: Path, place: str, ids: Collection[str] = (), separator: str = ",", *, append: bool = False
) -> Iterator[Results]:
    """For this process alone. `place` says where the runs are, as in "on a cluster".

    Without `append`, a file that no batch is known to have written may hold only the input's `ids`, and each once.
    """
    with ExitStack() as stack:
        try:
            if path.exists() and path.samefile(source):
                raise ConfigError(f"{path} is the input. Name another file for the output.")
            if path == Path("/dev/stdout") or (path.exists() and not path.is_file()):
                raise ConfigError(f"{path} is not an ordinary file. The output must be one, for a restart to read.")
            if is_workbook(path.name) and not path.exists():
                raise ConfigError(f"A batch writes no workbook. Name {path.with_suffix('.csv')} as the output.")
            results = Results(Path(os.path.realpath(path)), ids, separator)
            results.folder.mkdir(mode=0o700, exist_ok=True)
            if not (unlock := try_lock(results.folder / "lock", "batch")):
                raise ConfigError(f"Another batch is writing {path}. Wait for it, or name another output.")
            stack.callback(_remove_if_unused, results)
            stack.callback(unlock)
            if path.exists():
                path.open("ab").close()  # a read-only file is found out before anything runs
            results.begin(place, append=append or not ids)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
        try:
            yield results
        finally:
            if not results.failure:
                try:
                    results.tidy()
                except OSError as error:  # on Windows, a spreadsheet locks the file that it shows
                    remedy = "No result is lost. If the file is open, close it. Then run the same command again."
                    raise StoreError(f"Cannot write {path}: {error.strerror}. {remedy}") from None


def _digest_of(result: Mapping[str, Any]) -> str:
    return digest(str(result.get("error", result.get("text"))))


def _append(path: Path, *results: Mapping[str, Any]) -> None:
    lines = "".join(json.dumps(result, ensure_ascii=False) + "\n" for result in results)
    for separator in "\x85\u2028\u2029":  # some readers end a line there
        lines = lines.replace(separator, f"\\u{ord(separator):04x}")
    if lines:
        append_durably(path, lines.encode(errors="backslashreplace"))


def _remove_if_unused(results: Results) -> None:
    """By name, since a folder that was there before may hold the user's own files."""
    if not (results.has_unfinished_runs and (results.folder / "batch.json").exists()):
        for name in ("batch.json", "lock", *(f"sessions.db{end}" for end in ("", "-wal", "-shm", "-lock"))):
            (results.folder / name).unlink(missing_ok=True)
        if not any(results.folder.iterdir()):
            results.folder.rmdir()
