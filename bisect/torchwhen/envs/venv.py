"""A throw-away virtual environment over shared layers. Making one takes a millisecond."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwhen.envs.pythons import Interpreter
from torchwhen.model.release import parse_python, python_name

INSIDE = Path(__file__).parent.parent / "inside"


@dataclass(frozen=True)
class Venv:
    python: Path
    variables: dict[str, str]
    marks: Path

    def reached_for(self) -> str | None:
        """What a run needed that its slim build lacks."""
        texts = (mark.read_text(errors="replace") for mark in self.marks.glob("*"))
        return next(filter(None, texts), None)


def make_venv(
    folder: Path,
    interpreter: Interpreter,
    layers: Sequence[Path],
    watchers: Sequence[str],
    settings: Mapping[str, str],
) -> Venv:
    """`watchers` are the modules of `inside` that every Python process of the run installs.

    `settings` are variables for them, which reach even a process that is started with none.
    """
    settings = {**settings, "TORCHWHEN_MARKS": str(folder / "marks")}
    site = folder / "lib" / f"python{python_name(parse_python(interpreter.version))}/site-packages"
    shutil.copytree(INSIDE, site / "torchwhen_inside", ignore=shutil.ignore_patterns("__pycache__"))
    lines = [f"import os, site; os.environ.update({settings!a})"]
    lines += [f"site.addsitedir({str(layer)!a})" for layer in layers]
    lines += [f"import torchwhen_inside.{name} as m; m.install()" for name in watchers]
    # Python reads a virtual environment's .pth files twice; a module runs only once.
    (site / "torchwhen_start.py").write_text("\n".join(lines) + "\n")
    (site / "torchwhen_start.pth").write_text("import torchwhen_start\n")
    home = f"home = {interpreter.path.parent}\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(home)
    for name in ("bin", "marks"):
        (folder / name).mkdir()
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(interpreter.path)
    variables = {
        "PATH": f"{folder / 'bin'}:/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        **settings,
    }
    return Venv(folder / "bin" / "python", variables, folder / "marks")
