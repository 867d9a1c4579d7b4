"""Write a file so that a crash leaves the old content or the new."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, data: bytes, new_mode: int = 0o666) -> None:
    """An existing file keeps its owner and mode. A link at `path` is replaced, not followed."""
    old = path.stat() if os.path.lexists(path) else None
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):  # renaming would get round this
        raise PermissionError(errno.EACCES, "it is read-only")
    draft = path.with_name(f".ferrule-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else new_mode
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if old and sys.platform != "win32":
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError):  # only root may give a file away
                        os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
