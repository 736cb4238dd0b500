import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchwhen.search.steps import Steps, find_steps

COUNT = 53
MB = 2**20
Levels = Sequence[float | None]
both_modes = pytest.mark.parametrize("survey", [False, True], ids=["ends", "survey"])


class Machine:
    """Measures a history with noise, slow runs, a wandering speed and lasting offsets."""

    def __init__(
        self, levels: Levels, seed: int = 0, noise: float = 0.025, outliers: float = 0.05
    ) -> None:
        self.random = random.Random(seed)
        self.levels = [v and v * self.random.uniform(0.97, 1.03) for v in levels]
        self.noise = noise
        self.outliers = outliers
        self.wander = 0.0
        self.ran: list[int] = []

    def __call__(self, releases: Sequence[int]) -> list[float | None]:
        self.ran += releases
        return [(level := self.levels[i]) and level * self._disturbance() for i in releases]

    def _disturbance(self) -> float:
        self.wander += self.random.gauss(0, self.noise / 10)
        slow = self.random.uniform(1.3, 3) if self.random.random() < self.outliers else 1
        return slow * math.exp(self.wander + self.random.gauss(0, self.noise))


def history(starts: Mapping[int, float | None]) -> list[float | None]:
    """Each level lasts from its release until the next one listed."""
    return [starts[max(start for start in starts if start <= i)] for i in range(COUNT)]


def machines(levels: Levels, count: int = 40, noise: float = 0.025) -> Iterator[Machine]:
    return (Machine(levels, seed, noise) for seed in range(count))


def named(found: Steps) -> list[tuple[str, int, int]]:
    return [(step.kind, step.before, step.after) for step in found.steps]


def unchanged(found: Steps) -> bool:
    return not found.steps and not found.unsure


def like_the_matrix(machine: Machine, budget: int = 120) -> Steps:
    hinted = [round(n * (COUNT - 1) / 30) for n in range(31)]
    known = dict(zip(hinted, machine(hinted), strict=True))
    machine.ran.clear()
    return find_steps(COUNT, machine, threshold=0.5, survey=False, budget=budget, known=known)


FLAT = history({0: 1})
THREE_STEPS = history({0: 79, 2: 5.8, 16: 32, 22: 4.7})


def test_a_large_step_is_placed_anywhere_in_about_thirty_runs() -> None:
    runs = []
    for seed in range(6 * (COUNT - 1)):
        after = 1 + seed % (COUNT - 1)
        machine = Machine(history({0: 1, after: 3}), seed)
        assert named(find_steps(COUNT, machine, survey=False)) == [("up", after - 1, after)]
        runs.append(len(machine.ran))
    assert median(runs) <= 33


def test_a_small_step_is_placed_through_heavy_noise() -> None:
    found = [
        find_steps(COUNT, m, survey=False) for m in machines(history({0: 1, 31: 1.25}), 60, 0.1)
    ]
    assert fmean(named(f) == [("up", 30, 31)] for f in found) >= 0.95


def test_a_step_carries_its_ratio_interval_values_and_the_noise() -> None:
    machine = Machine(history({0: 8, 20: 2}), outliers=0)
    machine.levels[19:21] = 8, 2
    found = find_steps(COUNT, machine, survey=False)
    (step,) = found.steps
    assert 0.2 < step.low < 0.25 < step.high < 0.3
    assert (step.ratio, step.before_value, step.after_value) == pytest.approx((0.25, 8, 2), rel=0.1)
    assert found.noise == pytest.approx(0.025, rel=0.5)


def test_the_ratio_comes_from_fresh_interleaved_runs() -> None:
    def measure(releases: Sequence[int]) -> list[float]:
        confirming = list(releases) == [4, 5, 5, 4]
        return [1 if i < 5 else 2 if confirming else 3 for i in releases]

    (step,) = find_steps(8, measure, survey=False).steps
    assert step.ratio == pytest.approx(2)


@pytest.mark.parametrize("slow_run", range(30))
def test_no_single_slow_run_turns_a_step_into_drift(slow_run: int) -> None:
    ran: list[int] = []

    def run(release: int) -> float:
        ran.append(release)
        return (3 if release >= 39 else 1) * (3 if len(ran) - 1 == slow_run else 1)

    found = find_steps(COUNT, lambda releases: [run(i) for i in releases], survey=False)
    assert named(found) == [("up", 38, 39)]


def test_a_survey_places_three_large_steps_in_under_130_runs() -> None:
    runs = []
    for machine in machines(THREE_STEPS):
        found = find_steps(COUNT, machine, survey=True)
        assert named(found) == [("down", 1, 2), ("up", 15, 16), ("down", 21, 22)]
        runs.append(len(machine.ran))
    assert fmean(count <= 130 for count in runs) >= 0.9


