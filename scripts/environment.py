"""Run a module in the checkout's own environment, which is made on first use: `environment.py EXTRA MODULE ARGS...`.

It uses only the standard library, and syntax old enough for any Python 3 to reach the version check.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra):
    pins = ROOT / "constraints.txt"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + pins.read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extra or 'plain'}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    try:
        os.write(2, os.fsencode(f"Setting up {VENV}. This happens once and takes about a minute.\n"))
        remarks = sys.stderr
    except OSError:  # it is closed or full, which must not stop the installation
        remarks = subprocess.DEVNULL
    quiet = {"stdin": subprocess.DEVNULL, "stdout": remarks, "stderr": remarks}
    usable = PYTHON.exists() and any(VENV.glob("installed-*"))
    if not usable and subprocess.call([sys.executable, "-m", "venv", "--clear", str(VENV)], **quiet):
        sys.exit("Python could not make an environment. On Debian or Ubuntu: sudo apt install python3-venv")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--constraint", pins.name]
    if subprocess.call([*pip, "--editable", f".[{extra}]" if extra else "."], cwd=ROOT, **quiet):
        sys.exit("The installation failed, as pip says above. Run the command again to retry.")
    stamp.write_text(wanted)


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ferrule needs Python 3.11 or newer. Install one, or name it in the variable PYTHON.")
    extra, *module = sys.argv[1:]
    install(extra)
    # -P keeps the current folder off the path, where a file named like a package would hide it.
    command = [str(PYTHON), "-P", "-m", *module]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
