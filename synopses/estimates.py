"""Estimates from a Poisson sample, and intervals for them.

A row kept with inclusion probability p has weight w = 1/p. A total is estimated by the sum of w*y,
and the covariance of two totals by the sum of w(w-1)*y*z (Horvitz and Thompson 1952). A smooth
function of totals is linearised around its estimate (Woodruff 1971). Arrays hold one element for
each group of a result. What differs from band to band of a sample has a row for each band.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from synopses.intervals import ZERO, Array, Interval, Values

Totals = Mapping[int, Array]

# The variance is itself an estimate, and a sample is accepted only when it looks precise enough.
# Both flatter the normal quantile, so it is widened: 2.1 in place of 1.96 at 95%.
_WIDENING = 1.07

# A variance that is the difference of large sums keeps only so many of its digits.
_CANCELLATION = 1e-13


@lru_cache(maxsize=64)
def multipliers(confidence: float) -> tuple[float, float]:
    """How many standard errors, and how many unseen extreme rows, an interval allows for.

    The second is the rule of three: a kind of row that never turned up in the sample would, with
    this confidence, turn up fewer than -ln(1 - confidence) times on average.
    """
    return _WIDENING * NormalDist().inv_cdf((1 + confidence) / 2), -math.log1p(-confidence)


def rows_for_count(error: float, confidence: float) -> float:
    """The sampled rows it takes to count a group within a relative error."""
    return (multipliers(confidence)[0] / error) ** 2


def most_rows(seen: Values, weight: Values, groups: float, confidence: float) -> Values:
    """The most rows that a group with so many in the sample can have, for all `groups` at once.

    This inverts Chernoff's bound on the lower tail of a Poisson count.
    """
    surprise = math.log(max(groups, 1) / (1 - confidence))
    return np.asarray(weight * (seen + surprise + np.sqrt(2 * seen * surprise)))


@dataclass(frozen=True, slots=True)
class Noise:
    """What sampling adds to a set of totals."""

    covariances: Mapping[tuple[int, int], Array]  # keyed by (i, j) with i <= j
    excess_weights: Array  # the largest w - 1 that an unseen row could have, by band
    confidence: float
    scale: Values = 1.0  # multiplies the covariances, to foresee a sample of another size

    def times(self, factor: float) -> Noise:
        """As if variances were so many times larger."""
        weights = self.excess_weights * math.sqrt(factor)
        return Noise(self.covariances, weights, self.confidence, self.scale * factor)

    def unseen(self, effect: Interval) -> Interval:
        """How far one unseen row could move a value, given what it would add with weight 1."""
        weights = self.excess_weights
        low, high = np.minimum(effect.low, 0) * weights, np.maximum(effect.high, 0) * weights
        return (
            Interval(low, high)
            if weights.all()
            else Interval(low, high).replaced(weights == 0, ZERO)
        )


@dataclass(frozen=True, slots=True)
class Bracket:
    """Values with their intervals. Arithmetic on them assumes the worst of how they are related."""

    value: Values
    ends: Interval

    @classmethod
    def point(cls, value: Values) -> Bracket:
        return cls(value, Interval.point(value))

    @staticmethod
    def picked(pick: np.ufunc, a: Bracket, b: Bracket) -> Bracket:
        """The least or the greatest of two."""
        ends = Interval(pick(a.ends.low, b.ends.low), pick(a.ends.high, b.ends.high))
        return Bracket(pick(a.value, b.value), ends)

    def replaced(self, condition: Any, other: Bracket) -> Bracket:
        value = np.where(condition, other.value, self.value)
        return Bracket(value, self.ends.replaced(condition, other.ends))

    def __add__(self, other: Bracket) -> Bracket:
        return Bracket(self.value + other.value, self.ends + other.ends)

    def __sub__(self, other: Bracket) -> Bracket:
        return Bracket(self.value - other.value, self.ends - other.ends)

    def __mul__(self, other: Bracket) -> Bracket:
        return Bracket(self.value * other.value, self.ends * other.ends)

    def __truediv__(self, other: Bracket) -> Bracket:
        return Bracket(np.divide(self.value, other.value), self.ends / other.ends)

    def __abs__(self) -> Bracket:
        return Bracket(np.abs(self.value), abs(self.ends))

    def through(self, monotone: Callable[[Values], Values]) -> Bracket:
        return Bracket(monotone(self.value), self.ends.through(monotone))

    def only_where(self, condition: Any) -> Bracket:
        return Bracket(self.value, self.ends.only_where(condition))

    @property
    def error(self) -> Array:
        """The distance to the farther end, relative to the value. NaN if unbounded."""
        distance = np.maximum(self.ends.high - self.value, self.value - self.ends.low)
        return np.where(distance == 0, 0.0, distance / np.abs(self.value))


@dataclass(frozen=True, slots=True)
class Estimate:
    """A smooth function of totals, linearised.

    A slope is with respect to a group's own total, unless it is a matrix: then it has a row for
    each group whose total it depends on.
    """

    value: Values
    gradient: Mapping[int, Values]
    reach: Interval  # how far one unseen row could move the value, by band
    divisors: tuple[Estimate, ...] = ()  # each must be clearly apart from zero

    @classmethod
    def known(cls, value: Values) -> Estimate:
        return cls(value, {}, ZERO)

    @classmethod
    def total(cls, index: int, sums: Totals, terms: Interval, noise: Noise) -> Estimate:
        """The total numbered `index`, whose terms lie within `terms` in the whole table."""
        return cls(sums[index], {index: 1.0}, noise.unseen(terms))

    @classmethod
    def mean(cls, total: int, count: int, sums: Totals, terms: Interval, noise: Noise) -> Estimate:
        """A ratio in which every row that adds a term to `total` adds one to `count`."""
        slope = 1 / sums[count]
        value = sums[total] * slope
        gradient = {total: slope, count: -value * slope} if total != count else {total: 0 * slope}
        effect = Interval((terms.low - value) * slope, (terms.high - value) * slope)
        return cls(value, gradient, noise.unseen(effect))

    def __add__(self, other: Estimate) -> Estimate:
        return _combine(self.value + other.value, self, 1.0, other, 1.0)

    def __sub__(self, other: Estimate) -> Estimate:
        return _combine(self.value - other.value, self, 1.0, other, -1.0)

    def __mul__(self, other: Estimate) -> Estimate:
        return _combine(self.value * other.value, self, other.value, other, self.value)

    def __truediv__(self, other: Estimate) -> Estimate:
        inverse = np.divide(1.0, other.value)
        value = self.value * inverse
        return _combine(value, self, inverse, other, -value * inverse).given_nonzero(other)

    def root(self) -> Estimate:
        value = np.sqrt(self.value)
        return _combine(value, self, 0.5 / value, Estimate.known(0.0), 0.0).given_nonzero(self)

    def given_nonzero(self, other: Estimate) -> Estimate:
        """This estimate, to be trusted only as far as `other` is apart from zero."""
        if not other.gradient:
            return self
        return Estimate(self.value, self.gradient, self.reach, (*self.divisors, other))

    def summed(self, weights: Array, noise: Noise) -> Estimate:
        """Weighted sums across groups that were sampled independently, a column for each sum."""
        groups = len(weights)
        stretch = np.broadcast_to(self._stretch(noise), groups)
        gradient = {
            i: (_matrix(slope, groups) * stretch) @ weights for i, slope in self.gradient.items()
        }
        most = np.broadcast_to(np.atleast_2d(self.reach.magnitude).max(axis=0), groups)
        reach = np.abs(weights * most[:, np.newaxis]).max(axis=0, keepdims=True)
        return Estimate(
            np.broadcast_to(self.value, groups) @ weights, gradient, Interval(-reach, reach)
        )

    def bracket(self, noise: Noise) -> Bracket:
        half_width = self._half_width(noise)
        return Bracket(self.value, Interval(self.value - half_width, self.value + half_width))

    def _half_width(self, noise: Noise) -> Values:
        if not self.gradient:
            return 0.0
        errors, unseen_rows = multipliers(noise.confidence)
        guard = unseen_rows * np.max(self.reach.magnitude, axis=0)
        width: Values = np.sqrt(errors**2 * self._variance(noise) + guard * guard)
        return width * self._stretch(noise)

    def _stretch(self, noise: Noise) -> Values:
        """As in Fieller's (1954) interval, which has no ends once the divisor's reaches zero."""
        stretch: Values = 1.0
        for divisor in self.divisors:
            doubt = (divisor._half_width(noise) / divisor.value) ** 2
            stretch = stretch / np.maximum(1 - doubt, 0.0)
        return stretch

    def _variance(self, noise: Noise) -> Values:
        slopes, groups = self.gradient, noise.excess_weights.shape[1]
        if across := any(np.ndim(slope) == 2 for slope in slopes.values()):
            slopes = {i: _matrix(slope, groups) for i, slope in slopes.items()}
        product = np.matmul if across else np.multiply
        terms = [
            product(noise.covariances[i, j] * (noise.scale * (1 if i == j else 2)), by_i * by_j)
            for i, by_i in slopes.items()
            for j, by_j in slopes.items()
            if i <= j
        ]
        if len(terms) == 1:
            return np.asarray(terms[0])
        return np.asarray(np.maximum(sum(terms), _CANCELLATION * sum(map(np.abs, terms))))


def _matrix(slope: Values, groups: int) -> Array:
    return np.asarray(slope) if np.ndim(slope) == 2 else np.diag(np.broadcast_to(slope, groups))


def _combine(value: Values, a: Estimate, by_a: Values, b: Estimate, by_b: Values) -> Estimate:
    """The chain rule for a function of two estimates, given its value and its two slopes."""
    gradient = {index: slope * by_a for index, slope in a.gradient.items()}
    for index, slope in b.gradient.items():
        one, other = gradient.get(index, 0.0), slope * by_b
        if (np.ndim(one) == 2) != (np.ndim(other) == 2):
            one, other = (_matrix(part, np.size(value)) for part in (one, other))
        gradient[index] = one + other
    reach = a.reach.scaled(by_a) + b.reach.scaled(by_b)
    return Estimate(value, gradient, reach, a.divisors + b.divisors)
