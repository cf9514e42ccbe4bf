"""Interval arithmetic over NumPy arrays.

An end that is infinite or NaN means "unbounded". Callers silence NumPy's warnings about those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Values = Array | float


@dataclass(frozen=True, slots=True)
class Interval:
    """Closed intervals, one for each element of the two ends."""

    low: Values
    high: Values

    @classmethod
    def point(cls, value: Values) -> Interval:
        return cls(value, value)

    @classmethod
    def between(cls, one: Values, other: Values) -> Interval:
        return cls(np.minimum(one, other), np.maximum(one, other))

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __sub__(self, other: Interval) -> Interval:
        return self + -other

    def __mul__(self, other: Interval) -> Interval:
        return self.scaled(other.low).hull(self.scaled(other.high))

    def __truediv__(self, other: Interval) -> Interval:
        inverse = Interval(np.divide(1.0, other.high), np.divide(1.0, other.low))
        return (self * inverse).only_where(other.excludes(0.0))

    def __abs__(self) -> Interval:
        return Interval(np.maximum(np.maximum(self.low, -self.high), 0.0), self.magnitude)

    def scaled(self, factor: Values) -> Interval:
        return Interval.between(self.low * factor, self.high * factor)

    def hull(self, other: Interval) -> Interval:
        """The smallest intervals that contain both."""
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def through(self, monotone: Callable[[Values], Values]) -> Interval:
        """The image under a function that only rises or only falls."""
        return Interval.between(monotone(self.low), monotone(self.high))

    def excludes(self, value: Values) -> Any:
        return (self.low > value) | (self.high < value)

    def only_where(self, condition: Any) -> Interval:
        """These intervals where the condition holds, and unbounded ones elsewhere."""
        return Interval(
            np.where(condition, self.low, np.nan), np.where(condition, self.high, np.nan)
        )

    def replaced(self, condition: Any, other: Interval) -> Interval:
        """These intervals, but the others where the condition holds."""
        return Interval(
            np.where(condition, other.low, self.low), np.where(condition, other.high, self.high)
        )

    @property
    def magnitude(self) -> Values:
        """The largest absolute value inside."""
        return np.maximum(-self.low, self.high)

    @property
    def bounded(self) -> bool:
        """Whether any of them is."""
        return bool(np.isfinite(self.magnitude).any())


UNBOUNDED = Interval(-np.inf, np.inf)
ZERO = Interval.point(0.0)