def test_several_steps_between_two_ends_are_all_placed() -> None:
    levels = history({0: 1, 5: 1.4, 9: 2, 40: 2.8})
    found = [find_steps(COUNT, machine, survey=False) for machine in machines(levels)]
    assert fmean([step.after for step in f.steps] == [5, 9, 40] for f in found) >= 0.95


def test_a_survey_finds_both_sides_of_a_spike() -> None:
    for machine in machines(history({0: 15, 24: 4.5, 25: 15})):
        assert named(find_steps(COUNT, machine, survey=True)) == [("down", 23, 24), ("up", 24, 25)]


@both_modes
def test_slow_movement_after_a_step_is_drift(survey: bool) -> None:
    levels = history({0: 0.45, 1: 5.5, **{2 + i: 22 * 0.97**i for i in range(18)}, 20: 0.75})
    expected = [("up", 0, 1), ("up", 1, 2), ("drift", 2, 19), ("down", 19, 20)]
    found = [find_steps(COUNT, machine, survey=survey) for machine in machines(levels, 20)]
    assert fmean(named(f) == expected for f in found) >= 0.8


@both_modes
@pytest.mark.parametrize("noise", [0.03, 0.10, 0.15])
def test_a_flat_history_with_lasting_offsets_is_no_change(survey: bool, noise: float) -> None:
    found = [find_steps(COUNT, machine, survey=survey) for machine in machines(FLAT, 100, noise)]
    assert fmean(map(unchanged, found)) >= 0.9
    assert fmean(bool(f.steps) for f in found) <= 0.01


def test_ends_that_agree_leave_the_releases_between_unrun() -> None:
    machine = Machine(FLAT)
    assert unchanged(find_steps(COUNT, machine, survey=False))
    assert set(machine.ran) == {0, COUNT - 1}


@both_modes
def test_a_machine_that_keeps_slowing_down_is_not_a_change(survey: bool) -> None:
    speeds = (1.02**n for n in range(400))
    found = find_steps(COUNT, lambda releases: [next(speeds) for _ in releases], survey=survey)
    assert unchanged(found)


def test_a_step_under_the_threshold_is_no_change() -> None:
    machine = Machine(history({0: 1, 20: 1.25}))
    assert unchanged(find_steps(COUNT, machine, threshold=0.5, survey=False))


def test_overwhelming_noise_is_unsure() -> None:
    for machine in machines(history({0: 1, 20: 1.25}), 10, noise=0.6):
        found = find_steps(COUNT, machine, survey=False, budget=100)
        assert found.unsure
        assert not found.steps


@both_modes
def test_memory_that_scatters_under_the_floor_is_not_a_change(survey: bool) -> None:
    for seed in range(20):
        rng = random.Random(seed)
        levels = [252.0 * MB] * 3 + [rng.uniform(4, 27) * MB for _ in range(COUNT - 3)]
        found = find_steps(COUNT, Machine(levels, seed, outliers=0), floor=32 * MB, survey=survey)
        assert (named(found), found.unsure) == ([("down", 2, 3)], ())


@both_modes
@pytest.mark.parametrize("floor", [0, 0.1 * MB])
def test_a_leak_that_ends_is_a_step_down_to_zero(survey: bool, floor: float) -> None:
    found = find_steps(COUNT, Machine(history({0: 2.5 * MB, 4: 0})), floor=floor, survey=survey)
    assert (named(found), found.unsure) == ([("down", 3, 4)], ())
    assert found.steps[0].after_value == 0


@both_modes
def test_a_leak_that_wobbles_around_zero_is_no_change(survey: bool) -> None:
    rng = random.Random(0)

    def measure(releases: Sequence[int]) -> list[float]:
        return [rng.gauss(0, 4096) for _ in releases]

    assert unchanged(find_steps(COUNT, measure, floor=0.1 * MB, survey=survey))


@both_modes
def test_unmeasurable_releases_run_once_and_are_listed_inside_a_step(survey: bool) -> None:
    machine = Machine(history({0: None, 5: 1, 25: None, 28: 3, 51: None}))
    found = find_steps(COUNT, machine, survey=survey)
    assert (named(found), found.unsure) == ([("up", 24, 28)], ())
    assert found.steps[0].untested == (25, 26, 27)
    assert all(machine.ran.count(i) <= 1 for i in range(COUNT) if machine.levels[i] is None)


