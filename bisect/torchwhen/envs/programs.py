"""The programs of installed packages, such as pytest, for a virtual environment over layers."""

import shlex
from collections.abc import Sequence
from pathlib import Path
lazy from importlib.metadata import distributions

from torchwhen.envs.venv import Venv

_CALL = (
    "import sys; del sys.path[0]; sys.argv[0] = {name!r}; import {module}; "
    "sys.exit(eval({function!r}, vars(sys.modules[{module!r}]))())"
)


def add_programs(venv: Venv, sites: Sequence[Path]) -> None:
    """A layer's own scripts name the bare interpreter, which sees no packages."""

    def add(name: str, *command: object) -> None:
        path = venv.python.parent / Path(name).name
        if not path.exists():
            path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
            path.chmod(0o755)

    for distribution in distributions(path=list(map(str, sites))):
        for entry in distribution.entry_points.select(group="console_scripts"):
            call = _CALL.format(name=entry.name, module=entry.module, function=entry.attr)
            add(entry.name, venv.python, "-c", call)
    for program in (path for site in sites for path in site.glob("bin/*") if path.is_file()):
        with program.open("rb") as stream:
            start = stream.read(1000)
        is_python = start.startswith(b"#!") and b"/python" in b"".join(start.splitlines()[:2])
        add(program.name, *([venv.python, program] if is_python else [program]))
