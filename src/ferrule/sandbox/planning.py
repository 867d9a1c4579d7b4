"""Decide a sandbox's layout, and afterwards put right what no mount could prevent."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ferrule.sandbox import venvs
from ferrule.sandbox.bubblewrap import Access, system_paths
from ferrule.sandbox.checkout import checkout_around
from ferrule.sandbox.environment import editable_paths, own_code, python_paths
from ferrule.sandbox.guard.names import disarm_repository, set_aside
from ferrule.sandbox.layout import Layout, identity, real, trace
from ferrule.sandbox.survey import Findings, Survey
from ferrule.support import places, repositories
from ferrule.support.home import expand_user, home


class Planner:
    def __init__(self, code: Sequence[Path], skills: Sequence[Path], readable: Sequence[Path]) -> None:
        self._code, self._skills, self._readable = code, skills, readable
        self._survey = Survey()

    def lay_out(self, workspace: Path, protected: Iterable[Path] = ()) -> Layout:
        """`protected` are more paths to keep read-only."""
        layout, user, own = Layout(workspace, workspace), real(expand_user("~")), real(home())
        listed = places.listed_code(workspace, self._code, self._skills)
        is_code = any(workspace.is_relative_to(path) for path in map(real, listed) if path != own) or workspace == own
        layout.mounts = dict.fromkeys(system_paths(), Access.READ)
        layout.mounts[workspace] = Access.READ if is_code else Access.WRITE
        sources = [path for path in editable_paths() if not any(at.is_relative_to(path) for at in (user, workspace))]
        layout.show(path for path in (*python_paths(), *sources) if not user.is_relative_to(real(path)))
        layout.show(self._readable)
        keys = places.KeyFiles(workspace, self._code)
        beside = _show_checkout(layout, keys)

        for folder in (own, user / ".jarvis", user / ".omicos"):
            layout.hide(folder)
        skill_folders = [real(workspace / path) for path in self._skills]
        layout.show(workspace / path for path in self._skills)
        for folder in skill_folders:
            if layout.access(folder) is Access.HIDDEN and os.access(folder, os.F_OK):
                layout.mounts[folder] = Access.READ

        found = self._survey.search([*layout.writable, *skill_folders, *map(real, sources)], keys, [own])
        layout.complete = found.complete and workspace != own and workspace not in found.secrets
        layout.key_files, layout.known_code = found.secrets, set(map(identity, _code_in(layout, found)))
        _show_pythons(layout, found.venvs)
        _protect_code(layout, found, listed)
        layout.too_large = list(protected)
        for path in (*own_code(), *layout.too_large):
            layout.protect(path)

        wanted = set(map(real, self._readable))
        for path in (*keys.paths, *found.secrets, *beside):
            if real(path) in wanted:
                layout.protect(path)
            else:
                layout.hide(path)
        return layout

    def sweep(self, layout: Layout) -> list[str]:
        """Set aside what would run as code and has appeared since the layout. Returns what to tell the model."""
        if not layout.complete:  # then what is new cannot be told from what was not seen
            return []
        keys, hidden = places.KeyFiles(layout.workspace, self._code), [real(home()), *layout.key_files]
        found = self._survey.search(layout.writable, keys, hidden, enters_key_folders=True)
        notes = [] if found.complete else ["The workspace is now too large to be checked for new hooks and settings."]
        for path in dict.fromkeys(_code_in(layout, found)):
            if identity(path) in layout.known_code or layout.access(path) is not Access.WRITE:
                continue
            try:
                if path in found.git_folders:
                    notes += disarm_repository(str(path))
                elif not _is_harmless(path, found):
                    notes += set_aside(str(path))
            except FileNotFoundError:
                pass
            except OSError as error:
                notes.append(f"{path} would take effect outside the sandbox, and could not be moved: {error.strerror}.")
        return notes


def _code_in(layout: Layout, found: Findings) -> list[Path]:
    """The places that run as code and can appear under any name."""
    agents = [real(path.parent) / path.name for path in places.agent_files(layout.workspace)]
    return [*found.git_folders, *(top / ".git" for top in found.checkouts), *found.code, *agents]


def _is_harmless(path: Path, found: Findings) -> bool:
    if path.name == ".git":  # a file or a link, as in a new worktree. The folder that it leads to is checked itself
        return repositories.git_folder(path.parent) in found.git_folders
    with suppress(OSError):
        return not path.is_symlink() and not any(path.iterdir())  # such as another sandbox's stand-in
    return False


def _show_checkout(layout: Layout, keys: places.KeyFiles) -> list[Path]:
    """Returns the key files that this brings into sight."""
    if not (checkout := checkout_around(layout.workspace)):
        return []
    layout.top = checkout.top
    if layout.access(checkout.top) is Access.HIDDEN:
        layout.mounts[checkout.top] = Access.READ
        untracked = [path for path in checkout.untracked if path not in layout.mounts]
        layout.mounts |= dict.fromkeys(untracked, Access.HIDDEN)
        layout.untracked = {path for path in untracked if not keys.covers(str(path))}
    if not layout.root_of(checkout.git_folder):
        layout.mounts[checkout.git_folder] = layout.mounts[layout.workspace]
        layout.writable_outside.append(checkout.git_folder)
    return checkout.secrets


def _show_pythons(layout: Layout, found: list[Path]) -> None:
    """The project's own environments, and the Pythons that they were made from."""
    above = [at for at in (layout.workspace, *layout.workspace.parents) if at.is_relative_to(layout.top)]
    usual = [at / name for at in above for name in (".venv", "venv") if os.path.lexists(at / name / "pyvenv.cfg")]
    if active := venvs.activated():
        usual.insert(0, active)
        # Only the user's word shows a whole environment, and a link in the workspace may be the model's.
        prefix, links = trace(active)
        if not any(map(layout.root_of, (prefix, *links))) and not places.holds_home(prefix):
            layout.show(venvs.activated_parts(active))
    layout.programs = [venv / "bin" for venv in usual[:1]]
    for name in (name for venv in dict.fromkeys((*usual, *found)) for name in venvs.base_programs(venv)):
        program, links = trace(name)
        if layout.root_of(program.parent.parent) or layout.root_of(program):
            continue
        if parts := venvs.installation(program):
            layout.show(parts)
            layout.links |= {link: target for link, target in links.items() if program.is_relative_to(real(link))}


