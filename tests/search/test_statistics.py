import math
import random
from statistics import fmean

import pytest

from torchwhen.search.statistics import (
    LEAST_SPREAD,
    Estimate,
    difference,
    estimate,
    imbalance,
    spread,
    total,
)


def test_spread_is_the_standard_deviation_with_outliers_left_out() -> None:
    rng = random.Random(0)
    deviations = [rng.gauss(0, 0.1) for _ in range(950)] + [1.0] * 50
    assert spread(deviations) == pytest.approx(0.1, rel=0.1)


def test_identical_samples_do_not_prove_that_there_is_no_noise() -> None:
    assert spread([]) == spread([0.0] * 10) == LEAST_SPREAD
    assert estimate([0.3] * 4, LEAST_SPREAD, 0).error > 0


@pytest.mark.parametrize("samples", [[], [1.0]])
def test_a_lone_sample_proves_nothing_while_the_noise_is_unknown(samples: list[float]) -> None:
    change = estimate(samples, LEAST_SPREAD, 0)
    assert (change.at_least(0.05), change.at_most(0.05)) == (-math.inf, math.inf)


def test_a_lone_sample_borrows_the_noise_of_other_comparisons() -> None:
    change = estimate([1.0], 0.05, 20)
    assert change.error == pytest.approx(0.05)
    assert change.at_least(0.025) > 0.8


def test_quiet_comparisons_do_not_narrow_a_noisy_one() -> None:
    samples = [0.3, -0.2, 0.1, -0.4]
    assert estimate(samples, 0.01, 100).error >= estimate(samples, 0.01, 0).error


def test_one_slow_run_barely_moves_the_centre() -> None:
    assert estimate([0.19, 0.21, 0.2, 0.22, 0.18, 3.0], 0.02, 8).value == pytest.approx(
        0.2, abs=0.02
    )


@pytest.mark.parametrize("count", [4, 12, 40])
@pytest.mark.parametrize("outliers", [0, 0.1])
def test_the_interval_holds_the_truth_as_often_as_it_says(count: int, outliers: float) -> None:
    rng = random.Random(count)

    def sample() -> float:
        return rng.gauss(0.2, 1.0 if rng.random() < outliers else 0.1)

    changes = [estimate([sample() for _ in range(count)], 0.1, 8) for _ in range(1000)]
    assert 0.93 <= fmean(abs(c.value - 0.2) <= c.margin(0.025) for c in changes) <= 0.995


def test_errors_add_in_quadrature_whether_values_add_or_subtract() -> None:
    first, second = Estimate(1.0, 3.0, 5), Estimate(0.25, 4.0, 9)
    assert total([first, second]) == Estimate(1.25, 5.0, 5)
    assert difference(first, second) == Estimate(0.75, 5.0, 5)


def test_imbalance_allows_for_the_run_that_two_halves_share() -> None:
    half = Estimate(0.0, math.sqrt(2), 8)
    # (b - a) - (c - b) has six times the variance of one run.
    assert imbalance(half, half).error == pytest.approx(math.sqrt(6))
