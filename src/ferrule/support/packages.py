"""Tell the user how to get a package that is missing."""

import importlib.util
import os
import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from ferrule.support.printing import PRIVATE_PREFIX

# Common modules that are installed under another name.
_PACKAGES = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "MySQLdb": "mysqlclient",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "discord": "discord.py",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "frontmatter": "python-frontmatter",
    "git": "gitpython",
    "github": "pygithub",
    "gitlab": "python-gitlab",
    "googleapiclient": "google-api-python-client",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "kafka": "kafka-python",
    "ldap": "python-ldap",
    "magic": "python-magic",
    "nacl": "pynacl",
    "pptx": "python-pptx",
    "psycopg": "psycopg[binary]",
    "psycopg2": "psycopg2-binary",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "speech_recognition": "speechrecognition",
    "telegram": "python-telegram-bot",
    "usb": "pyusb",
    "websocket": "websocket-client",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}

own_file: Path | None = None
"""Set in the process of a tool file that has a script block, where packages come only from that block."""


def install_remedy(error: BaseException) -> str | None:
    """What to do, if the error is that of a missing package."""
    return how_to_install(module) if (module := _missing_module(error)) else None


def block_remedy(error: BaseException) -> str | None:
    """The other way to get a package that a tool file lacks."""
    if own_file or not (module := _missing_module(error)):
        return None
    lines = ["# /// script", f'# dependencies = ["{_package(module)}"]', "# ///"]
    scopes = (frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__))
    file = next((one["__file__"] for one in scopes if one.get("__name__", "").startswith(PRIVATE_PREFIX)), "FILE")
    return "\n    ".join([f"Or begin the file with these lines, and run `{sync_command(file)}`:", *lines])


def sync_command(file: Path | str) -> str:
    """It names the file, which may lie outside the tool folders."""
    return command_line(["ferrule", "tools", "sync", "-t", str(file)])


def how_to_install(name: str) -> str:
    """The command that installs a module's package, or an extra as in `ferrule[pdf]`, into this very interpreter."""
    if own_file:
        return f'Add "{_package(name)}" to the dependencies in the script block, and run `{sync_command(own_file)}`.'
    extra = re.fullmatch(r"ferrule\[(.+)\]", name)
    packages = requirements_of(extra[1]) if extra else [_package(name)]
    installer = (
        ["pip", "install"] if importlib.util.find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
    )
    remedy = f"Install it with: {command_line([sys.executable, '-m', *installer, *packages])}"
    return f"It comes with {name}. {remedy}" if extra else remedy


def requirements_of(extras: str = "") -> list[str]:
    """The packages behind these extras, or ferrule's own. Never ferrule itself: in an index, that may be anybody's."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    found = []
    for one in map(Requirement, requires("ferrule") or ()):
        extra = re.search(r"extra == .([\w-]+)", str(one.marker))
        if (extra[1] if extra else "") in extras.split(","):
            one.marker = None
            found += requirements_of(",".join(one.extras)) if one.name == "ferrule" else [str(one)]
    return list(dict.fromkeys(found))


def command_line(words: Sequence[str]) -> str:
    if os.name != "nt":
        return shlex.join(words)
    return " ".join(f'"{word}"' if re.search(r"[\s<>&|,]", word) else word for word in words)


def _package(module: str) -> str:
    return _PACKAGES.get(module, module.replace("_", "-"))


def _missing_module(error: BaseException) -> str | None:
    name = error.name if isinstance(error, ModuleNotFoundError) else None
    return None if not name or "." in name or name in sys.stdlib_module_names else name
