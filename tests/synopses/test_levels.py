import numpy as np
import pytest

from synopses.levels import Levels, rate_keeping


def test_levels_find_a_rate():
    levels = Levels(0.1, [1000])
    for rate in (0.1, 0.05, 0.0123, 1e-6):
        level = levels.reaching(rate)
        assert levels.rate(level) >= rate * (1 - 1e-9) > levels.rate(level + 1)


def test_a_sample_stays_within_its_share():
    rate = Levels.within(0.01, [200_000]).top_rate
    sizes = np.random.default_rng(0).binomial(200_000, rate, 1000)
    assert 1600 < sizes.min() < sizes.max() <= 2000


@pytest.mark.parametrize("rows", [1, 50, 700, 5000, 10_110])
def test_boosted_rows_count_once_at_most(rows):
    population = [10_000, 0, 100, 0, 0, 0, 0, 0, 10]
    rate = rate_keeping(rows, population)
    assert sum(n * min(rate * 2**b, 1) for b, n in enumerate(population)) == pytest.approx(rows)
