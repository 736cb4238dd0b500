"""What a report shows the script printing, what it expected, and what it complains of."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from torchwhen.model.claims import Symptom

from .passages import DOCSTRING, Passage, Role
from .quoted_errors import WARNING, shows_failure
from .tone import NEGATION, Tone, tone
from .versions import named_in

_LONGEST = 20_000
_NOT_PRINTED = re.compile(
    r"^(?:Collecting environment|PyTorch version: .*\nIs debug|\[(?:pip3?|conda)\] |Architecture:)"
    r"|^[\w-]+==\d",
    re.MULTILINE,
)
_COMMAND = re.compile(
    r"^(?:[^\n$]{0,60}\$ |(?:\S+ ){0,5}(?:python[\d.]*|torchrun|pip3?) ).*\n?", re.MULTILINE
)
_WANTED = re.compile(r"\b(?:expect(?:ed|ing|s)?|should|desired|correct (?:out|res|val|ans))", re.I)
_GOT = re.compile(r"\b(?:actual\w*|but|however|instead|got|observed|current\w*|now)\b", re.I)
_ELSEWHERE = re.compile(r"environment|versions|work-?around", re.IGNORECASE)
_VALUE = r"(?:tensor\(|array\(|torch\.Size\(|[-+]?\d|\[|\(-?\d|True\b|False\b|-?inf\b|nan\b)"
_LABELLED = re.compile(
    r"\b(?:(?P<wanted>expect(?:ed|s)?|should (?:be|print|return|give|output))"
    r"|actual|got|get|prints|outputs?|returns|gives)(?: (?:output|result|value))?(?: is| to be)?"
    rf"(?::? +`(?P<quoted>{_VALUE}[^`]*)`|:? +(?P<bare>{_VALUE}.*))",
    re.IGNORECASE,
)
_WHOLE_VALUE = re.compile(r"(?:\w+(?:\.\w+)?)?[(\[].*[)\]]|[-+.\deE]*\d|\w+")
_SYMPTOMS: dict[Symptom, str] = {
    "memory-growth": (
        r"\bmem(?:ory)?[ -]?leak|\bleak\w* (?:\w+ ){0,2}memory|\b(?:more|higher|excessive)"
        r" (?:\w+ )?(?:memory|ram)\b|\b(?:memory|ram|rss)\b(?: \w+){0,3} (?:increas|grow|grew"
        r"|regress|blow|doubl)|\b(?:increas\w+|growing) (?:\w+ ){0,2}memory"
    ),
    "slow-down": (
        r"\bslow(?:er|ly|ness|s down|ed down|[ -]?downs?)?\b|\btak\w+ (?:\S+ ){0,3}longer"
        r"|\b(?:perf\w*|speed|latency|throughput|time) (?:regress|degrad|drop)"
        r"|\b(?:regress|degrad|drop)\w* (?:in|of) (?:\w+ )?(?:perf|speed|throughput)"
    ),
    "wrong-value": (
        r"\bwrong|\bincorrect|\binconsisten|\bmismatch|\bnans?\b|\binaccura|\bgarbage\b"
        r"|\b(?:different|unexpected|invalid) (?:\w+ )?(?:results?|outputs?|values?|gradients?)"
        r"|\b(?:results?|outputs?|values?) (?:\w+ )?(?:differ|change)|\bdiscrepanc"
        r"|\b(?:giv|return|produc)\w+ (?:an? )?(?:unexpected|different)|\bbehaves? differently"
        r"|\b(?:is|are) different\b|\bchanges? (?:the )?(?:result|output|value)|\bsilently\b"
        r"|\b(?:accuracy|precision|numerical|correctness) (?:regress|issue|loss|diff|drop)"
    ),
}


def shown_outputs(passages: Sequence[Passage], bad: Sequence[str]) -> tuple[str, str]:
    """The output that is shown as the script's, and that which is shown as right.

    `bad` is the releases that are reported to have the bug.
    """
    shown: dict[bool, str] = {}
    replies = "\n".join(p.text for p in passages if p.role is Role.REPLY and not shows_failure(p))
    if replies:
        shown[False] = re.sub(r"(?m)^Out\[\d+\]: ?", "", replies)
    for is_wanted, text in (*_blocks(passages, bad), *_in_words(passages)):
        shown.setdefault(is_wanted, text)
    wrong, expected = (_tidy(shown.get(is_wanted, "")) for is_wanted in (False, True))
    return wrong, "" if expected == wrong else expected


def _tidy(text: str) -> str:
    text = WARNING.sub("", text).strip()  # those go to standard error
    return text if len(text) <= _LONGEST else text[:_LONGEST].rpartition("\n")[0]


def _blocks(passages: Sequence[Passage], bad: Sequence[str]) -> Iterator[tuple[bool, str]]:
    for passage, following in zip_longest(passages, passages[1:]):
        if passage.role is not Role.OUTPUT or passage.after is not Role.CODE:
            continue
        if _NOT_PRINTED.search(passage.text) or _ELSEWHERE.search(passage.heading):
            continue
        text = _COMMAND.sub("", passage.text).strip()
        # Under "Expected behavior", some show what they got, and then say that it is wrong.
        is_disowned = _WANTED.search(passage.heading) and passage.lead == passage.heading
        is_disowned = is_disowned and following and following.heading == passage.heading
        if is_disowned and following.role is Role.PROSE and tone(following.text) is Tone.BAD:
            continue
        if text and not shows_failure(passage):
            yield _is_wanted(passage, bad), text


def _is_wanted(passage: Passage, bad: Sequence[str]) -> bool:
    sentence = re.split(r"[.!?] ", passage.lead)[-1]
    if bad and len(named := named_in(sentence)) == 1:  # "Output of 1.0.1:"
        return not any(f"{release}.".startswith(f"{min(named)}.") for release in bad)
    wishes = [found.end() for found in _WANTED.finditer(sentence)]
    if _GOT.search(sentence, *wishes[-1:]) and tone(sentence) is not Tone.GOOD:
        return False
    return bool(wishes or _WANTED.search(passage.heading)) or tone(sentence) is Tone.GOOD


def _in_words(passages: Sequence[Passage]) -> Iterator[tuple[bool, str]]:
    printed = []
    for passage in passages:
        if not passage.is_words:
            continue
        follows_print = passage.role is Role.COMMENT and "print(" in passage.lead
        if passage.role is Role.COMMENT and not follows_print and passage.heading != DOCSTRING:
            continue
        if follows_print and re.match(_VALUE, passage.text) and _is_value(passage.text):
            printed.append(passage.text)
        for clause in re.split(r"\n|,? (?:but|and) |[;,] (?=[a-z]+[: ])", passage.text):
            if found := _LABELLED.search(clause):
                value = found["quoted"] or found["bare"].rstrip(".")
                if found["quoted"] or (passage.role is Role.COMMENT and _is_value(value)):
                    yield bool(found["wanted"]), value
    if printed:
        yield False, "\n".join(printed)


def _is_value(text: str) -> bool:
    return bool(_WHOLE_VALUE.fullmatch(text.replace("\n", " ")))


def symptom(passages: Sequence[Passage]) -> Symptom | None:
    """The first complaint counts, since a report opens with its title."""
    for passage in passages:
        # "Slower, but exact" in a program's comment is no complaint; with a release, it is.
        about_a_release = re.search(r"(?i)torch\W{0,3}\d|regress|\b[12]\.\d+\.\d", passage.text)
        if passage.role is not Role.PROSE and not (passage.is_words and about_a_release):
            continue
        complaints = [
            (found.start(), kind)
            for kind, pattern in _SYMPTOMS.items()
            for found in re.finditer(pattern, passage.text, re.IGNORECASE)
            if not NEGATION.search(passage.text, max(0, found.start() - 12), found.start())
        ]
        if complaints:
            return min(complaints)[1]
    return None
