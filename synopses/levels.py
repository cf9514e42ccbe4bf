"""The levels of a nested sample.

Each row has a permanent number u in [0, 1), and a level keeps the rows whose u is below its rate,
doubled once for each step of the row's boost. Level 0 is the whole sample, and every later level
lies inside the one before.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synopses.intervals import Array, Values

LEVELS_PER_HALVING = 4


@dataclass(frozen=True, slots=True)
class Levels:
    top_rate: float  # of a row with no boost
    population: Sequence[int]  # how many of the table's rows have each boost

    @classmethod
    def within(cls, share: float, population: Sequence[int]) -> Levels:
        """Levels whose largest is all but sure to keep at most this share of the rows.

        A sample's size is random, so this leaves four standard deviations of room.
        """
        rows = max(sum(population), 1)
        share = max(share - 4 * math.sqrt(share * (1 - share) / rows), share / 4)
        return cls(rate_keeping(share * rows, population), population)

    def rate(self, level: int) -> float:
        return float(self.top_rate * 2 ** (-level / LEVELS_PER_HALVING))

    def reaching(self, rate: float) -> int:
        """The smallest level with at least this rate. Negative when the sample is too small."""
        return math.floor(LEVELS_PER_HALVING * math.log2(self.top_rate / rate) + 1e-9)

    def within_rate(self, rate: float) -> int:
        """The largest level with at most this rate."""
        return math.ceil(LEVELS_PER_HALVING * math.log2(self.top_rate / rate) - 1e-12)

    def holding(self, rows: float) -> int:
        """The smallest level that is expected to have this many rows."""
        return self.reaching(rate_keeping(rows, self.population))

    def excess_weights(self, levels: Values, boosts: Values) -> Array:
        """A row's weight less one, to which its variance is proportional. 0 if always kept."""
        weights = np.exp2(levels / LEVELS_PER_HALVING - boosts) / self.top_rate
        return np.asarray(np.maximum(weights - 1, 0.0))


def steps(factor: float) -> int:
    """How many levels apart two samples are, when one is so many times the other."""
    return round(LEVELS_PER_HALVING * math.log2(factor))


def rate_keeping(rows: float, population: Sequence[int]) -> float:
    """The rate at which so many rows are expected. Rows whose probability reaches 1 count once."""
    whole, rate = 0, 1.0
    for top in reversed(range(len(population))):
        mass = sum(count << boost for boost, count in enumerate(population[: top + 1]))
        rate = (rows - whole) / max(mass, 1)
        if rate * 2**top <= 1:
            break
        whole += population[top]
    return min(rate, 1.0)
