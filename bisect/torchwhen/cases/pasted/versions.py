"""The releases of torch that a report says are bad and good, and the Python that it names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchwhen.model.release import OLDEST_PYTHON, Python

from .passages import Passage, Role, has_prose
from .tone import NEGATION, Tone, tone

_NUMBER = (
    r"v?(?P<minor>\d{1,2}\.\d{1,2})(?P<patch>\.\d{1,2})?(?!\d)(?P<any>\.[x*])?"
    r"(?P<early>\.?dev\d*|a0|-?rc\d*|[ -]nightly)?(?P<build>\+[\w.]*\w)?"
)
_POSSIBLE = re.compile(r"0\.[1-4]|1\.(?:\d|1[0-3])|2\.[12]?\d")
_TORCH = r"(?<![\w-])(?:py)?torch"
# Most trusted first: the template's field, the interpreter's answer, a list of packages.
_FIELDS = [
    re.compile(pattern + _NUMBER, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"{_TORCH}[ _]version(?: \([^)\n]{{0,30}}\))?[*`]{{0,2}} ?[:=][ \t*`]{{0,9}}",
        r"torch\.__version__\)?(?: ?[:=#] ?| is )['\"]?",
        r"^(?:Out\[\d+\]: )?'?(?=\d\.\d+\.\d[\w+.]*'?$)",
        r"^(?:\[\w+\] |[-*] )?(?:py)?torch(?:==| {2,40}|: ?)",
    )
]
_MENTION = re.compile(
    rf"(?:(?P<torch>{_TORCH}|\bpt)`?(?: versions?| releases?| nightly)?(?: is|:)?[ -]?[`(*]{{0,2}}"
    rf"(?P<bound>[<>=]{{1,2}})? ?|(?<![\w./=-])){_NUMBER}",
    re.IGNORECASE,
)
_UNIT = re.compile(r"\w|\.\d| ?(?:%|[x\u00d7]|[mµun]?s|sec\w*|min\w*|[kmg]i?b|times)(?!\w)", re.I)
_BEFORE_A_VERSION = re.compile(
    r"(?:\b(?:on|in|since|from|to|with|under|until|before|after|versions?|releases?|between|than"
    r"|vs\.?|using|of|for|and|or)|^\W*)[ `*(<>=]*$",
    re.IGNORECASE,
)
_OTHER_PRODUCT = re.compile(
    r"\b(?:python|cuda|cudnn|rocm|numpy|scipy|onnx\w*|opset|triton|transformers|lightning|gcc|nccl"
    r"|clang|ubuntu|macos|mkl\w*|onednn|tensorflow|jax|torch[_-]?[a-z]{2,}|timm|diffusers|pip|conda"
    r"|returns?|values?|outputs?|results?|equals?)\W{0,3}(?:(?:versions?|from|to|is|of)\W{1,3})*$",
    re.IGNORECASE,
)
_LISTED = re.compile(r"[ `*]*(?:,|/|&|-|~|,? ?(?:and|or|through|to)|[-=]+>|→)[ `*]*", re.I)
_CLAUSE_END = re.compile(
    r"[;()]|[,:] |\b(?:but|while|whereas|however|although|though|and|then)\b", re.IGNORECASE
)
_COMPARED = re.compile(r"(?:\b(?:than|compared? (?:to|with)|vs\.?|unlike))(?: [io]n)?\W*$", re.I)
_BACK = re.compile(r"\b(?:downgrad|revert|roll\w* back|back to)", re.IGNORECASE)
_ONWARD = re.compile(r"\b(?:upgrad|updat|migrat|switch|mov|bump)\w*\b", re.IGNORECASE)
_UP_TO = re.compile(r"(?:\b(?:before|prior to|older than|earlier than)|<)[ `]*$", re.IGNORECASE)
_SINCE = re.compile(r"\b(?:since|starting (?:from|with|in)|as of)\W*$", re.IGNORECASE)
_PROGRAMS_WORDS = re.compile(r"\w(?:Error|Warning): |^\s*(?:File \"|\[(?:pip3?|conda)\])")
_PYTHONS = [
    re.compile(pattern + r"3\.(\d{1,2})(?!\d)", re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"\bpython version[*`]{0,2} ?:[ \t*`]{0,9}",
        r"^Python (?=\S+ [(|])",  # the interpreter's greeting
        r"\bpython(?: version)?:?[ =]?`?(?!\S{3,4}/)",
        r"/lib/python",
    )
]


@dataclass(frozen=True)
class Versions:
    bad: tuple[str, ...]
    good: tuple[str, ...]
    unsure: tuple[str, ...]


@dataclass(frozen=True)
class _Mention:
    minor: str
    patch: str  # empty in "2.1"
    is_early: bool  # a nightly, a candidate or a source build
    tone: Tone | None

    @property
    def release(self) -> str:
        return self.minor + (self.patch or ".0")


def named_versions(passages: Sequence[Passage], failing_lead: str) -> Versions:
    """`failing_lead` is the line of prose that introduces the report's error."""
    installed = _installed(passages)
    said = [
        mention
        for passage in passages
        if passage.is_words
        for row in passage.text.split("\n")
        for mention in _mentions(_marked(row, passage), Tone.BAD if row == failing_lead else None)
    ]
    said = [_made_exact(mention, installed, said) for mention in said[:100]]
    bad = [m.release for m in (*installed, *said) if m.tone is Tone.BAD]
    # That a nightly works says nothing of the release that it led to.
    good = [m.release for m in (*said, *installed) if m.tone is Tone.GOOD and not m.is_early]
    judged = {m.release for m in (*said, *installed) if m.tone is Tone.GOOD}
    # A reporter who names one version, and does not say that it works, saw the bug there.
    for group in (installed, [] if bad or not has_prose(passages) else said):
        if len(own := {m.release for m in group if m.is_early or m.release not in judged}) == 1:
            bad = [*(own - set(good)), *bad]
            break
    # Where a release is called both, the first word on it stands: that is the title's.
    first = {m.release: m.tone for m in reversed((*said, *installed)) if m.tone}
    bad = [release for release in bad if release not in good or first[release] is Tone.BAD]
    good = [release for release in good if release not in bad]
    unsure = [m.release for m in (*installed, *said) if m.release not in (*bad, *good)]
    return Versions(*(tuple(dict.fromkeys(side)) for side in (bad, good, unsure)))


