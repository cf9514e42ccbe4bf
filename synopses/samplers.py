"""Poisson samples of a stream of rows, whose inclusion probabilities only ever fall."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from synopses.allocation import Integers, all_groupings, congress
from synopses.arrow import Table, as_table, pa, pc, stacked
from synopses.base import Bounded, Synopsis, require_share, require_within
from synopses.estimates import Estimate, Noise
from synopses.intervals import Array, Interval
from synopses.levels import Levels
from synopses.rows import MOST_ROWS, NUMBER, require_columns, row_numbers, size_for

# A sampler's own columns, beside the user's.
_ROWS, _RATE, _LOW, _HIGH = "$rows", "$rate", "$low ", "$high "
_MOST_COLUMNS = 8


@dataclass(eq=False)
class _RowSampler(Synopsis):
    size: int  # the most rows that it should keep
    by: Sequence[str] = ()
    kept: Table | None = field(init=False, repr=False, default=None)
    # Each stratum's values, rows, inclusion probability, and the ranges of its numeric columns.
    strata: Table | None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        require_within(1, MOST_ROWS, size=self.size)
        self.by = [self.by] if isinstance(self.by, str) else list(self.by)
        if len(self.by) > _MOST_COLUMNS:
            raise ValueError(f"by takes at most {_MOST_COLUMNS} columns")

    @classmethod
    def for_error(
        cls, error: float, confidence: float = 0.95, share: float = 1.0, **options: Any
    ) -> Self:
        """`error` is relative, for a count of the rows that make up `share` of the sample."""
        return cls(size_for(error, confidence, share), **options)

    @property
    def rows(self) -> Table:
        """The sampled rows, with each one's weight in a last column, `$weight`."""
        if self.kept is None:
            return pa.table({})
        weights = 1 / self._rates(self.kept)
        return self.kept.drop_columns(NUMBER).append_column("$weight", pa.array(weights))

    def update(self, batch: Any) -> None:
        rows = as_table(batch)
        require_columns(rows, self.by)
        seen = int(self.strata[_ROWS].to_numpy().sum()) if self.strata else 0
        own = {name: rows[name] for name in self.by}
        own |= {_ROWS: np.ones(len(rows), np.int64), _RATE: np.ones(len(rows))}
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            if _is_numeric(column.type):
                own[_LOW + name] = own[_HIGH + name] = column.cast(pa.float64(), safe=False)
        numbers = row_numbers(rows, seen, self._salt())
        self._take_in(rows.append_column(NUMBER, pa.array(numbers)), pa.table(own))

    def estimate(
        self, column: str | None = None, *, where: Any = None, confidence: float = 0.95
    ) -> Bounded:
        """The sum of a column, or else the count of rows, under an Arrow expression."""
        return self._totals([], column, where, confidence).get((), Bounded(0.0, 0.0, 0.0))

    def _absorb(self, other: Self) -> None:
        self._take_in(other.kept, other.strata)

    def _take_in(self, rows: Table | None, strata: Table | None) -> None:
        if not strata:
            return
        both, by = stacked(self.strata, strata), list(self.by)
        names = [name for name in both.column_names if name not in by]
        ways = ["sum" if n == _ROWS else "max" if n.startswith(_HIGH) else "min" for n in names]
        merged = both.group_by(by, use_threads=False).aggregate([*zip(names, ways, strict=True)])
        merged = merged.rename_columns([*by, *names])

        counts = merged[_ROWS].to_numpy().astype(float)
        codes = np.array([_codes(merged, [name]) for name in by], np.int64).reshape(-1, len(counts))
        boosts = congress(codes.T, counts, all_groupings(len(by), len(by)))
        population = np.bincount(boosts, counts).astype(np.int64).tolist()
        rate = Levels.within(min(self.size / counts.sum(), 1.0), population).top_rate
        rates = np.minimum(merged[_RATE].to_numpy(), rate * np.exp2(boosts))
        kept = stacked(self.kept, rows)
        self.strata = merged.set_column(merged.column_names.index(_RATE), _RATE, pa.array(rates))
        self.kept = kept.filter(kept[NUMBER].to_numpy() < self._rates(kept))

    def _rates(self, rows: Table) -> Array:
        assert self.strata is not None
        return np.asarray(self.strata[_RATE].to_numpy()[self._groups(self.by, rows)[1]])

    def _groups(self, by: Sequence[str], rows: Table) -> tuple[Integers, Integers]:
        """The number of each stratum's group, and of each row's."""
        assert self.strata is not None
        if not by:
            return np.zeros(len(self.strata), np.int64), np.zeros(len(rows), np.int64)
        codes = _codes(stacked(self.strata.select(by), rows.select(by)), by)
        return codes[: len(self.strata)], codes[len(self.strata) :]

    def _totals(
        self, by: Sequence[str], column: str | None, where: Any, confidence: float
    ) -> dict[tuple[Any, ...], Bounded]:
        require_share(confidence=confidence)
        if self.kept is None or self.strata is None:
            return {}
        if column is not None and _LOW + column not in self.strata.column_names:
            raise ValueError(f"the rows have no numeric column {column!r}")
        rows = self.kept if where is None else self.kept.filter(where)
        stratum_groups, groups = self._groups(by, rows)
        firsts = np.unique(stratum_groups, return_index=True)[1]
        weights = 1 / self._rates(rows)
        values = np.ones(len(rows)) if column is None else _numbers(rows[column])
        # Rows of merged streams that had the same contents and place were drawn as one.
        _, units = np.unique([groups, rows[NUMBER].to_numpy()], axis=1, return_inverse=True)
        squares = weights * (weights - 1) * values * np.bincount(units, values)[units]

        reach = (1 / self.strata[_RATE].to_numpy() - 1) * np.bincount(units).max(initial=1)
        if column is not None:
            ends = (np.abs(_numbers(self.strata[end + column])) for end in (_LOW, _HIGH))
            reach = reach * np.maximum(*ends)
        np.maximum.at(most := np.zeros(len(firsts)), stratum_groups, reach)
        np.add.at(totals := np.zeros((len(firsts), 2)), groups, np.c_[weights * values, squares])
        sums, variances = totals.T
        noise = Noise({(0, 0): variances}, most[np.newaxis], confidence)
        found = Estimate.total(0, {0: sums}, Interval(-1.0, 1.0), noise).bracket(noise)
        cells = np.array([found.value, found.ends.low, found.ends.high]).T.tolist()
        keys = self.strata.take(firsts).to_pylist()
        return {tuple(key[n] for n in by): Bounded(*c) for key, c in zip(keys, cells, strict=True)}