def _protect_code(layout: Layout, found: Findings, listed: list[Path]) -> None:
    workspace = layout.workspace
    tops = dict.fromkeys((workspace, layout.top, *filter(layout.root_of, found.checkouts)))
    folders = [*(workspace / name for name in places.CODE_FOLDERS), home(), *listed]
    files = [*places.code_in_home(), *places.agent_code(workspace), *found.code]
    files += [top / name for top in tops for name in places.CODE_AT_TOP]
    if not os.path.lexists(workspace / ".git"):
        folders.append(workspace / ".git")
    for top in tops:
        files += repositories.run_by_git(top) if os.path.lexists(top / ".git") else []
        files += [top / ".git"] if os.path.lexists(top / ".git") and top / ".git" not in found.git_folders else []
    in_sight = set(map(repositories.git_folder, tops))
    for git in found.git_folders:
        is_linked = os.path.lexists(git / "commondir")
        if is_linked and git not in in_sight:  # git would take that worktree for gone, and prune it
            folders.append(git)
        folders += [] if is_linked else [git / "hooks"]
        files += [git / name for name in ("config", "commondir", "config.worktree")]  # each would give git settings
    # What a link in such a folder leads to runs as well.
    inside = tuple(f"{real(path)}/" for path in (*folders, *files) if real(path) != real(home()))
    for path in (*folders, *(link for link in found.links if str(link).startswith(inside))):
        layout.protect(path)
    for path in files:
        layout.protect(path, may_stand_in=False)
