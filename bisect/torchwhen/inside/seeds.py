"""Seed each source of random numbers as it is imported, so that outputs can be compared.

A script that seeds one itself does so later, and so has the last word.
"""

import atexit
import os
import re
from typing import Any, Callable, Dict

from . import events
from .imports import after_import

_SEED = 20170119  # any number that a script is unlikely to choose
# Only torch can be asked for its seed. For the others, the script's text has to tell.
_SEEDS_ALL = r"|set_seed\(|seed_everything\("
_SEEDS = {
    "random": r"(?<![\w.])(random\.)?seed\(" + _SEEDS_ALL,
    "numpy": r"\.random\.seed\(" + _SEEDS_ALL,
}

_was_drawn_from: Dict[str, Callable[[], bool]] = {}


def install() -> None:
    if events.job()["seed"]:
        after_import("random", _seed_python)
        after_import("numpy.random", _seed_numpy)
        after_import("torch", _seed_torch)
        atexit.register(_report)


def _seed() -> int:
    """Ranks that are left unseeded draw different numbers, and still must."""
    return _SEED + int(os.environ.get("TORCHWHEN_RANK", 0))


def _seed_python(random: Any) -> None:
    random.seed(_seed())
    state = random.getstate()
    _was_drawn_from["random"] = lambda: random.getstate() != state


def _seed_numpy(random: Any) -> None:
    from random import Random

    random.seed(_seed())
    entropy = Random(_seed())  # for default_rng(), which would ask the system
    for name in ("bit_generator", "_bit_generator"):
        if hasattr(random, name):
            getattr(random, name).randbits = entropy.getrandbits

    def state() -> object:
        _, key, position = random.get_state()[:3]
        return key.tobytes(), position, entropy.getstate()

    seeded = state()
    _was_drawn_from["numpy"] = lambda: state() != seeded


def _seed_torch(torch: Any) -> None:
    torch.manual_seed(_seed())
    state = torch.get_rng_state()
    _was_drawn_from["torch"] = lambda: (
        torch.initial_seed() == _seed() and not torch.get_rng_state().equal(state)
    )


def _report() -> None:
    job, source = events.job(), ""
    if not job["command"]:
        with open(job["path"], encoding="utf-8") as file:
            source = file.read()
    for name, was_drawn_from in _was_drawn_from.items():
        if was_drawn_from() and not (name in _SEEDS and re.search(_SEEDS[name], source)):
            events.emit("seeded", name=name)
