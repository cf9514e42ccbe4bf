"""The levels of a nested sample.

Each row has a permanent number u in [0, 1), and a level keeps the rows whose u is below its rate.
Level 0 is the whole sample, and every later level lies inside the one before.
"""

import math
from dataclasses import dataclass

import numpy as np

from synopses.intervals import Array

LEVELS_PER_HALVING = 4


@dataclass(frozen=True, slots=True)
class Levels:
    top_rate: float

    def rate(self, level: int) -> float:
        return float(self.top_rate * 2 ** (-level / LEVELS_PER_HALVING))

    def reaching(self, rate: float) -> int:
        """The smallest level with at least this rate. Negative when the sample is too small."""
        return math.floor(LEVELS_PER_HALVING * math.log2(self.top_rate / rate) + 1e-9)

    def noise_scales(self, level: int, others: range) -> Array:
        """How variances and unseen rows' weights at other levels compare with those at `level`."""
        rates = self.top_rate * np.exp2(np.asarray(others, float) / -LEVELS_PER_HALVING)
        return np.asarray(np.maximum(1 / rates - 1, 0.0) / (1 / self.rate(level) - 1))


def rate_within(share: float, rows: int) -> float:
    """A rate whose sample is all but sure to keep at most this share of the rows.

    The sample's size is binomial, so this leaves four standard deviations of room.
    """
    spread = math.sqrt(share * (1 - share) / max(rows, 1))
    return max(share - 4 * spread, share / 4)
