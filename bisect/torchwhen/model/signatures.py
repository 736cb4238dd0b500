"""Whether two failures are the same failure."""

import re

from torchwhen.model.attempt import Attempt
from torchwhen.model.messages import wording

# Corrupt memory raises any of the other signals, anywhere later. These come at the faulty call.
_EXACT_SIGNALS = {"SIGFPE", "SIGILL"}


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
