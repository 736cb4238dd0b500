"""Torch's C++ headers, which a slim build gets only for a run that compiles against them.

Torch looks for them beside its own files, and a layer never changes. So they come in a second
layer, together with a hard link to each file of the first. Its paths are a whole install's.
"""

import shutil
from pathlib import Path
from typing import Literal

from torchwhen.common import interrupt

# A guess from the script's text is "likely". A run that ended for lack of them makes it "sure".
Need = Literal["none", "likely", "sure"]


def link_files(source: Path, target: Path) -> int:
    """Repeat one folder's files in another. Returns the bytes of disk that the two share."""
    shared_bytes = 0

    def link(original: str, new: str) -> None:
        nonlocal shared_bytes
        interrupt.check()
        try:
            Path(new).hardlink_to(original)
            shared_bytes += Path(new).stat().st_blocks * 512
        except OSError:  # some file systems have no hard links
            shutil.copy2(original, new)

    half_written = shutil.ignore_patterns("*.pyc.*")
    shutil.copytree(
        source, target, symlinks=True, ignore=half_written, copy_function=link, dirs_exist_ok=True
    )
    return shared_bytes
