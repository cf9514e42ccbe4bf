"""The numbers that a block's expressions are evaluated on, with one element for each group."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aqua.answer import Row
from aqua.rewriter.decline import unsupported
from synopses.estimates import Bracket, Estimate, Noise, Totals
from synopses.intervals import Array, Interval
from synopses.quantiles import Distribution

Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Frame:
    totals: Totals
    blanks: Mapping[int, Mask]  # where a total had no term, so that it is 0 here but may be NULL
    distributions: Sequence[Sequence[Distribution]]
    exact_values: Sequence[Array]  # of expressions on the keys; NaN for NULL
    noise: Noise
    whole: Mask  # groups of which every row was read
    whole_values: Sequence[Array] = ()  # what the warehouse computed for those
    independent: bool = True  # false if one sampled unit can count towards several groups
    bounds: Sequence[Interval] = ()  # of the arguments of lower_bound and upper_bound
    # Aggregates from elsewhere. Their ends are distances, for one standard error.
    given: Sequence[Bracket] = ()

    def __len__(self) -> int:
        return len(self.whole)

    def times(self, factor: float) -> Frame:
        return replace(self, noise=self.noise.times(factor))

    def take(self, rows: Positions) -> Frame:
        def some(values: Any) -> Any:
            return values[..., rows] if np.ndim(values) else values

        noise = self.noise
        covariances = {pair: some(values) for pair, values in noise.covariances.items()}
        return Frame(
            {index: some(values) for index, values in self.totals.items()},
            {index: some(values) for index, values in self.blanks.items()},
            [[each[row] for row in rows] for each in self.distributions],
            [*map(some, self.exact_values)],
            Noise(covariances, some(noise.excess_weights), noise.confidence, some(noise.scale)),
            some(self.whole),
            [*map(some, self.whole_values)],
            self.independent,
            given=[
                Bracket(some(one.value), Interval(some(one.ends.low), some(one.ends.high)))
                for one in self.given
            ],
        )

    def spread(self, values: Any) -> Array:
        """An element for each group, where one may have stood for all."""
        return values if np.ndim(values) else np.full(len(self), values)


Value = Estimate | Bracket
Evaluator = Callable[[Frame], Value]


def as_numbers(rows: Sequence[Row], width: int) -> Array:
    """The first columns, each as a row. NULL becomes NaN."""
    try:
        return np.array([row[:width] for row in rows], float).reshape(len(rows), width).T
    except (TypeError, ValueError):
        raise unsupported("arithmetic on aggregates and what is not a number") from None


def bracket(value: Value, frame: Frame) -> Bracket:
    return value if isinstance(value, Bracket) else value.bracket(frame.noise)
