"""`ferrule add`: find out what was named, try all of it, and only then save it."""

from __future__ import annotations

import json
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ferrule.catalog.plugin_files import python_files
from ferrule.catalog.settings import load_settings
from ferrule.catalog.settings.folders import read_folders
from ferrule.cli.add import request
from ferrule.cli.add.addition import FOLDERS, SECTIONS, Addition
from ferrule.cli.add.adopting import adopted
from ferrule.cli.add.clients import places_of
from ferrule.cli.add.keys import Keys, is_same_entry, variables_in
from ferrule.cli.add.scope import Scope, is_same_copy, remove_if_empty
from ferrule.cli.add.snippets import in_json_file
from ferrule.cli.add.trial import SwitchedOff, Trial, Tried
from ferrule.cli.streams import OutputLost
from ferrule.cli.terminal import RED, YELLOW, Terminal, harmless
from ferrule.errors import ConfigError, FerruleError
from ferrule.sources.imported_files import may_import
from ferrule.support.home import home, is_trusted, trust
from ferrule.support.redaction import redact
from ferrule.support.yaml_file import Source, parse, read_text


def add(options: Namespace, terminal: Terminal) -> int:
    request.check(options)
    if options.what == "-" and os.isatty(0):
        terminal.note("Paste the snippet, then press Enter and Ctrl-D (Ctrl-Z and Enter on Windows).")
    with _scratch() as scratch:
        adding = _Adding(options, terminal, scratch)
        if options.client:
            adding.try_those_of(options.client)
        else:
            for one in request.asked_for(options, scratch):
                adding.try_out(one)
        adding.save()
    if adding.lost_output:
        raise adding.lost_output
    return int(adding.has_failures)


@contextmanager
def _scratch() -> Iterator[Path]:
    """A folder for clones and downloads. Those that a trial makes in the home go too, if they stay empty."""
    made = [folder for folder in (home() / "servers", home()) if not folder.exists()]
    try:
        with tempfile.TemporaryDirectory(prefix="ferrule-add-", ignore_cleanup_errors=True) as folder:
            yield Path(folder).resolve()
    finally:
        for one in made:
            remove_if_empty(one)


