"""Each session installs torchwhen and calls it. Arguments go after `--`."""

import hashlib
import subprocess
from pathlib import Path

import nox

nox.needs_version = ">=2026.12.24"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]

PROJECT = Path(__file__).resolve().with_name("pyproject.toml")
DEV = nox.project.dependency_groups(nox.project.load_toml(PROJECT), "dev")


def install(session: nox.Session, *extras: str) -> None:
    """Only when something changed: even a needless install takes pip seconds."""
    wanted = hashlib.sha256(f"{PROJECT}{extras}".encode() + PROJECT.read_bytes()).hexdigest()
    stamp = Path(session.virtualenv.location, "installed")
    if not stamp.exists() or stamp.read_text() != wanted:
        session.install("-e", ".", *extras)
        stamp.write_text(wanted)


def torchwhen(session: nox.Session, command: str, *extras: str) -> None:
    """`session.run` hides the exit status, and here it is the answer."""
    install(session, *extras)
    arguments = [Path(session.bin, "torchwhen"), command, *session.posargs]
    status = subprocess.call(arguments, cwd=session.invoked_from)
    if status == 3 and command in ("bisect", "explain"):
        session.skip("inconclusive, for the reason above")
    if status not in (0, 4):
        session.error(f"torchwhen ended with exit status {status}")


@nox.session
def matrix(session: nox.Session) -> None:
    """Run every case, bisect each change to a release, and render the reports."""
    torchwhen(session, "matrix")


@nox.session
def bisect(session: nox.Session) -> None:
    """Bisect a case by name, or any file."""
    torchwhen(session, "bisect")


@nox.session
def explain(session: nox.Session) -> None:
    """Bisect, and then find the call that is to blame."""
    torchwhen(session, "explain")


@nox.session
def report(session: nox.Session) -> None:
    """Render the reports again from the last matrix."""
    torchwhen(session, "report")


@nox.session
def lock(session: nox.Session) -> None:
    """Pin conda-forge's Pythons again."""
    torchwhen(session, "lock", "conda-lock")


@nox.session
def images(session: nox.Session) -> None:
    """Build the CPU and CUDA images of the docker runner."""
    torchwhen(session, "images")


@nox.session
def lint(session: nox.Session) -> None:
    """Ruff on all code, and on the source strict mypy and the import contracts."""
    install(session, *DEV)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests, with a bisect on real wheels among them."""
    install(session, *DEV)
    # The tests start the command hundreds of times, which is twice as slow with no bytecode.
    compiling = {"PYTHONDONTWRITEBYTECODE": None}
    session.run(
        "pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs, env=compiling
    )
