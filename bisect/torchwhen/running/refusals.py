"""Read from a failure that a package is missing, or that one does not work with this torch."""

import re
from dataclasses import dataclass

from torchwhen.envs.environment import Environment
from torchwhen.model.attempt import Attempt

_FRAME = re.compile(r'(?m)^  File "(?:[^"]*/site-packages/)?([^"]+)", line \d+, in (\S+)')
_PYTESTS_FRAME = re.compile(r"(?m)^(?:\S*/site-packages/)?(\S+\.py):\d+: (?:in (\S+))?")
_PYTHONS_OWN = re.compile(r"<|(.*/)?python3\.\d+/")
_MISSING = re.compile(r"(?m)^(?:E +)?ModuleNotFoundError: No module named '([\w.]+)'")
_LOOKED_IN = re.compile(r"(?:cannot import name \S+ from|No module named|module) '(\w+)")
_WANTS = r"(?:requir|\bneed|upgrade|at least|minimum|too old|not supported|unsupported|compatible)"
_A_TORCH = r"torch\b[^\n/]{0,40}?(?:\d\.\d|version)"
_STATES_A_VERSION = re.compile(
    rf"(?i){_WANTS}[^\n]{{0,80}}{_A_TORCH}|{_A_TORCH}[^\n]{{0,80}}{_WANTS}"
)
# What a package raises when it goes on without the torch that it turned down.
_HALF_IMPORTED = ("ImportError", "ModuleNotFoundError", "NameError")


@dataclass(frozen=True)
class Missing:
    module: str
    asked_by: str | None  # torch or another package; None for the user's own code


class Blame:
    def __init__(self, environment: Environment) -> None:
        pinned = {pin.name for pin in environment.recipe.pins}
        layers = {name: layer for name, layer in environment.packages.items() if name in pinned}
        self._layers = layers | {"torch": environment.torch}

    def missing(self, attempt: Attempt) -> Missing | None:
        """torch may word it in its own way, but the first exception is still in the stack."""
        for module in _MISSING.findall(attempt.stack)[::-1]:
            if not self._package_of(module.partition(".")[0]):
                inner = self._inner_frames(attempt)
                return Missing(module, inner[0][0] if inner else None)
        return None

    def refusing(self, attempt: Attempt) -> set[str]:
        """The packages that failed as they were imported, or that want another torch.

        Any other failure inside a package may be torch's bug, and need that very version to show.
        """
        frames = self._inner_frames(attempt)
        if not frames or not attempt.failed or attempt.hit_a_limit:
            return set()
        packages = {package for package, _ in frames} - {"torch"}
        if attempt.cause in ("AttributeError", *_HALF_IMPORTED):
            named = {
                self._package_of(name) or "torch" for name in _LOOKED_IN.findall(attempt.message)
            }
            if named := named - {"torch"}:  # it no longer has what torch or a package looks for
                return packages | named
        importing = any(name != "torch" and function == "<module>" for name, function in frames)
        half_imported = attempt.cause in _HALF_IMPORTED
        if importing or half_imported or attempt.lacks == "api" or wants_another_torch(attempt):
            return packages
        return set()

    def _inner_frames(self, attempt: Attempt) -> list[tuple[str, str]]:
        """The package and function of each frame below the user's code, innermost first."""
        frames = []
        last = attempt.stack.rpartition("(most recent call last):")[2]
        for file, function in (_FRAME.findall(last) or _PYTESTS_FRAME.findall(last))[::-1]:
            top = file.partition("/")[0].removesuffix(".py")
            if package := "torch" if "/torch/" in f"/{file}" else self._package_of(top):
                frames.append((package, function))
            elif not _PYTHONS_OWN.match(file):
                break
        return frames

    def _package_of(self, module: str) -> str | None:
        for name, layer in self._layers.items() if module.isidentifier() else ():
            if (layer.files / module).is_dir() or (layer.files / f"{module}.py").is_file():
                return name
        return "torch" if module == "torch" else None


def wants_another_torch(attempt: Attempt) -> bool:
    """Some packages only print it as they are imported, and fail later."""
    printed = attempt.stderr.partition("Traceback (most recent call last)")[0]
    lines = [line for line in printed.splitlines() if "deprecat" not in line.lower()]
    return any(map(_STATES_A_VERSION.search, [attempt.message, *lines]))
