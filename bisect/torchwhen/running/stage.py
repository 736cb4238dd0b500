"""What a runner is given, and what it gives back to start the supervisor."""

from dataclasses import dataclass, field
from pathlib import Path

from torchwhen.envs.environment import Environment
from torchwhen.envs.venv import Venv


@dataclass(frozen=True)
class Stage:
    """Everything that is laid out on disk for one run."""

    environment: Environment
    venv: Venv
    work: Path  # holds the virtual environment, the mirror and `own`
    own: Path  # for the worker's and the supervisor's files
    tmp: Path
    cwd: Path
    shown: tuple[Path, ...]  # the user's folders that it works in
    variables: dict[str, str]
    confinement: dict[str, object] = field(default_factory=dict)  # part of the supervisor's order


@dataclass(frozen=True)
class Start:
    """A supervisor's command, and the lines of JSON that it reads first. They may hold secrets."""

    command: list[str]
    lines: list[object]