def _marked(row: str, passage: Passage) -> str:
    """Under the heading "Versions", a number alone is torch's."""
    is_field = re.search(r"(?i)version|environment", passage.heading) and re.match(r"\d", row)
    return f"torch {row}" if is_field else row


def named_in(row: str) -> set[str]:
    return {mention.minor + mention.patch for mention in _mentions(row, Tone.BAD)}


def named_python(passages: Sequence[Passage]) -> Python | None:
    # A comment's "Python 3.7 lacks this" is about the code, and not where the bug was seen.
    texts = (
        row
        for passage in passages
        for row in passage.text.split("\n")
        if passage.role is not Role.COMMENT or re.search(r"(?i)torch|version:|/lib/", row)
    )
    text = "\n".join(texts)
    for pattern in _PYTHONS:
        if minors := {int(minor) for minor in pattern.findall(text)}:
            python = (3, minors.pop())
            return python if not minors and python >= OLDEST_PYTHON else None
    return None


def _mention(found: re.Match[str], said: Tone | None) -> _Mention:
    return _Mention(found["minor"], found["patch"] or "", bool(found["early"]), said)


def _installed(passages: Sequence[Passage]) -> list[_Mention]:
    """What collect_env and the like printed."""
    for pattern in _FIELDS:
        mentions = [
            _mention(found, tone(passage.lead) if passage.is_output else None)
            for passage in passages
            for found in pattern.finditer(passage.text)
            if _POSSIBLE.fullmatch(found["minor"])
        ]
        if mentions:
            return mentions[:100]
    return []


def _made_exact(mention: _Mention, installed: list[_Mention], said: list[_Mention]) -> _Mention:
    """The "2.1" of someone who has 2.1.2 is that release."""
    has_a_bad_one = any(other.tone is Tone.BAD for other in said)
    for own in installed if not mention.patch else ():
        spoken_of = any((other.minor, other.patch) == (own.minor, own.patch) for other in said)
        if own.minor == mention.minor and not spoken_of and has_a_bad_one:
            return _Mention(own.minor, own.patch, mention.is_early, mention.tone)
    return mention


def _mentions(row: str, default: Tone | None) -> Iterator[_Mention]:
    if not re.search(r"\d\.\d", row):
        return
    if quoted := _PROGRAMS_WORDS.search(row):  # torch's messages name releases too
        row = row[: quoted.end()]
    for sentence in re.split(r"(?<!\bvs)[.!?](?: |$)", re.sub(r"https?://\S+", "", row)):
        groups = _groups(sentence)
        # With the versions masked, "1.12, 1.13 and 2.0" is not cut into clauses.
        masked = sentence
        for group in groups:
            start, end = group[0].start(), group[-1].end()
            masked = masked[:start] + "#" * (end - start) + masked[end:]
        for group in groups:
            tones = _tones(group, masked) or [default] * len(group)
            for found, said in zip(group, tones, strict=True):
                is_marked = any(f["torch"] or f["patch"] or f["build"] for f in group)
                if _POSSIBLE.fullmatch(found["minor"]) and (said or is_marked):
                    yield _mention(found, said)


