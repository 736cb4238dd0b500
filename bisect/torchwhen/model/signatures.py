"""Whether two failures are the same failure."""

import re
from difflib import SequenceMatcher

from torchwhen.model.attempt import Attempt
from torchwhen.model.claims import QuotedError
from torchwhen.model.messages import wording

# Corrupt memory raises any of the other signals, anywhere later. These come at the faulty call.
_EXACT_SIGNALS = {"SIGFPE", "SIGILL"}
_RAISED = re.compile(r"(?m)^\s*(?:\w+\.)*([A-Z]\w*)(?:: (.*))?$")
_QUOTED_NAME = re.compile(r"""(?<=['"`])[\w.:]+(?=['"`])|\b\w+(?:_|::)\w+""")
_DTYPE = re.compile(r"(?:float|int|complex)\d*|half|double|long|bool|byte|bfloat")
_TELLING_WORDS = 4  # so many identify an error, whatever its type
_SHARE_OF_WORDS = 0.8


def alike(one: Attempt, other: Attempt) -> bool:
    if one.outcome != other.outcome:
        return False
    if one.outcome == "crash":
        return not _clearly_differ(one, other)
    if one.outcome in ("wrong", "error"):
        return one.cause == other.cause and _same_statement(one, other) and _same_words(one, other)
    if one.outcome == "timeout":
        return all(a == b for a, b in zip(one.lines, other.lines, strict=False))
    return True


def is_reworded(one: Attempt, other: Attempt) -> bool:
    """One statement raises on both, and either the message or the exception's type is new.

    No text tells a rewording from a second error, so this is a change to show, never a match.
    """
    if one.outcome not in ("wrong", "error") or not _same_statement(one, other):
        return False
    if one.cause == other.cause:
        return not _same_words(one, other)
    return _same_words(one, other) and bool(words_of(one))


def alike_or_reworded(one: Attempt, other: Attempt) -> bool:
    return alike(one, other) or is_reworded(one, other)


def words_of(attempt: Attempt) -> str:
    return wording(attempt.message, is_assertion=attempt.outcome == "wrong")


def _same_statement(one: Attempt, other: Attempt) -> bool:
    return (one.outcome, one.lines, one.lacks) == (other.outcome, other.lines, other.lacks)


def _same_words(one: Attempt, other: Attempt) -> bool:
    return one.message == other.message or words_of(one) == words_of(other)


def _clearly_differ(one: Attempt, other: Attempt) -> bool:
    if not one.lines or not other.lines or one.lines == other.lines:
        return False
    exact = not _EXACT_SIGNALS.isdisjoint((one.cause, other.cause))
    apart = bool(one.functions and other.functions) and not (
        one.functions[-1] in other.functions or other.functions[-1] in one.functions
    )
    return exact or apart or one.importing != other.importing


def matches(pattern: str, attempt: Attempt) -> bool:
    """Tracebacks quote the script, so an exception is matched by its type and message alone."""
    said = f"{attempt.cause}: {attempt.message}"
    if not attempt.message and attempt.outcome != "wrong":
        said = f"{attempt.stderr}\n{attempt.stdout}"
    return attempt.failed and bool(re.search(pattern, f"{attempt}\n{said}", re.MULTILINE))


def is_about_torch(attempt: Attempt) -> bool:
    """A failure worth following: the script got all that it asked for, and still failed."""
    return attempt.failed and attempt.lacks is None


def is_cleaned_up(older: Attempt, newer: Attempt) -> bool:
    """A crash that became an exception."""
    return older.outcome == "crash" and newer.outcome == "error" and is_about_torch(newer)


def is_quoted(quote: QuotedError, attempt: Attempt) -> bool:
    """Whether this is the failure that a report quotes, which may be cut short or retyped."""
    if quote.kind != "exception":
        return attempt.outcome == {"crash": "crash", "hang": "timeout"}[quote.kind]
    if attempt.outcome not in ("error", "wrong", "oom"):
        return False
    # A wrapper such as "backend='inductor' raised:" says nothing of the failure inside it.
    only_wraps = quote.causes and (not quote.message or quote.message.endswith(":"))
    quoted = [*quote.causes] if only_wraps else [(quote.type, quote.message), *quote.causes]
    raised = [(attempt.cause, attempt.message), *_RAISED.findall(attempt.stack + attempt.message)]
    return any(_says_the_same(*one, *other) for one in quoted for other in raised)


def _says_the_same(quoted_type: str, quoted: str, raised_type: str, raised: str) -> bool:
    wanted, said = _plain_words(quoted), _plain_words(raised)
    if quoted_type != raised_type and len(wanted) < _TELLING_WORDS:
        return False
    # One operator's or dtype's error reads much like another's.
    names = {
        *_plain_words(" ".join(_QUOTED_NAME.findall(quoted))),
        *filter(_DTYPE.fullmatch, wanted),
    }
    if not names.issubset(said):
        return False
    blocks = SequenceMatcher(None, wanted, said, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) >= _SHARE_OF_WORDS * len(wanted)


def _plain_words(message: str) -> list[str]:
    """A report from a GPU names that device where the CPU's message names its own."""
    words = wording(message[:2000], is_assertion=False).split()
    return [word for word in words if word not in ("cpu", "cuda")]
