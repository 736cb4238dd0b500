"""Whether a few words of a report say that something works or that it fails."""

import re
from enum import Enum, auto

_WORKS = (
    r"work(?:s|ed|ing)?(?! ?-?around)|fine|ok(?:ay)?|all ?right|pass(?:es|ed|ing)?|succe\w+|good"
    r"|correct(?:ly)?|as expected|expected(?= *(?:output|result|behavio|\)|:|$))"
    r"|fix(?:es|ed)|cure[sd]|solve[sd]|resolve[sd]|go(?:es)? away|went away|disappear\w*|gone"
    r"|properly|normal(?:ly)?|fast(?:er)?|used to|unaffected|supported"
)
_FAILS = (
    r"fail\w*|crash\w*|rais\w+|throw\w*|\w*errors?|exceptions?|broken?|breaks?|regress\w*|wrong\w*"
    r"|incorrect\w*|slow\w*|seg\w* ?fault\w*|hangs?|leak\w*|bug(?:gy|s)?|bad|issues?|problems?"
    r"|repro\w*|happen\w*|occur\w*|introduc\w+|affect\w*|nans?|persists?|stopped|observed?|worse"
    r"|unexpected\w*|inconsistent\w*|unsupported"
)
_VERDICT = re.compile(rf"\b(?:(?P<works>{_WORKS})|{_FAILS})\b|(?P<tick>[✅✔✓])|❌", re.IGNORECASE)
NEGATION = re.compile(r"\b(?:not?|never|without|cannot|unable|stopped)\b|n['\u2019]t\b", re.I)
_WISH = re.compile(r"\b(?:should|ought|supposed|expect(?:ed)? (?:it|this) to|would)\b", re.I)
_CURED = re.compile(r"fix|cure|solve|go(?:es)? away|went|disappear|gone", re.IGNORECASE)
_ASIDE_HEADING = re.compile(r"expected|work-?around|ablation|alternative", re.IGNORECASE)
_ASIDE = re.compile(
    r"\bshould\b|\bexpect(?:ed)?\b|\bused to\b|\bpreviously\b|\bunrelated\b|\bwork-?around\b"
    r"|\b(?:different|another|separate) (?:error|issue|problem|bug)|\bfor (?:comparison|reference)"
    r"|\b(?:correctly|properly|rightly) (?:rais|throw|fail|error|reject)"
    r"|\b(?:if|when) (?:I|you|we) (?:instead|change|remove|replace|switch|comment)"
    r"|\bas an aside\b|\bside note\b|\bby the way\b|\b(?:proper|clear|helpful) error",
    re.IGNORECASE,
)
_ACTUAL = re.compile(r"\b(?:but|however|actual\w*|now|currently|instead(?! of))\b", re.IGNORECASE)


class Tone(Enum):
    GOOD = auto()
    BAD = auto()

    @property
    def opposite(self) -> Tone:
        return Tone.BAD if self is Tone.GOOD else Tone.GOOD


def tone(words: str) -> Tone | None:
    """None where the words do not say, or say both."""
    tones, start = set(), 0
    for found in _VERDICT.finditer(words):
        before, start = words[max(start, found.start() - 30) : found.start()], found.end()
        if found[0].lower() == "stopped":
            return Tone.BAD
        said = Tone.GOOD if found["works"] or found["tick"] else Tone.BAD
        if NEGATION.search(before):
            said = said.opposite
        if _CURED.match(found[0]) or NEGATION.search(before):
            return said  # "the error is fixed" and "does not raise an error" name the error too
        tones.add(said)
    return tones.pop() if len(tones) == 1 and not _WISH.search(words) else None


def is_aside(lead: str, heading: str = "") -> bool:
    """Do these words introduce what ought to happen, or what happens to some other code?"""
    sentence = re.split(r"[.!?] ", lead[-400:])[-1]
    last = [found.end() for found in _ASIDE.finditer(sentence)][-1:]
    if last and re.search(r"(?i)\bas expected\b", sentence):
        return True
    if _ACTUAL.search(sentence, *last):
        return False
    return bool(last or _ASIDE_HEADING.search(heading))
