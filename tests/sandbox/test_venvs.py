"""A project's own environment runs, and shows nothing else of the home folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import save

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]


@pytest.fixture
def prefix():
    """A Python in ~/.local, among private files. It is a script that needs its library."""
    prefix = Path.home() / ".local"
    library = save(prefix / "lib/python3.9/os.py", "the library")
    save(prefix / "bin/python3.9", f"#!/bin/sh\ncat {library}\n").chmod(0o755)
    for name in ("bin/backup", "lib/notes.txt", "share/token"):
        save(prefix / name, "private words")
    return prefix


def make_venv(folder, python):
    save(folder / "pyvenv.cfg", f"home = {python.parent}\n")
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(python)


async def test_a_real_venv_comes_first_on_path(bench, work):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)

    assert (await bench().shell("python -c 'import sys; print(sys.prefix)'")).text == str(work / ".venv")


@pytest.mark.parametrize("venv", [".venv", "backend/env"])
async def test_its_python_is_shown_through_links_and_nothing_beside_it(bench, work, prefix, venv):
    (Path.home() / "current").symlink_to(prefix)
    make_venv(work / venv, Path.home() / "current/bin/python3.9")
    result = await bench().shell(f"{venv}/bin/python; grep -R private {Path.home()}")

    assert result.text == "the library\nExit status 1."


async def test_a_forged_venv_shows_nothing(bench, work, prefix):
    make_venv(work / "a", prefix / "bin/backup")
    make_venv(work / "b", prefix / "share/token")
    for fake in (work / "fake", work.parent / "earlier-workspace"):
        shutil.copytree(prefix, fake, ignore=shutil.ignore_patterns("backup", "notes.txt", "token"))
        (fake / "lib/python3.8").symlink_to(prefix / "share")
        make_venv(work / f"from-{fake.name}", fake / "bin/python3.9")
    result = await bench().shell(f"grep -Rs private . {work.parent} {Path.home()}")

    assert "words" not in result.text


async def test_an_environment_outside_is_shown_only_if_the_user_activated_it(bench, work, prefix, monkeypatch):
    make_venv(venv := Path.home() / "envs/mine", prefix / "bin/python3.9")
    save(venv / "lib/package.py", "a package")
    (work / ".venv").symlink_to(venv)
    command = f"cat {venv}/lib/package.py && python"
    monkeypatch.setenv("VIRTUAL_ENV", str(work / ".venv"))
    assert not (await bench().shell(command)).ok

    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    assert (await bench().shell(command)).text.startswith("a packagethe library")
