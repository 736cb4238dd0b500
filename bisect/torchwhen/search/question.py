"""What the user asked, and the ways in which the ends that they named can stop a search."""

from dataclasses import dataclass, field

from torchwhen.model.attempt import Attempt
from torchwhen.model.claims import Claims
from torchwhen.search.history import History, coarse_to_fine

_REMEDIES = {
    "package": "A package is missing: add it with --with.",
    "dependency": "A package is missing from the environment: add it with --with.",
    "name": "The script uses a name that it does not define.",
    "file": "The file {} is missing, which is no fault of torch's: put it in place.",
    "folder": "It saves into the folder {}, which does not exist: make it.",
    "variable": "The variable {0} is not set: pass it with --env {0}=VALUE.",
    "gpu": "The script needs CUDA: run it with --device cuda, on a host with a GPU.",
    "ranks": (
        "The variable {} is not set. To start several ranks, add a comment such as"
        " `# torchrun --nproc_per_node 2` to the script; or pass each variable with --env."
    ),
}
_SET_BY_TORCHRUN = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_SHARED_BY_EVERY_RELEASE = ("package", "name", "file", "folder", "variable")


@dataclass(frozen=True)
class Question:
    good: int | None = None
    bad: int | None = None
    match: str | None = None
    declared: str | None = None  # the case's own pattern for its failure
    hints: tuple[int, ...] = ()  # releases to try first
    suspect: int | None = None  # the release on which a report saw it
    claims: Claims = field(default_factory=Claims)

    def span(self, count: int) -> tuple[int, int]:
        """The oldest and the newest release that may run."""
        if self.good is None:
            return 0, count - 1
        other = count - 1 if self.bad is None else self.bad
        return min(self.good, other), max(self.good, other)

    def order(self, count: int) -> list[int]:
        """Every release that may run, the likeliest first."""
        rest = coarse_to_fine(*self.span(count))
        return list(dict.fromkeys([*(hint for hint in self.hints if hint in rest), *rest]))

    def require_ends_pass(self, history: History) -> None:
        """For metrics other than the outcome, where `--bad` is slow or prints something else."""
        for end, label in ((self.good, "--good"), (self.bad, "--bad")):
            if end is not None:
                require_pass(history, end, label)


class Inconclusive(Exception):
    """The search cannot go on; the message says why."""


def require_pass(history: History, release: int, label: str) -> None:
    attempt = history.first(release)
    if attempt.outcome != "pass":
        raise contradiction(history, release, label, attempt)


def require_a_runnable_script(history: History, release: int) -> None:
    """Stop at the first release if it shows a fault that every release will share."""
    attempt = history.first(release)
    if attempt.lacks in _SHARED_BY_EVERY_RELEASE or attempt.wanted_a_gpu:
        raise contradiction(history, release, "torch", attempt)


def contradiction(history: History, release: int, label: str, attempt: Attempt) -> Inconclusive:
    happened = f"gives {attempt}".rstrip(".") if attempt.ran else f"cannot run: {attempt.detail}"
    return Inconclusive(f"{label} {history.names[release]} {happened}. {_remedy(attempt)}".strip())


def _remedy(attempt: Attempt) -> str:
    if attempt.wanted_a_gpu:
        return _REMEDIES["gpu"]
    if attempt.lacks == "variable" and attempt.lacking in _SET_BY_TORCHRUN:
        return _REMEDIES["ranks"].format(attempt.lacking)
    return _REMEDIES.get(attempt.lacks or "", "").format(attempt.lacking)
