"""The estimator against simulated Poisson samples. Each draw plays the part of one group."""

import numpy as np
import pytest

from synopses.estimates import Estimate, Noise
from synopses.intervals import Interval

RATE, DRAWS = 0.05, 2000


def simulate(y, confidence):
    """The count and the total of `y` from many samples, and their noise."""
    kept = np.random.default_rng(0).random((DRAWS, len(y))) < RATE
    n, s, ss = (kept @ y**power for power in (0, 1, 2))
    weight = 1 / RATE
    spread = weight * (weight - 1)
    noise = Noise(
        {(0, 0): spread * n, (0, 1): spread * s, (1, 1): spread * ss},
        np.array([[weight - 1]]),
        confidence,
    )
    ends = Interval(y.min(), y.max())
    sums = {0: weight * n, 1: weight * s}
    return {
        np.size: Estimate.total(0, sums, Interval.point(1), noise),
        np.sum: Estimate.total(1, sums, ends, noise),
        np.mean: Estimate.mean(1, 0, sums, ends, noise),
    }, noise


POPULATIONS = {
    "even": np.linspace(1, 2, 5000),
    "log-normal": np.random.default_rng(1).lognormal(0, 2, 5000),
    "one giant": np.append(np.ones(5000), 1e5),
    "mostly zero": np.append(np.zeros(5000), np.ones(30)),
}


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("y", POPULATIONS.values(), ids=POPULATIONS)
def test_intervals_cover(y, confidence):
    estimates, noise = simulate(y, confidence)
    for truth, estimate in estimates.items():
        assert 1 - estimate.bracket(noise).ends.excludes(truth(y)).mean() >= confidence


def test_intervals_are_not_much_wider_than_the_textbook_s():
    estimates, noise = simulate(POPULATIONS["even"], 0.95)
    total = estimates[np.sum]
    assert (total.bracket(noise).ends.high - total.value).mean() < 1.15 * 1.96 * total.value.std()
