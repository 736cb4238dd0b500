"""`explain --out`: the reproducer, and an issue that is ready to file upstream."""

from pathlib import Path

from torchwhen.common.errors import BadInput
from torchwhen.common.files import digest
from torchwhen.model.results import Verdict
from torchwhen.report.comment import verdict_markdown
from torchwhen.report.ownership import require_writable

_MARKS = {
    "issue.md": "<!-- Written by torchwhen: {} -->",
    "reproducer.py": "# Written by torchwhen: {}",
}


def require_room(folder: Path) -> None:
    """A file that has been edited since torchwhen wrote it is the user's."""
    require_writable(folder)
    for name in _MARKS:
        path = folder / name
        text = path.read_bytes().decode(errors="replace") if path.is_file() else ""
        if path.is_symlink() or (path.exists() and text != _marked(name, text.partition("\n")[2])):
            raise BadInput(f"{path} is not as torchwhen wrote it. Give --out another folder.")


def _marked(name: str, text: str) -> str:
    return f"{_MARKS[name].format(digest(text)[:12])}\n{text}"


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
        (folder / name).write_text(_marked(name, text), encoding="utf-8")
    return [folder / name for name in texts]
