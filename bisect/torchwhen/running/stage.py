"""What a runner is given, and what it gives back to start the supervisor."""

from dataclasses import dataclass
from pathlib import Path

from torchwhen.envs.environment import Environment
from torchwhen.envs.venv import Venv


@dataclass(frozen=True)
class Stage:
    """Everything that is laid out on disk for one run."""

    environment: Environment
    venv: Venv
    work: Path  # holds the virtual environment, the scratch folder and `own`
    own: Path  # for the worker's and the supervisor's files
    tmp: Path
    cwd: Path
    shown: tuple[Path, ...]  # the user's folders, into which the scratch folder links
    variables: dict[str, str]


@dataclass(frozen=True)
class Start:
    """A supervisor's command, and the lines of JSON that it reads first. They may hold secrets."""

    command: list[str]
    lines: list[object]
