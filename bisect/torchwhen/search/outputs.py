"""The releases at which what a script prints changed."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchwhen.common.text import plural
from torchwhen.model.attempt import Attempt
from torchwhen.model.timings import without_timings
from torchwhen.search.boundaries import Mark, find_boundary
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.printed import lines_shown, output_diff
from torchwhen.search.question import Inconclusive, Question, require_a_runnable_script
from torchwhen.search.varying import Varying

_MOST_SHOWN_LINES = 30  # of a report's output, that are looked for
_OF_ITS_HOST = re.compile(r"\b\d\.\d+\.\d|\b0x[0-9a-f]{9}|Warning")


def search_output(history: History, question: Question, tolerance: float) -> Answer:
    """The attempts' output must already be `comparable`."""
    search = _Search(history, question, Varying(tolerance))
    while True:
        try:
            return search.answer()
        except _Learned:
            continue
        except Inconclusive as stop:
            return Answer("inconclusive", str(stop))


class _Learned(Exception):
    """More of the output varies than was known, so what has been seen is judged again."""


class _Search:
    def __init__(self, history: History, question: Question, varying: Varying) -> None:
        self.history, self.question, self.varying = history, question, varying
        self.oldest, self.newest = question.span(len(history))
        both = question.good is not None and question.bad is not None
        self.order = [self.newest, self.oldest] if both else question.order(len(history))
        self.shown: list[str] = []  # the report's lines that are followed, in place of all output

    def answer(self) -> Answer:
        history, good, bad = self.history, self.question.good, self.question.bad
        self.question.require_ends_pass(history)
        require_a_runnable_script(history, self.order[0])
        start = self._start()
        if len(history.attempts[start]) < 2:
            history.run(start)
        self._require_steady()
        if all(self._same(start, history.first(release)) for release in self._passing()):
            return self._no_change(start)
        # --bad alone, or a report, asks about that one output.
        is_bad = bad is not None or bool(self.shown) or start == self.question.suspect
        onward = good is not None or not is_bad
        edges = self._walk(start, self.oldest, onward)[::-1] + self._walk(
            start, self.newest, onward
        )
        return Answer(
            "found",
            f"The output changed {'once' if len(edges) == 1 else 'several times'}.",
            tuple(edges),
            notes=(*self._against_the_report(edges), *self._left_out()),
            bad=start if is_bad else None,
            same=self._alike,
        )

    def _passing(self) -> Iterator[int]:
        return (release for release, a in self.history.sweep(self.order) if a.outcome == "pass")

    def _start(self) -> int:
        history, bad = self.history, self.question.bad
        start = bad if bad is not None else next(self._passing(), None)
        if start is None:
            name, first = history.names[self.order[0]], history.first(self.order[0])
            raise Inconclusive(f"The script passes nowhere. {name} gives {first}.")
        reported = _lines(self.question.claims.wrong_output)
        if bad is not None or not reported:
            return start
        # No other run repeats the values of a report that drew random numbers without a seed.
        is_random = history.first(start).seeded
        for release in [start] if is_random else self._passing():
            matched = lines_shown(self._stdout(release), reported, self.varying.tolerance)
            if 2 * len(matched) > len(reported) and not (is_random and matched != reported):
                self.shown = matched
                return release
        if is_random:
            return start
        printed = textwrap.shorten(history.first(start).stdout[:2000], 200) or "nothing"
        raise Inconclusive(
            f"Not reproduced: no release prints what the report shows. {history.names[start]}"
            f" prints: {printed}"
        )

    def _no_change(self, start: int) -> Answer:
        count = sum(map(self.history.passed, self.order))
        if count < 2:
            raise Inconclusive(f"The script passes on {self.history.names[start]} alone.")
        releases = plural(count, "release")
        if self.shown:
            return Answer("no-change", f"It prints what the report shows on all {releases}.")
        for one, other in self.varying.examples[:1]:
            raise Inconclusive(
                f"Part of the output differs between two runs on one release, as in {_brief(one)}"
                f" and {_brief(other)}. The rest is the same on {releases}. --number follows a"
                " number that varies."
            )
        printed = "the same" if self.history.first(start).stdout.strip() else "nothing"
        return Answer("no-change", f"It prints {printed} on {releases}.")

    def _walk(self, start: int, end: int, onward: bool) -> list[Boundary]:
        boundaries: list[Boundary] = []
        step = 1 if end > start else -1
        while True:

            def mark(attempt: Attempt, reference: int = start) -> Mark:
                self._require_steady()
                if attempt.outcome != "pass":
                    return Mark.SKIP
                return Mark.BAD if self._same(reference, attempt) else Mark.GOOD

            found = find_boundary(self.history, mark, range(start, end + step, step))
            if not found or found.kind == "changed":  # nothing beyond it passes
                return boundaries
            old, new = (self.varying.mask(self._stdout(n)) for n in (found.before, found.after))
            boundaries.append(replace(found, kind="changed", outputs=(old, new)))
            if not onward:
                return boundaries
            start = found.after if step == 1 else found.before

    def _stdout(self, release: int) -> str:
        return next(a for a in self.history.attempts[release] if a.outcome == "pass").stdout

    def _prints(self, release: int, lines: list[str]) -> bool:
        return self._has(self._stdout(release), lines)

    def _has(self, stdout: str, lines: list[str]) -> bool:
        return lines_shown(stdout, lines, self.varying.tolerance) == lines

    def _same(self, release: int, attempt: Attempt) -> bool:
        return self._alike(self._stdout(release), attempt.stdout)

    def _alike(self, one: str, other: str) -> bool:
        if self.shown:
            return self._has(one, self.shown) == self._has(other, self.shown)
        return self.varying.same(one, other)

    def _require_steady(self) -> None:
        for release, seen in enumerate(self.history.attempts):
            if not seen or seen[-1].outcome != "pass":
                continue
            name = self.history.names[release]
            if not seen[-1].stdout_is_whole:
                raise Inconclusive(f"On {name} it prints more than the 2 MB that are compared.")
            if self._same(release, seen[-1]):
                continue
            runs = self._stdout(release), seen[-1].stdout
            if not self.shown and self.varying.learn(*runs):
                raise _Learned
            diff = output_diff(*runs, ("one run", "another"), self.varying.tolerance).split("\n")
            varied = " ".join(_brief(line) for line in diff[3:] if line[:1] in ("+", "-"))[:400]
            raise Inconclusive(f"The output differs between two runs on {name}: {varied}")

    def _against_the_report(self, edges: Sequence[Boundary]) -> Iterator[str]:
        claims, names = self.question.claims, self.history.names
        sides = sorted({side for edge in edges for side in (edge.before, edge.after)})
        wrong, expected = self.shown or _lines(claims.wrong_output), _lines(claims.expected_output)
        for lines, what in ((wrong, "shows"), (expected, "expects")):
            if lines:
                on = " and ".join(names[side] for side in sides if self._prints(side, lines))
                yield f"What the report {what} is printed by {on or 'neither side'}."

    def _left_out(self) -> Iterator[str]:
        for one, other in self.varying.examples[:1]:
            yield f"Left out, since it varies between runs: {_brief(one)} and {_brief(other)}."


def _lines(shown: str) -> list[str]:
    """Without timings and versions, which no other machine repeats."""
    lines = (line for line in shown.split("\n") if line.strip() and not _OF_ITS_HOST.search(line))
    return [line for line in lines if without_timings(line) == line][:_MOST_SHOWN_LINES]


def _brief(line: str) -> str:
    return f"`{line.strip()[:120]}`"
