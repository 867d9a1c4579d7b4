import shlex
import subprocess
import sys

from ferrule.support.packages import how_to_install


def test_an_extra_is_installed_by_its_packages_and_never_by_the_name_ferrule():
    assert shlex.split(how_to_install("ferrule[cluster]"))[-3:] == [
        "install",
        "psycopg[binary]>=3.2",
        "temporalio>=1.20",
    ]


def test_the_hint_works_without_pip_and_without_uv_on_the_path(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    command = shlex.split(how_to_install("yaml").removeprefix("Install it with: "))

    done = subprocess.run([*command, "--dry-run", "--offline", "--no-cache"], env={}, capture_output=True, check=False)

    assert (done.returncode, command[2], command[-1]) == (0, "uv", "pyyaml")
