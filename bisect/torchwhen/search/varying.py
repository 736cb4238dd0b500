"""The parts of a script's output that differ between runs on one release."""

import re
from collections import defaultdict
from itertools import count

from torchwhen.search.printed import TOKEN, same_output

_MOST_SHAPES = 200
_ANY_NUMBER, _ANYTHING = " number", " anything"  # no token has a space
_Shape = tuple[str, ...]


class Varying:
    """A place that varied in one line is left out of every line of the same shape."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.examples: list[tuple[str, str]] = []  # of lines that varied
        self._shapes: dict[int, set[_Shape]] = defaultdict(set)  # by their number of tokens
        self._masked: dict[str, str] = {}

    def same(self, one: str, other: str) -> bool:
        return same_output(self.mask(one), self.mask(other), self.tolerance)

    def mask(self, stdout: str) -> str:
        if self._shapes and stdout not in self._masked:
            self._masked[stdout] = "\n".join(map(self._mask_line, stdout.split("\n")))
        return self._masked.get(stdout, stdout)

    def learn(self, one: str, other: str) -> bool:
        """From two runs on one release. False if they differ in more than single words."""
        lines = one.split("\n"), other.split("\n")
        for a, b in zip(*lines, strict=False) if len(lines[0]) == len(lines[1]) else ():
            if same_output(self._mask_line(a), self._mask_line(b), self.tolerance):
                continue
            tokens = list(TOKEN.finditer(a)), list(TOKEN.finditer(b))
            if len(tokens[0]) != len(tokens[1]) or len(self.examples) >= _MOST_SHAPES:
                return False
            self._shapes[len(tokens[0])].add(tuple(map(self._part, *tokens, strict=True)))
            self.examples.append((a, b))
        self._masked.clear()
        return self.same(one, other)

    def _part(self, a: re.Match[str], b: re.Match[str]) -> str:
        if not same_output(a[0], b[0], self.tolerance):
            return _ANYTHING
        return _ANY_NUMBER if a[1] else a[0]

    def _mask_line(self, line: str) -> str:
        tokens = list(TOKEN.finditer(line))
        varying = {
            at
            for shape in self._shapes.get(len(tokens), ())
            if all(map(_fits, shape, tokens, strict=True))
            for at, part in enumerate(shape)
            if part == _ANYTHING
        }
        places = count()
        return TOKEN.sub(lambda token: "<varies>" if next(places) in varying else token[0], line)


def _fits(part: str, token: re.Match[str]) -> bool:
    return part in (_ANYTHING, token[0]) or (part == _ANY_NUMBER and bool(token[1]))
