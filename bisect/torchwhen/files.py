"""The cache folder, and small files in it that appear whole or not at all."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import platformdirs


def cache_root() -> Path:
    moved = os.environ.get("TORCHWHEN_CACHE")
    return (
        Path(moved).expanduser() if moved else platformdirs.user_cache_path("torchwhen")
    ).resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]


def read_json(path: Path) -> Any:
    """None if the file is absent or damaged: whatever is kept this way can be worked out again."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
        json.dump(value, partial)
    Path(partial.name).replace(path)