@dataclass(eq=False)
class UniformSampler(_RowSampler):
    """Keeps every row with the same probability."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by:
            raise ValueError("a uniform sample takes no grouping columns")


@dataclass(eq=False)
class CongressionalSampler(_RowSampler):
    """Keeps about as many rows of each group, under any subset of the columns in `by`."""

    def estimate_by(
        self,
        by: Sequence[str],
        column: str | None = None,
        *,
        where: Any = None,
        confidence: float = 0.95,
    ) -> dict[tuple[Any, ...], Bounded]:
        """As `estimate`, for every group that the stream had."""
        by = [by] if isinstance(by, str) else list(by)
        if not set(by) <= set(self.by):
            raise ValueError(f"the sample groups only by {', '.join(self.by)}")
        return self._totals(by, column, where, confidence)


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _numbers(column: Any) -> Array:
    """A null adds nothing."""
    return np.asarray(column.cast(pa.float64(), safe=False).fill_null(0.0).to_numpy())


def _codes(table: Table, names: Sequence[str]) -> Integers:
    """A number for each combination of values, from 0 in the order in which they first come."""
    codes = np.zeros(len(table), np.int64)
    for name in names:
        own = pc.dictionary_encode(table[name].combine_chunks(), null_encoding="encode").indices
        pairs = pa.array(codes * len(table) + own.fill_null(0).to_numpy())
        codes = pc.dictionary_encode(pairs).indices.to_numpy().astype(np.int64)
    return codes
