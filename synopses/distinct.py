"""Distinct sampling (Gibbons 2001): the rows of a random share of a column's values.

A cap on the rows of each value bounds the space. A value that lost rows to it, and has none that
pass a filter, may or may not count. It is *doubtful*, and counts towards the upper bound alone.
"""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, field
from typing import Any, Self

import numpy as np

from synopses.allocation import Integers
from synopses.arrow import Table, as_table, pa, stacked
from synopses.base import Bounded, Synopsis, require_share, require_within
from synopses.estimates import Bracket, Estimate, Noise
from synopses.hashing import as_unit, hashes
from synopses.intervals import Array, Interval
from synopses.rows import MOST_ROWS, NUMBER, require_columns, row_numbers, size_for

_VALUE, _CAPPED = "$value", "$capped"

# The cap falls until the sample has so many values, or so few rows for each,
_VALUES, _ROWS_PER_VALUE = 4_000, 2.5
# but it spares values of ordinary size unless that would leave fewer than this.
_FEWEST_VALUES, _ORDINARY = 400, 4
# This share of the values is capped in any case, if that saves this much.
_TAIL, _SAVING = 0.001, 0.25


def cap_for(sizes: Integers, values: Array, room: float) -> int:
    """The most rows to keep of a value. So many `values` have each of the ascending `sizes`."""
    if not len(sizes):
        return 1
    caps = np.unique(np.append(np.geomspace(1, sizes[-1], 200).astype(np.int64), sizes[-1]))
    stored = np.minimum.outer(caps, sizes) @ values
    distinct, shares = values.sum(), np.cumsum(values) / values.sum()

    def highest(wanted: float) -> int:
        return int(caps[stored * min(wanted / distinct, 1) <= room].max(initial=1))

    cap = highest(min(_VALUES, room / _ROWS_PER_VALUE))
    ordinary = min(_ORDINARY * sizes[np.searchsorted(shares, 0.5)], sizes[-1])
    cap = int(ordinary) if cap < ordinary <= highest(_FEWEST_VALUES) else cap
    tail = sizes[min(int(np.searchsorted(shares, 1 - _TAIL)), len(sizes) - 1)]
    kept, trimmed = (np.minimum(sizes, most) @ values for most in (cap, tail))
    return int(tail) if trimmed < (1 - _SAVING) * kept and kept > room else cap


def rate_for(sizes: Integers, values: Array, room: float) -> float:
    """The share of the values to keep, so that their rows are likely to fit."""
    rows = float(sizes @ values)
    if rows <= room:
        return 1.0
    spread = math.sqrt(room / rows * (1 - room / rows) * float(np.square(sizes * 1.0) @ values))
    return max(room - 2 * spread, room / 4, 1e-9) / rows


def between(sure: Bracket, possible: Bracket) -> Bracket:
    """A count, from estimates that leave out every doubtful value and that take in every one."""
    return Bracket((sure.value + possible.value) / 2, Interval(sure.ends.low, possible.ends.high))


@dataclass(eq=False)
class DistinctSampler(Synopsis):
    """Counts the distinct values of a column, under any filter on the rows."""

    size: int  # the most rows that it keeps
    column: str = "value"
    kept: Table | None = field(init=False, repr=False, default=None)
    limits: Array = field(init=False, repr=False)  # the rate and the cap, which only ever fall
    seen: Integers = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_within(1, MOST_ROWS, size=self.size)
        self.limits, self.seen = np.array([1.0, self.size]), np.zeros(1, np.int64)

    @classmethod
    def for_error(
        cls,
        error: float,
        confidence: float = 0.95,
        share: float = 1.0,
        rows_per_value: float = _ROWS_PER_VALUE,
        **options: Any,
    ) -> Self:
        """`error` is for counting `share` of the values, relative to the count."""
        return cls(math.ceil(size_for(error, confidence, share) * rows_per_value), **options)

    @property
    def rows(self) -> Table:
        return (
            pa.table({}) if self.kept is None else self.kept.drop_columns([NUMBER, _VALUE, _CAPPED])
        )

    def update(self, batch: Any) -> None:
        rows = as_table(batch)
        require_columns(rows, [self.column])
        # In growing parts, so that the rate has fallen before most rows are looked at.
        start = 0
        while start < len(rows):
            part = max(int(self.seen[0]), 4 * self.size)
            self._update(rows.slice(start, part))
            start += part

    def _update(self, rows: Table) -> None:
        values = rows[self.column].combine_chunks()
        numbers = as_unit(hashes(values, self._salt())[0])
        is_in = (numbers < self.limits[0]) & values.is_valid().to_numpy(zero_copy_only=False)
        rows = rows.filter(is_in)
        own = {NUMBER: row_numbers(rows, int(self.seen[0]), self._salt()), _VALUE: numbers[is_in]}
        for name, column in (*own.items(), (_CAPPED, np.zeros(len(rows), bool))):
            rows = rows.append_column(name, pa.array(column))
        self._take_in(rows)
        self.seen += len(is_in)

    def estimate(self, *, where: Any = None, confidence: float = 0.95) -> Bounded:
        """`where` is an Arrow expression on the rows."""
        require_share(confidence=confidence)
        if self.kept is None:
            return Bounded(0.0, 0.0, 0.0)
        passing = self.kept if where is None else self.kept.filter(where)
        sure = np.unique(passing[_VALUE].to_numpy())
        possible = np.union1d(sure, self.kept.filter(self.kept[_CAPPED])[_VALUE].to_numpy())
        found = between(*(self._count(len(values), confidence) for values in (sure, possible)))
        value, low, high = (np.asarray(x).item() for x in (found.value, *astuple(found.ends)))
        return Bounded(value, max(low, float(len(sure))), high)

    def _count(self, values: int, confidence: float) -> Bracket:
        weight = 1 / self.limits[:1]
        noise = Noise({(0, 0): values * weight * (weight - 1)}, weight[np.newaxis] - 1, confidence)
        return Estimate.total(0, {0: values * weight}, Interval(0.0, 1.0), noise).bracket(noise)

    def _absorb(self, other: Self) -> None:
        if other.kept is not None:
            self._take_in(other.kept, other.limits)
            self.seen += other.seen

    def _take_in(self, rows: Table, limits: Array | float = np.inf) -> None:
        rows = stacked(self.kept, rows)
        rate, cap = np.minimum(self.limits, limits)
        rows = rows.filter(rows[_VALUE].to_numpy() < rate)
        rows = rows.take(np.lexsort([rows[NUMBER].to_numpy(), rows[_VALUE].to_numpy()]))
        numbers, starts, sizes = np.unique(
            rows[_VALUE].to_numpy(), return_index=True, return_counts=True
        )
        if np.minimum(sizes, cap).sum() > self.size:
            histogram, values = np.unique(sizes, return_counts=True)
            cap = min(cap, cap_for(histogram, values / rate, self.size))
            fitting = np.searchsorted(np.cumsum(np.minimum(sizes, cap)), self.size, side="right")
            rate = np.append(numbers, rate)[fitting]
        owner = np.repeat(np.arange(len(sizes)), sizes)
        was_capped = np.bincount(owner, rows[_CAPPED].to_numpy(), len(sizes)) > 0
        capped = pa.array((was_capped | (sizes > cap))[owner])
        rows = rows.set_column(rows.column_names.index(_CAPPED), _CAPPED, capped)
        is_kept = (np.arange(len(rows)) - starts[owner] < cap) & (numbers[owner] < rate)
        self.kept, self.limits = rows.filter(is_kept), np.array([rate, cap])
