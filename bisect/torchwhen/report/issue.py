"""`explain --out`: the reproducer, and an issue that is ready to file upstream."""

from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.model.results import Verdict
from torchwhen.report.comment import verdict_markdown

_MARKS = {
    "issue.md": "<!-- Written by torchwhen. -->\n",
    "reproducer.py": "# Written by torchwhen.\n",
}


def require_room(folder: Path) -> None:
    for name, mark in _MARKS.items():
        path = folder / name
        is_ours = path.is_file() and path.read_bytes().startswith(mark.encode())
        if path.is_symlink() or (path.exists() and not is_ours):
            raise BadInput(f"{path} is not torchwhen's. Move it, or give --out another folder.")


def write(verdict: Verdict, folder: Path) -> list[Path]:
    """The reproducer is that of the first change that has one."""
    scripts = (change.cause.reproducer for change in verdict.changes if change.cause)
    texts = {"issue.md": verdict_markdown(verdict) + "\n"}
    if script := next(filter(None, scripts), None):
        texts["reproducer.py"] = script
    require_room(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "reproducer.py").unlink(missing_ok=True)  # it would be another run's
    for name, text in texts.items():
        (folder / name).write_text(_MARKS[name] + text, encoding="utf-8")
    return [folder / name for name in texts]
