"""Which failure to follow, given the ends that the user named, and what its boundaries say."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from torchwhen.common.text import plural, ranges
from torchwhen.model.attempt import Attempt
from torchwhen.model.claims import QuotedError
from torchwhen.model.signatures import is_about_torch, is_quoted, matches
from torchwhen.search.boundaries import REPEATS, Mark, middle_of
from torchwhen.search.flakiness import ATTEMPTS_TO_CATCH_ONE_IN_FIVE
from torchwhen.search.following import Followed, both_edges, boundaries_towards, conclude
from torchwhen.search.history import Answer, Boundary, History
from torchwhen.search.question import (
    Inconclusive,
    Question,
    contradiction,
    require_a_runnable_script,
    require_pass,
)

_Wanted = Callable[[Attempt], bool]


def search_failure(history: History, question: Question) -> Answer:
    try:
        return _Search(history, question).answer()
    except Inconclusive as stop:
        return Answer("inconclusive", str(stop))


def _has_an_end(boundaries: Iterable[Boundary]) -> bool:
    return any(not boundary.rewording for boundary in boundaries)


class _Search:
    def __init__(self, history: History, question: Question) -> None:
        self.history, self.question = history, question
        self.oldest, self.newest = question.span(len(history))
        self.order = question.order(len(history))
        self.quote = None if question.match else question.claims.error

    def answer(self) -> Answer:
        good, bad = self.question.good, self.question.bad
        if good is not None:
            self._expect_the_first_split()
            require_pass(self.history, good, "--good")
            self._expect_the_first_split()
        followed = self._discover() if bad is None else self._failure_of(bad)
        if followed is None:
            return self._never_fails()
        is_chosen = self.question.match or self.quote
        list(self.history.sweep([hint for hint in self.question.hints[:4] if hint in self.order]))
        if followed.attempt.lacks == "api" and not is_chosen:
            self._require_older_pass(followed)
        if good is not None and bad is not None:
            boundaries = boundaries_towards(self.history, followed, good)
        elif bad is None and not is_chosen and followed.release != self.question.suspect:
            followed, boundaries = self._newest_failure(followed)
        else:
            boundaries = self._boundaries(followed)
        if good is not None:  # confirming a boundary may have caught it failing
            for attempt in self.history.attempts[good]:
                if followed.shows_in(attempt):
                    raise contradiction(self.history, good, "--good", attempt)
        return conclude(self.history, followed, boundaries)

    def _expect_the_first_split(self) -> None:
        good, bad = self.question.good, self.question.bad
        if good is not None and bad is not None and abs(good - bad) > 1:
            inside = range(bad, good, 1 if bad < good else -1)[1:]
            self.history.expect([(middle_of(inside, self.history.costly), 0)])

    def _boundaries(self, followed: Followed) -> list[Boundary]:
        boundaries = both_edges(self.history, followed, self.oldest, self.newest)
        if _has_an_end(boundaries) or followed.attempt.outcome == "timeout":
            return boundaries
        # Both ends of a range can fail while releases inside it pass.
        for _, attempt in self.history.sweep(self.order):
            if attempt.outcome == "pass" or followed.is_reworded_in(attempt):
                boundaries = both_edges(self.history, followed, self.oldest, self.newest)
                if _has_an_end(boundaries):
                    break
        return boundaries

    def _failure_of(self, bad: int) -> Followed:
        pattern = self.question.match
        wanted: _Wanted = partial(matches, pattern) if pattern else lambda a: a.failed
        if self.quote:
            if attempt := self._catch(bad, partial(is_quoted, self.quote)):
                return Followed(bad, attempt)
            raise self._not_reproduced(self.quote)
        if attempt := self._catch(bad, wanted):
            if self.question.good is None and not pattern and attempt.wanted_a_gpu:
                raise contradiction(self.history, bad, "--bad", attempt)
            if pattern or attempt.lacks in (None, "api"):
                return Followed(bad, attempt, pattern)
            raise contradiction(self.history, bad, "--bad", attempt)
        seen, name = self.history.attempts[bad], self.history.names[bad]
        if passes := sum(attempt.outcome == "pass" for attempt in seen):
            never = ", and never failed as --match says" if pattern else ""
            raise Inconclusive(f"--bad {name} passed {passes} times in {len(seen)}{never}.")
        problem = contradiction(self.history, bad, "--bad", seen[-1])
        raise Inconclusive(f"{problem} That does not match --match." if seen[-1].ran else problem)

    def _catch(self, release: int, wanted: _Wanted) -> Attempt | None:
        """Try a release that passes often enough for a rare failure, and another a few times."""
        attempt, seen = self.history.first(release), self.history.attempts[release]
        while not wanted(attempt):
            may_vary = is_about_torch(attempt) and attempt.outcome != "timeout"
            most = REPEATS if may_vary else 1
            if self.history.passed(release):
                most = ATTEMPTS_TO_CATCH_ONE_IN_FIVE
            if len(seen) >= most:
                return None
            attempt = self.history.run(release)
        return attempt

    def _discover(self) -> Followed | None:
        match, declared = self.question.match, self.question.declared
        first = next((n for n, attempt in self.history.sweep(self.order) if attempt.ran), None)
        if first is not None and not (match and matches(match, self.history.first(first))):
            require_a_runnable_script(self.history, first)
        if match:
            found = self._look_for(partial(matches, match))
            return found and replace(found, pattern=match)
        if self.quote:
            if found := self._look_for(partial(is_quoted, self.quote)):
                return found
            raise self._not_reproduced(self.quote)
        found = self._look_for(partial(matches, declared)) if declared else None
        return found or self._look_for(is_about_torch) or self._removed_api()

    def _look_for(self, wanted: _Wanted) -> Followed | None:
        for release, _ in self.history.sweep(self.order):
            for seen in filter(wanted, self.history.attempts[release]):
                return Followed(release, seen)
        passing = [release for release in self.order if self.history.passed(release)]
        hinted = [release for release in passing if release in self.question.hints[:1]]
        for release in hinted or sorted(passing)[-1:]:
            if caught := self._catch(release, wanted):
                return Followed(release, caught)
        return None

    def _not_reproduced(self, quote: QuotedError) -> Inconclusive:
        names, groups = self.history.names, defaultdict[str, list[str]](list)
        for release in self.history.tried:
            if (attempt := self.history.first(release)).ran:
                groups[f"gives {attempt}" if attempt.failed else "passes"].append(names[release])
        commonest = sorted(groups.items(), key=lambda group: -len(group[1]))[:3]
        instead = "; ".join(f"on {ranges(on, names)} it {what}" for what, on in commonest)
        if not groups:
            return contradiction(
                self.history, self.order[0], "torch", self.history.first(self.order[0])
            )
        ran = plural(sum(map(len, groups.values())), "release")
        return Inconclusive(
            f"Not reproduced: the report's {quote.type or quote.kind} shows on none of the {ran}"
            f" that ran. Instead, {instead.rstrip('.')}."
        )

    def _removed_api(self) -> Followed | None:
        first_pass = min(filter(self.history.passed, self.order), default=self.newest)
        for release in range(self.newest, first_pass, -1):
            if (attempt := self.history.first(release)).lacks == "api":
                return Followed(release, attempt)
        return None

    def _require_older_pass(self, followed: Followed) -> None:
        older = [release for release in self.order if release < followed.release]
        if not any(map(self.history.passed, older)) and not any(
            attempt.outcome == "pass" for _, attempt in self.history.sweep(older)
        ):
            name, detail = self.history.names[followed.release], followed.attempt.detail
            raise Inconclusive(
                f"--bad {name} lacks something that no older release has either, so it is too old"
                f" for the script or the script is mistaken: {detail}."
            )

    def _newest_failure(self, followed: Followed) -> tuple[Followed, list[Boundary]]:
        """Follow a failure, and switch to any different one that turns up on a newer release."""
        declared = self.question.declared
        while True:
            boundaries = self._boundaries(followed)
            if declared and matches(declared, followed.attempt):
                return followed, boundaries
            newer = [release for release in self.order if release > followed.release]
            seen = [(r, a) for r in sorted(newer, reverse=True) for a in self.history.attempts[r]]
            rival = self._other_failure(followed, seen)
            # An exception with no pass before it may only mean that those releases are too old.
            too_old = all(boundary.kind != "introduced" for boundary in boundaries)
            if not rival and too_old and followed.attempt.outcome == "error":
                rival = self._other_failure(followed, self.history.sweep(newer))
            if not rival:
                return followed, boundaries
            followed = rival

    def _other_failure(
        self, followed: Followed, candidates: Iterable[tuple[int, Attempt]]
    ) -> Followed | None:
        for release, attempt in candidates:
            if is_about_torch(attempt) and followed.mark(attempt) is Mark.SKIP:
                return Followed(release, attempt)
        return None

    def _never_fails(self) -> Answer:
        passing = sum(map(self.history.passed, self.order))
        if not passing:
            attempts = [self.history.first(release) for release in self.order]
            example = next((a for a in attempts if a.ran), attempts[0])
            name = self.history.names[self.order[attempts.index(example)]]
            what = "fails as --match says, or passes" if self.question.match else "can run it"
            raise Inconclusive(f"No release {what}. {name} gives {example}.")
        if self.question.good is not None and passing == 1:
            raise Inconclusive("No release newer than --good could run the script.")
        how = " as --match says" if self.question.match else ""
        return Answer("no-change", f"Never fails{how}: it passes on {plural(passing, 'release')}.")
