"""One attempt, with what the search expects to need next going on beside it."""

from collections.abc import Hashable, Sequence
from functools import partial

from torchwhen.attempts.lab import Wish
from torchwhen.attempts.lookahead import Lookahead, Undo, Work
from torchwhen.attempts.series import Ledger, Series
from torchwhen.envs.cache import LayerCache
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.release import Release
from torchwhen.model.signatures import alike
from torchwhen.running import host
from torchwhen.running.executor import Executor


class Ahead:
    def __init__(
        self, executor: Executor, ledger: Ledger, cache: LayerCache, jobs: int | None
    ) -> None:
        self._executor, self._ledger, self._cache = executor, ledger, cache
        self._spare = min((jobs or host.cores()) - 1, 2)
        self._lookahead = Lookahead(max(1, self._spare))
        self._wishes: Sequence[Wish] = ()
        self._alone: set[str] = set()  # jobs that have shown that they mind company
        self._failures: dict[str, list[Attempt]] = {}

    def expect(self, wishes: Sequence[Wish]) -> None:
        """Nothing starts until an attempt really runs, so a replay builds nothing."""
        self._wishes = wishes

    def attempt(
        self, job: Job, release: Release, series: Series, number: int, note: str
    ) -> Attempt:
        wishes, self._wishes = self._wishes, ()
        wanted = self._work(job, wishes)
        self._lookahead.claim((release.version, job.needs, 0))
        self._lookahead.keep_only(wanted.keys() | {(release.version, job.needs, "attempts")})
        if not self._may_have_company(job):
            self.stop()
        self._executor.prepare(job, release)  # first, as it may need the whole line
        self._lookahead.start(wanted)
        own = (n for wished, at, n in wishes if at is release and wished.needs == job.needs)
        ahead = max(own, default=0) if (release.version, job.needs, "attempts") in wanted else 0
        while len(series.attempts) <= number:
            with series.place_among(max(number + 1, ahead)) as is_needed:
                if not is_needed:
                    series.wait_for_a_run()
                    continue
                had_company = self._lookahead.is_busy
                run = self._executor.run(job, release, note)
                if not had_company or self._counts(job, run.attempt, is_first=not series.attempts):
                    self.noted(job, series.keep(run))
                else:
                    self.stop()
                    ahead, note = 0, "again, alone"
        return series.attempts[number]

    def stop(self) -> None:
        self._lookahead.stop()

    def _work(self, job: Job, wishes: Sequence[Wish]) -> dict[Hashable, Work]:
        if not (self._spare and self._may_have_company(job)):
            return {}
        in_pairs = job.case.can_run_beside_itself and self._executor.how_many_fit(job) > 1
        work: dict[Hashable, Work] = {}
        for wished, release, count in wishes[: self._spare]:
            if not count:
                work[release.version, wished.needs, 0] = partial(self._build, wished, release)
            elif in_pairs:
                repeat = partial(self._repeat, wished, release, count)
                work[release.version, wished.needs, "attempts"] = repeat
        return work

    def _may_have_company(self, job: Job) -> bool:
        return not (job.runs_alone or job.case.reads_a_clock or str(job) in self._alone)

    def _build(self, job: Job, release: Release) -> Undo:
        if self._ledger.of(job, release).attempts:
            return None
        earlier = set(self._cache.built)
        torch, *_ = self._executor.build(job, release, checked=False)
        return partial(self._cache.evict, torch) if torch in self._cache.built - earlier else None

    def _repeat(self, job: Job, release: Release, count: int) -> None:
        series = self._ledger.of(job, release)
        while self._may_have_company(job):
            with series.place_among(count) as is_needed:
                if not is_needed:
                    return
                run = self._executor.run(job, release, "to confirm it")
                if self._counts(job, run.attempt, is_first=False):
                    series.keep(run)

    def _counts(self, job: Job, attempt: Attempt, *, is_first: bool) -> bool:
        """A limit may be the other work's doing, and so may a failure that is new in a repeat."""
        known = self._failures.get(str(job), [])
        is_new = attempt.failed and not any(alike(attempt, each) for each in known)
        if attempt.hit_a_limit or (is_new and not is_first):
            self._alone.add(str(job))
            return False
        return True

    def noted(self, job: Job, attempt: Attempt) -> Attempt:
        """Learn from an attempt that counts, be it new or stored."""
        if attempt.failed:
            self._failures.setdefault(str(job), []).append(attempt)
        if attempt.hit_a_limit or attempt.wrote:
            self._alone.add(str(job))
        return attempt
