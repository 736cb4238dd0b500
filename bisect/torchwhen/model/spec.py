"""SPEC: a way to name several releases."""

import re
from collections.abc import Callable, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from torchwhen.common.errors import BadInput
from torchwhen.common.text import suggestion
from torchwhen.model.release import parse_release

Selector = Callable[[Sequence[Version]], list[Version]]

NIGHTLY = re.compile(
    r"(?i)nightly(?:\s*[:-]\s*(\d{4}-?\d\d-?\d\d))?|(?:torch==|v)?[\d.]+dev(\d{8})(?:\+(?!own)\w+)?"
)
CANDIDATE = re.compile(r"(?i)rc|[\d.]+(\+rc|rc\d+)")
_PATH = re.compile(r".*/.*|.*\.whl|python[\d.]*|\.?venv|.*\+own[\d.]*")


def is_unpublished(name: str) -> bool:
    return any(pattern.fullmatch(name.strip()) for pattern in (NIGHTLY, CANDIDATE, _PATH))


def split_spec(spec: str) -> tuple[str, list[str]]:
    """The part that picks published releases; and the nightlies, candidates and paths."""
    parts = [part.strip() for part in spec.split(",")]
    rest = ",".join(part for part in parts if not is_unpublished(part))
    return rest, list(filter(is_unpublished, parts))


def parse_spec(spec: str) -> Selector:
    """A function that picks the named releases out of the published ones, which are in order."""
    text, others = split_spec(spec)
    text = text.lower()
    if others and not text:
        return lambda _: []
    if text == "all":
        return list
    if text == "minors":
        return lambda known: list({(v.major, v.minor): v for v in known}.values())
    if last := re.fullmatch(r"last\s*:\s*([1-9]\d{0,5})", text):
        return lambda known: list(known[-int(last[1]) :])
    names = text.replace(",", " ").split()
    if names and all(name == "latest" or parse_release(name) for name in names):
        return lambda known: sorted({find_release(name, known) for name in names})
    try:
        if names:
            allowed = SpecifierSet(text)
            return lambda known: [version for version in known if version in allowed]
    except InvalidSpecifier:
        pass
    raise BadInput(
        f"{spec!r} names no releases.{suggestion(text, ['all', 'minors'])}"
        " Use all, minors, last:N, a list (1.13,2.0.1) or a range (>=2.0,<2.4)."
    )


def find_release(text: str, known: Sequence[Version]) -> Version:
    if text.strip().lower() == "latest":
        return known[-1]
    version = parse_release(text)
    if version is None:
        raise BadInput(
            f"{text!r} is not a release. Write one like 2.1.1, latest, rc or nightly:2026-12-31,"
            " or the path of a wheel or an interpreter."
        )
    if version not in known:
        older = [str(v) for v in known if v < version][-1:]
        newer = [str(v) for v in known if v > version][:1]
        raise BadInput(
            f"There is no torch release {text.strip()}; nearest: {' and '.join(older + newer)}."
            " `torchwhen releases` lists them all."
        )
    return version
