"""Reports appear whole or not at all."""

import contextlib
import os
import stat
import uuid
from pathlib import Path

from torchwhen.common.errors import BadInput


def write_whole(path: Path, data: bytes, *, like: os.stat_result | None = None) -> None:
    """`like` gives the mode and owner; without it they are those of any new file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not tempfile, whose files only their owner can read.
        partial = path.with_name(f".torchwhen-{uuid.uuid4().hex}")
        try:
            partial.write_bytes(data)
            if like:
                with contextlib.suppress(PermissionError):  # only root may give a file away
                    os.chown(partial, like.st_uid, like.st_gid)
                partial.chmod(stat.S_IMODE(like.st_mode))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
