"""Tell the user how to get a package that is missing."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys

# Common modules that are installed under another name.
_PACKAGES = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "psycopg": "psycopg[binary]",
    "psycopg2": "psycopg2-binary",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def install_remedy(error: BaseException) -> str | None:
    """What to do, if the error is that of a missing package."""
    if not isinstance(error, ModuleNotFoundError) or not error.name or "." in error.name:
        return None
    return None if error.name in sys.stdlib_module_names else how_to_install(error.name)


def how_to_install(name: str) -> str:
    """The command that installs a module's package, or an extra, into this very interpreter."""
    package = _PACKAGES.get(name, name.replace("_", "-"))
    if importlib.util.find_spec("pip") or not shutil.which("uv"):
        command = [sys.executable, "-m", "pip", "install", package]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable, package]
    return f"Install it with: {subprocess.list2cmdline(command) if os.name == 'nt' else shlex.join(command)}"
