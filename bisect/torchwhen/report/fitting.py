"""GitHub refuses a job summary of over 1 MiB, so each part of a page has a share of that."""

from collections.abc import Iterable, Iterator

from torchwhen.common.text import plural


def fitted(pieces: Iterable[str], most_bytes: int, noun: str) -> Iterator[str]:
    """The pieces that fit, each whole, and then a paragraph that counts the others."""
    left_out = 0
    for piece in pieces:
        if (needed := len(piece.encode()) + 2) <= most_bytes:
            most_bytes -= needed
            yield piece
        else:
            left_out += 1
    if left_out:
        yield f"\n*Too long for this page: matrix.html has {plural(left_out, f'more {noun}')}.*"