def _groups(sentence: str) -> list[list[re.Match[str]]]:
    """torch's versions in the sentence. Those that are listed together make a group."""
    groups: list[list[re.Match[str]]] = []
    for found in _MENTION.finditer(sentence):
        if _UNIT.match(sentence, found.end()):
            continue
        is_listed = groups and _LISTED.fullmatch(sentence, groups[-1][-1].end(), found.start())
        if is_listed and (not found["torch"] or _is_torchs(groups[-1][0], sentence)):
            groups[-1].append(found)
        else:
            groups.append([found])
    return [group for group in groups if _is_torchs(group[0], sentence)][:20]


def _is_torchs(found: re.Match[str], sentence: str) -> bool:
    before = sentence[max(0, found.start() - 40) : found.start()]
    if found["torch"] or _OTHER_PRODUCT.search(before):
        return bool(found["torch"])
    is_marked = found[0].startswith("v") or found["build"] or found["early"]
    return bool(
        is_marked
        or _BEFORE_A_VERSION.search(before)
        or (found["patch"] and _ends_in_a_verb(before))
    )


def _ends_in_a_verb(before: str) -> bool:
    """As in "but 2.1.0" or "fails: 2.1.0". After any other word, it is that thing's version."""
    last = before.split()[-1] if before.split() else ""
    return bool(
        tone(last)
        or _CLAUSE_END.search(f"{last} ")
        or NEGATION.search(last)
        or last in ("the", "|")
    )


def _tones(group: list[re.Match[str]], masked: str) -> list[Tone | None]:
    """What the sentence says of each version in the group; empty if it says nothing."""
    start, end = group[0].start(), group[-1].end()
    before, clause, earlier, later = _clauses(masked, start, end)
    said = tone(clause)
    if len(group) == 2 and _is_a_step(before, group):
        first, second = (tuple(map(int, _mention(f, None).release.split("."))) for f in group)
        older = Tone.BAD if said is Tone.GOOD and not _BACK.search(clause) else Tone.GOOD
        return [older, older.opposite] if first < second else [older.opposite, older]
    if said is None:
        if NEGATION.search(clause) and (other := tone(earlier)):
            said = other.opposite  # "It works on 2.0, but not on 2.1."
        elif re.search(r"\bbut not(?: \w+)?\W*$", masked[max(0, start - 20) : start]):
            said = Tone.BAD  # "It can be exported with 2.8 but not 2.9."
        elif _BACK.search(clause):
            said = Tone.BAD if re.search(r"\bfrom\W*$", before) else Tone.GOOD
        else:  # "On 2.1, it raises", "It works (2.0)"
            said = tone(later) or tone(earlier)
            if said is None and (_ONWARD.search(clause) or _SINCE.search(before)):
                said = Tone.BAD
    is_source = re.search(r"\bfrom\W*$", before) and (_ONWARD.search(clause) or "regress" in clause)
    if said and (_COMPARED.search(before) or is_source):
        said = said.opposite
    elif said and (_UP_TO.search(before) or group[0]["bound"] == "<"):
        said = Tone.BAD if said is Tone.GOOD else None  # "It worked before 2.1."
    return [said] * len(group) if said else []


def _is_a_step(before: str, pair: list[re.Match[str]]) -> bool:
    """As in "from 2.0 to 2.1", "between 2.0 and 2.1" and "2.0 -> 2.1"."""
    joint = pair[0].string[pair[0].end() : pair[1].start()]
    if re.search(r"\bbetween\W*$", before) or re.search(r">|→", joint):
        return True
    moved = (
        _ONWARD.search(before)
        or _BACK.search(before)
        or re.search(r"(?i)regress|chang|going", before)
    )
    return bool(moved) and "to" in joint


def _clauses(masked: str, start: int, end: int) -> tuple[str, str, str, str]:
    """The clause up to the versions, all of it, and the clauses on each side that may apply."""
    *earlier, before = _CLAUSE_END.split(masked[max(0, start - 300) : start])
    after, *later = _CLAUSE_END.split(masked[end : end + 300])
    previous = next((clause for clause in reversed(earlier) if clause.strip()), "")
    following = next((clause for clause in later if clause.strip()), "")
    clause = f"{before}#{after}"
    is_contrast = re.match(r"[^#]{0,3}(?:but|while|whereas|however)", masked[end + len(after) :])
    if "#" in following or is_contrast:
        following = ""
    is_contrast = re.search(
        r"\b(?:but|while|whereas|however)\W*$", masked[: start - len(before)][-12:]
    )
    if ("#" in previous or is_contrast) and not NEGATION.search(clause):
        previous = ""
    return before, clause, previous, following
