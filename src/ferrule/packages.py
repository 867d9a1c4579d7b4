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
    """For a missing package, the command that installs it into this very interpreter."""
    if not isinstance(error, ModuleNotFoundError) or not error.name or "." in error.name:
        return None
    if error.name in sys.stdlib_module_names:
        return None
    package = _PACKAGES.get(error.name, error.name.replace("_", "-"))
    if importlib.util.find_spec("pip") or not shutil.which("uv"):
        command = [sys.executable, "-m", "pip", "install", package]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable, package]
    return f"Install it with: {subprocess.list2cmdline(command) if os.name == 'nt' else shlex.join(command)}"
