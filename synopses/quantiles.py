"""Quantiles of a weighted sample, with Woodruff's (1952) intervals.

The share of the table that lies below the estimate is a mean like any other. Its interval, read
back through the sample's distribution, is the quantile's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from synopses.estimates import multipliers
from synopses.intervals import Array


@dataclass(frozen=True, slots=True)
class Distribution:
    values: Array  # ascending
    weights: Array  # the running total
    spreads: Array  # the running total of w(w - 1)

    @classmethod
    def of(cls, values: ArrayLike, weights: ArrayLike) -> Distribution:
        """Each value comes with its weight."""
        order = np.argsort(numbers := np.asarray(values, float))
        w = np.asarray(weights, float)[order]
        return cls(numbers[order], np.cumsum(w), np.cumsum(w * (w - 1)))

    def quantile(
        self, share: float, excess_weight: float, scale: float, confidence: float
    ) -> tuple[float, float, float]:
        """The estimate and the two ends of its interval. An end that is unbounded is NaN."""
        if not len(self.values):
            return math.nan, math.nan, math.nan
        size, at = self.weights[-1], self._position(share)
        below, above = self.spreads[at], self.spreads[-1] - self.spreads[at]
        variance = scale * (below * (1 - share) ** 2 + above * share**2)
        errors, unseen_rows = multipliers(confidence)
        guard = unseen_rows * excess_weight * max(share, 1 - share)
        # One row more, since the true quantile may be interpolated between two.
        margin = (math.sqrt(errors**2 * variance + guard**2) + 1) / size
        low, high = (
            self.values[self._position(end)] if 0 < end < 1 else math.nan
            for end in (share - margin, share + margin)
        )
        return self.values[at], low, high

    def _position(self, share: float) -> int:
        return min(
            int(np.searchsorted(self.weights, share * self.weights[-1])), len(self.values) - 1
        )
