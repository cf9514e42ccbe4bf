"""Counting a table's rows by stratum and band, and giving each stratum its boost."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import stored_value
from aqua.catalog.model import Facts, Range
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds.sample import bands, strata
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family, TableName
from synopses import allocation
from synopses.allocation import Integers
from synopses.intervals import Array
from synopses.levels import rate_keeping

MOST_COLUMNS = 8
_MOST_STRATA = 100_000
_MOST_GLIMPSED, _MOST_LABELS, _MOST_NUMBERS = 8_000, 2_000, 300
# Unasked, a grouping is favoured only if the sample could give each group this many rows,
_ROWS_PER_GROUP = 200
# and only so far that other rows keep this much of their rate.
_LEAST_KEPT = 2 / 3

_ROWS, _BAND, _NUMBER = "rows", "band", "number"


def likely_groupings(survey: Survey, table: TableName, joining: Collection[str]) -> list[str]:
    """The columns that people are likeliest to group by, while their combinations stay few."""
    labels = []
    for name, seen in survey.glimpse(table).columns.items():
        is_number = seen.field.family is Family.INTEGER and name not in joining
        most = _MOST_NUMBERS if is_number else _MOST_LABELS
        if (
            seen.field.family in (Family.TEXT, Family.LABEL, Family.INTEGER)
            and seen.distinct <= most
        ):
            labels.append((is_number, seen.distinct, name))
    chosen: list[str] = []
    for _, _, name in sorted(labels):
        if len(chosen) < 3 * MOST_COLUMNS and (
            survey.combinations(table, [*chosen, name]) <= _MOST_GLIMPSED
        ):
            chosen.append(name)
    return chosen


@dataclass
class Strata:
    columns: list[str]
    boosts: exp.Select | None  # a row for each stratum, as it is stored; None if there are none
    population: list[int]  # how many rows have each boost, bands included


class Census:
    def __init__(
        self,
        warehouse: Warehouse,
        facts: Facts,
        columns: list[str],
        starts: Mapping[str, float],
        some: exp.Query | None = None,
    ) -> None:
        """Of the whole table, unless `some` of its rows are given."""
        self._warehouse, self._facts, self._columns = warehouse, facts, columns
        fields = warehouse.fields(facts.table)
        numeric = [one.name for one in fields if one.family.numeric and one.name in facts.ranges]
        self._ranged = numeric if starts else []
        keys = [*map(trees.column, columns), *([bands.band(starts)] if starts else [])]
        outputs = [trees.named(trees.column(name), stored_value(name)) for name in columns]
        outputs += trees.named(bands.band(starts), _BAND), trees.named(trees.count(), _ROWS)
        for name in self._ranged:
            for end, label in ((exp.Min, "low"), (exp.Max, "high")):
                extreme = trees.double(end(this=trees.column(name)))
                outputs.append(trees.named(extreme, f"{label}_{name}"))
        counted = trees.select(
            outputs, trees.source(some or warehouse.table(facts.table), "rows"), group_by=keys
        )
        self._table = warehouse.scratch(counted)

    def band_ranges(self) -> dict[int, dict[str, Range]]:
        """The extremes of each numeric column within each band that has rows."""
        outputs: list[exp.Expr] = [trees.column(_BAND)]
        for name in self._ranged:
            outputs.append(exp.Min(this=trees.column(f"low_{name}")))
            outputs.append(exp.Max(this=trees.column(f"high_{name}")))
        by_band = trees.select(outputs, self._table, group_by=outputs[:1])
        return {
            band: {
                name: Range(low, high)
                for name, low, high in zip(self._ranged, ends[::2], ends[1::2], strict=True)
                if low is not None
            }
            for band, *ends in sorted(self._warehouse.query(by_band))
        } or {0: {}}

    def congress(self) -> Strata:
        """An even share for each group, under every subset of the columns."""
        if self._size(self._columns) > _MOST_STRATA:
            raise ProgrammingError(
                f"{', '.join(self._columns)} make over {_MOST_STRATA:,} groups, "
                "which is too many to sample each"
            )
        width = len(self._columns)
        return self._allot(self._columns, allocation.all_groupings(width, width), share=None)

    def for_rare_groups(self, share: float) -> Strata:
        """Favour only groupings that have rare groups, as far as a sample of this share allows."""
        columns = self._columns
        while self._size(columns) > _MOST_STRATA:
            columns = columns[:-1]
        _, codes, counts, _ = self._read(columns)
        most = share * self._facts.version.rows / _ROWS_PER_GROUP
        uneven = allocation.uneven_groupings(codes, counts, most) if len(counts) else []
        kept = sorted({position for grouping in uneven for position in grouping})
        groupings = [tuple(map(kept.index, grouping)) for grouping in uneven]
        return self._allot([columns[position] for position in kept], groupings, share)

    def _allot(
        self, columns: list[str], groupings: Sequence[allocation.Grouping], share: float | None
    ) -> Strata:
        numbered, codes, counts, cells = self._read(columns)
        boosts = allocation.congress(codes, counts, groupings if len(counts) else [])
        stratum, band, rows = cells.T

        def population(boosts: Integers) -> list[int]:
            return [int(n) for n in np.bincount(boosts[stratum] + band, rows, minlength=1)]

        if share is not None:
            size = share * counts.sum()
            least = _LEAST_KEPT * rate_keeping(size, population(0 * boosts))
            while boosts.any() and rate_keeping(size, population(boosts)) < least:
                boosts = np.maximum(boosts - 1, 0)
        if not (boosts.any() or (columns and share is None)):  # those asked for await rare groups
            return Strata([], None, population(boosts))
        values = exp.values([*enumerate(boosts.tolist())] or [(0, 0)], "boosts", [_NUMBER, "steps"])
        sized = strata.sized(trees.column("steps"), trees.column(_ROWS), counts.sum())
        outputs = [*_values(columns), *sized]
        join = exp.Join(this=values, using=[trees.name(_NUMBER)])
        listed = trees.select(outputs, numbered, join)
        return Strata(columns, listed, population(boosts))

    def _size(self, columns: Sequence[str]) -> int:
        listed = trees.select(_values(columns), self._table, distinct=True)
        return self._warehouse.count(listed) if columns else 1

    def _read(self, columns: Sequence[str]) -> tuple[exp.Expr, Integers, Array, Integers]:
        """The strata as a numbered table, their codes and sizes, and (stratum, band, rows)."""
        values = _values(columns)
        number = trees.rank(values) - 1 if values else trees.integer(0)
        outputs = [trees.named(number, _NUMBER), trees.column(_BAND), trees.column(_ROWS)]
        outputs += [trees.named(trees.rank([value]), f"code{i}") for i, value in enumerate(values)]
        cells = self._warehouse.scratch(trees.select([*outputs, *values], self._table))
        found = self._warehouse.query(
            trees.select([trees.column(one.alias_or_name) for one in outputs], cells)
        )
        table = np.array(found, dtype=np.int64).reshape(-1, len(outputs))
        _, first = np.unique(table[:, 0], return_index=True)
        keys, size = [trees.column(_NUMBER), *values], trees.total(trees.column(_ROWS))
        numbered = trees.select([*keys, trees.named(size, _ROWS)], cells, group_by=keys)
        counts = np.bincount(table[:, 0], table[:, 2]).astype(float)
        return trees.source(numbered, "strata"), table[first, 3:], counts, table[:, :3]


def _values(columns: Iterable[str]) -> list[exp.Expr]:
    return [trees.column(stored_value(name)) for name in columns]
