"""A batch's output, which is also its record of what is done, and the folder beside it that holds the rest."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ferrule.errors import ConfigError, StoreError
from ferrule.sessions.locks import try_lock
from ferrule.support.home import home

FORMAT = 1
_LINE_START = b'{"id": '


class Results:
    """Lines are only added while a batch runs. If an id has several, the last counts, and `tidy` drops the others."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.with_name(f"{path.name}.state")
        self.answered: dict[str, bool] = {}
        """For each id that has a line, whether that is an answer."""
        self.batch = ""
        """Tells this batch's sessions and jobs from any other's."""
        self.has_unfinished_runs = True
        """Whether the folder is still needed."""
        self._turn, self.failure = threading.Lock(), ""

    def add(self, id: str | int, field: str, value: str) -> None:
        """Blocks until the line is on the disk."""
        line = json.dumps({"id": id, field: value}, ensure_ascii=False) + "\n"
        for separator in "\x85\u2028\u2029":  # some readers end a line there
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        with self._turn:
            try:
                if not self.failure:  # or it would follow half a line
                    with self.path.open("ab") as file:
                        file.write(line.encode(errors="backslashreplace"))
                        file.flush()
                        os.fsync(file.fileno())
            except OSError as error:
                self.failure = f"Cannot write {self.path}: {error.strerror}."
            if self.failure:
                raise StoreError(self.failure)
            self.answered[str(id)] = field == "text"

    def tidy(self) -> None:
        """Read what is done, and leave one whole line for each id."""
        last, count, line = {}, 0, b"\n"
        with self._turn, self.path.open("rb") as file:
            for count, line in enumerate(file, 1):
                if result := self._parse(line, count):
                    last[result[0]], self.answered[result[0]] = count, result[1]
            if len(last) == count and line.endswith(b"\n"):
                return
            file.seek(0)
            kept, draft = set(last.values()), self.folder / "output"
            with draft.open("wb") as copy:
                shutil.copymode(self.path, draft)
                copy.writelines(line.rstrip() + b"\n" for number, line in enumerate(file, 1) if number in kept)
                copy.flush()
                os.fsync(copy.fileno())
        draft.replace(self.path)

    def _parse(self, line: bytes, number: int) -> tuple[str, bool] | None:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            is_cut_off = not line.endswith(b"\n") and _LINE_START.startswith(line.rstrip(b"\0")[: len(_LINE_START)])
            if is_cut_off or not line.strip():
                return None
            row = None
        if not (isinstance(row, dict) and row.keys() in ({"id", "text"}, {"id", "error"})):
            raise ConfigError(f"Line {number} of {self.path} is not a batch's result. Mend it, or name another output.")
        return str(row["id"]), "text" in row

    def mark(self) -> Path:
        """An empty file by which the output is known as a batch's, once the folder beside it is gone."""
        with self.path.open("rb") as file:
            return home() / "batches" / f"{FORMAT}-{sha256(bytes(self.path) + file.readline()).hexdigest()[:32]}"

    def _require_results_of(self, ids: Container[str]) -> None:
        """A user's own data may have the same fields as results."""
        seen: set[str] = set()
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not (result := self._parse(line, number)):
                    continue
                if result[0] in seen or result[0] not in ids:
                    raise ConfigError(
                        f"{self.path} does not look like this batch's output: the id in line {number} "
                        f"{'is there twice' if result[0] in seen else 'is not in the input'}. Name another output. "
                        "If it does hold a batch's results, add --append, which keeps the last line of each id."
                    )
                seen.add(result[0])

    def begin(self, place: str, ids: Container[str] | None) -> None:
        note = self.folder / "batch.json"
        if not self.path.exists():  # whoever deletes the output wants to start afresh
            note.unlink(missing_ok=True)
            self.path.touch()
        elif ids is not None and not (note.exists() or self.mark().exists()):
            self._require_results_of(ids)
        self.tidy()
        self.has_unfinished_runs = note.exists()
        if not note.exists():
            with (draft := self.folder / "draft").open("w") as file:
                json.dump({"format": FORMAT, "batch": os.urandom(6).hex(), "place": place}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(note)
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
def open_results(path: Path, source: Path, place: str, ids: Container[str] | None = None) -> Iterator[Results]:
    """For this process alone. `place` says where the runs are, as in "on a cluster".

    With the input's `ids`, a file that no batch is known to have written may hold only those, and each once.
    """
    with ExitStack() as stack:
        try:
            if path.exists() and path.samefile(source):
                raise ConfigError(f"{path} is the input. Name another file for the output.")
            if path == Path("/dev/stdout") or (path.exists() and not path.is_file()):
                raise ConfigError(f"{path} is not an ordinary file. The output must be one, for a restart to read.")
            results = Results(Path(os.path.realpath(path)))
            results.folder.mkdir(mode=0o700, exist_ok=True)
            if not (unlock := try_lock(results.folder / "lock", "batch")):
                raise ConfigError(f"Another batch is writing {path}. Wait for it, or name another output.")
            stack.callback(_remove_if_unused, results)
            stack.callback(unlock)
            if path.exists():
                path.open("ab").close()  # a read-only file is found out before anything runs
            results.begin(place, ids)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
        try:
            yield results
        finally:
            if not results.failure:
                results.tidy()
                with suppress(OSError):  # without it, a later batch may ask for --append
                    (mark := results.mark()).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    mark.touch()


def _remove_if_unused(results: Results) -> None:
    """By name, since a folder that was there before may hold the user's own files."""
    if not (results.has_unfinished_runs and (results.folder / "batch.json").exists()):
        for name in ("batch.json", "lock", *(f"sessions.db{end}" for end in ("", "-wal", "-shm", "-lock"))):
            (results.folder / name).unlink(missing_ok=True)
        if not any(results.folder.iterdir()):
            results.folder.rmdir()