class _Adding:
    def __init__(self, options: Namespace, terminal: Terminal, scratch: Path) -> None:
        self._terminal, self._scratch, self._scope = terminal, scratch, Scope(project=options.project)
        self._client: str | None = options.client
        self._settings = settings = load_settings()
        settings.export_env()
        self._lacks_trust = options.project and not is_trusted(settings.workspace)
        # Trust covers all of a folder, so it is given only where nothing else waits for it.
        self._will_trust = self._lacks_trust and not settings.untrusted
        is_in_place = options.project and (self._will_trust or not self._lacks_trust)
        self._project = settings.workspace if is_in_place else None
        self._keys = Keys(os.environ, variables_in([read_text(file) for file in settings.files]))
        self._trial = Trial(settings, self._scope.root, self._keys.values, terminal, self._will_trust)
        self._tried: dict[str, Addition] = {}
        self.has_failures = False
        self.lost_output: OutputLost | None = None
        if self._lacks_trust and any(one.is_symlink() for one in (self._scope.root, *self._scope.root.rglob("*"))):
            raise ConfigError(f"{self._scope.root} leads elsewhere by a link. If you trust it, run `ferrule trust`.")

    def try_those_of(self, client: str) -> None:
        """One that fails costs only itself."""
        places, found = places_of(client, self._scratch), dict[str, Addition]()
        for place in (one for one in places if one.path.exists()):
            with self._forgiving(str(place.path)):
                found |= {one.label: one for one in place.read(place.path) if one.label not in found}
        if not (found or self.has_failures):
            looked = "".join(f"\n  {place.path}" for place in places)
            raise ConfigError(f"No server, skill or agent of {client} was found. These places were searched:{looked}")
        for one in found.values():
            with self._forgiving(f"The {one.label}"):
                self.try_out(one)

    def try_out(self, one: Addition) -> None:
        if tried := self._first_that_works(adopted(one, self._client, self._scratch)):
            self._tried[tried.addition.label] = tried.addition
            self._say("\n  ".join([f"Found the {tried.addition.label}:", *tried.lines]))
            namesakes = [*self._settings.mcp_servers] if tried.addition.kind == "server" else []
            if any(server.name == one.name for server in namesakes):
                self._terminal.note(f"Another file has a server {one.name} too. A project's beats your home's.", YELLOW)
            for warning in tried.warnings:
                self._terminal.note(redact(warning), YELLOW)

    def save(self) -> None:
        if not self._tried:
            return
        with self._scope.changing():
            places = [(one, self._put(one)) for one in self._tried.values() if not self._is_there(one)]
            if self._will_trust:
                trust(self._settings.workspace)
        for one, place in places:
            self._say(f"Added the {one.label} {place}")
        for one in self._tried.values():
            self._name_variables(one.name, one.entry)
        if self._will_trust:
            self._terminal.note("This folder had no settings of its own, and is now trusted, as by `ferrule trust`.")
        elif self._lacks_trust:
            waiting = ", ".join(
                path.relative_to(self._settings.workspace).as_posix() for path in self._settings.untrusted
            )
            self._terminal.note(f"It is not loaded yet. Read {waiting}, then run `ferrule trust`.", YELLOW)

    def _say(self, text: str) -> None:
        """A reader that leaves early, as `head` does, is no reason to save nothing."""
        try:
            self._terminal.answer(harmless(redact(text)))
        except OutputLost as error:
            self.lost_output = error

    @contextmanager
    def _forgiving(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (FerruleError, OSError) as error:
            self.has_failures = True
            self._terminal.note(redact(f"{subject} was not added. {error}"), RED)

    def _first_that_works(self, given: Addition) -> Tried | None:
        """None if there is nothing to do. Where a URL is none of what it may be, the likeliest gives the reason."""
        guesses = [request.anchored(one, self._project) for one in (given, given.otherwise) if one]
        take_from = partial(self._keys.take_from, is_folder=given.kind == "folder")
        guesses = [replace(one, entry=take_from(one.name, one.entry)) for one in guesses]
        if known := next(filter(self._is_there, guesses), None):
            self._say(f"The {known.label} has been added already.")
            self._name_variables(known.name, dict(self._scope.entries(known.kind)).get(known.name))
            return None
        failures = []
        for one in guesses:
            try:
                return self._trial.run(one)
            except SwitchedOff as reason:
                self._terminal.note(str(reason), YELLOW)
                return None
            except FerruleError as error:
                failures.append(error)
        if given.kind == "server" and given.otherwise and re.search(r"HTTP 40[45]\b", str(failures[0])):
            remedy = "For a web API, give the URL of its OpenAPI document, which often ends in /openapi.json."
            raise FerruleError(f"{failures[0]} {remedy}")
        raise failures[0]

    def _is_there(self, one: Addition) -> bool:
        """Raises if its name belongs to something else."""
        if one.path and one.kind in FOLDERS:
            target = self._scope.path_of(one.kind, one.name)
            holders = [is_same_copy(one.path, target)] if os.path.lexists(target) else []
        else:
            kinds = ["folder"] if one.kind == "folder" else ["server", "api"]
            saved = [pair for kind in kinds for pair in self._scope.entries(kind)]
            saved += [(server.name, server.entry) for server in in_json_file(self._scope.root / "mcp.json")]
            holders = [is_same_entry(one.entry, entry) for name, entry in saved if name == one.name]
            if one.kind == "folder":
                return any(holders)  # folders may share a name
        if holders and not any(holders):
            raise ConfigError(
                f'Something named "{one.name}" was added before, and it differs from this one. To replace it, run '
                f"`ferrule remove {one.name}` first. To keep both, add this one alone with another --name."
            )
        return bool(holders)

    def _put(self, one: Addition) -> str:
        """Says where."""
        if one.kind in SECTIONS:
            self._scope.add_entry(one)
            if one.path and "url" in one.entry:
                self._keep_clone(one, one.path)
            return f"to {self._scope.config}"
        assert one.path
        target = self._scope.path_of(one.kind, one.name)
        needs_neighbours = one.kind == "tool" and bool(may_import(one.path))
        if needs_neighbours and one.path.is_relative_to(self._scratch):
            raise ConfigError(f"{one.path.name} imports files beside it. Give the link of its folder instead.")
        self._scope.copy(one.path, target, as_link=needs_neighbours)
        if one.kind == "tool":
            if target not in python_files(target.parent):
                raise ConfigError(f"A file called {target.name} is not loaded as a tool. Give it another --name.")
            self._trial.install(target)
        return f"as a link, since it imports files beside it: {target}" if needs_neighbours else f"as a copy: {target}"

    def _keep_clone(self, one: Addition, tried: Path) -> None:
        source = Source("", self._scope.root, variables={**os.environ, **self._keys.values})
        (folder,) = read_folders(parse(json.dumps(one.entry, ensure_ascii=False), source))
        if not folder.path.exists():
            self._scope.move([tried, *tried.parents][len(Path(folder.subfolder).parts)], folder.path)
        self._trial.install(folder.path / folder.subfolder)

    def _name_variables(self, name: str, entry: object) -> None:
        if unset := [one for one in variables_in(entry) if one in self._keys.values and one not in os.environ]:
            line = '$env:{} = "..."' if os.name == "nt" else "export {}=..."
            lines = [
                f"Keys are not saved. {name} needs these set, as in your shell's profile:",
                *map(line.format, unset),
            ]
            self._terminal.note("\n  ".join(lines), YELLOW)