@both_modes
def test_one_measurable_release_is_not_enough_to_say_no_change(survey: bool) -> None:
    found = find_steps(COUNT, Machine(history({0: None, 52: 1})), survey=survey)
    assert found.unsure == ((0, 52),)


def test_one_known_value_is_not_enough_to_say_no_change() -> None:
    found = find_steps(COUNT, Machine(FLAT), survey=False, known={0: None, 52: 1.0})
    assert found.unsure == ((0, 52),)


def test_hints_place_the_largest_steps_and_leave_the_rest_unsure() -> None:
    true = {("down", 1, 2), ("up", 15, 16), ("down", 21, 22)}
    largest = []
    for machine in machines(THREE_STEPS):
        found = like_the_matrix(machine, 30)
        assert len(machine.ran) <= 30
        assert set() < set(named(found)) <= true
        for _, before, after in true - set(named(found)):
            assert any(start <= before and after <= end for start, end in found.unsure)
        largest.append(("down", 1, 2) in named(found))
    assert fmean(largest) >= 0.9


@pytest.mark.parametrize("noise", [0.03, 0.10, 0.15])
def test_noisy_hints_of_a_flat_history_are_no_change(noise: float) -> None:
    found = [like_the_matrix(machine) for machine in machines(FLAT, 200, noise)]
    assert fmean(map(unchanged, found)) >= 0.9
    assert not any(f.steps for f in found)


def test_a_slow_hint_does_not_hide_the_step_after_it() -> None:
    machine = Machine(history({0: 1, 5: 3}), outliers=0)
    found = find_steps(8, machine, threshold=0.5, survey=False, known={0: 1, 3: 3, 6: 3, 7: 3})
    assert named(found) == [("up", 4, 5)]


def test_hints_that_agree_cost_only_the_pairs_that_give_the_ratio() -> None:
    machine = Machine(FLAT, outliers=0)
    found = find_steps(COUNT, machine, survey=True, known={0: 1.0, 9: None, 52: 1.02})
    assert unchanged(found)
    assert set(machine.ran) == {0, 52}
    assert 0.8 < found.across_all.low < found.across_all.high < 1.25


def test_a_step_is_never_passed_over_among_releases_that_all_differ() -> None:
    for seed in range(60):
        found = like_the_matrix(Machine(history({0: 0.59, 24: 1.35}), seed, noise=0.2))
        assert ("up", 23, 24) in named(found) or any(a <= 23 < b for a, b in found.unsure)


def test_a_matrix_settles_three_steps() -> None:
    found = [like_the_matrix(machine) for machine in machines(THREE_STEPS)]
    assert fmean(len(f.steps) == 3 and not f.unsure for f in found) >= 0.95


def test_a_budget_that_runs_out_narrows_the_doubt() -> None:
    machine = Machine(history({0: 1, 30: 3}), outliers=0)
    found = find_steps(COUNT, machine, survey=False, budget=14)
    ((start, end),) = found.unsure
    assert not found.steps
    assert 26 <= start < 30 <= end <= 33


def test_bad_arguments_are_refused() -> None:
    with pytest.raises(ValueError, match="threshold must be above zero"):
        find_steps(COUNT, Machine(FLAT), threshold=0, survey=False)
    with pytest.raises(ValueError, match=r"from 0 to 52, not \[53\]"):
        find_steps(COUNT, Machine(FLAT), survey=False, known={0: 1.0, 53: 2.0})


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    levels=st.lists(st.sampled_from([None, 0, 1, 1.1, 1.3, 5]), max_size=20),
    mode=st.sampled_from(["ends", "survey", "hints"]),
    budget=st.integers(0, 150),
    noise=st.sampled_from([0, 0.03, 0.3]),
    breaks_after=st.integers(0, 150),
)
def test_any_history_gives_ordered_disjoint_ranges_within_the_budget(
    levels: Levels, mode: str, budget: int, noise: float, breaks_after: int
) -> None:
    machine = Machine(levels, noise=noise)

    def measure(releases: Sequence[int]) -> list[float | None]:
        if len(machine.ran) > breaks_after:
            machine.levels[len(levels) // 2] = None
        return machine(releases)

    known = dict(list(enumerate(levels))[::2]) if mode == "hints" else {}
    found = find_steps(len(levels), measure, survey=mode == "survey", budget=budget, known=known)
    ranges = sorted([*found.unsure, *((step.before, step.after) for step in found.steps)])
    assert len(machine.ran) <= budget
    assert all(0 <= start < end < len(levels) for start, end in ranges)
    assert all(first[1] <= second[0] for first, second in pairwise(ranges))
    assert all(step.low <= step.ratio <= step.high for step in found.steps)
