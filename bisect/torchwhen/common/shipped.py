"""The data files that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent

# A wheel carries them inside the package; a checkout has them at its root.
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent.parent
CONFIG = ROOT / "matrix.yaml"
CASES = ROOT / "cases"
LOCKS = ROOT / "locks"
DOCKERFILES = ROOT / "Dockerfiles"
