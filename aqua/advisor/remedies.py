"""Naming the synopses that would let a block be estimated. It reads part of the table to tell."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.model import HIGHEST_RATE
from aqua.catalog.profile import most_rows
from aqua.kinds.sample.census import MOST_COLUMNS
from aqua.kinds.sample.partners import correlations
from aqua.rewriter import writing
from aqua.rewriter.aggregates import ESTIMATED, MEANS, TOTALS, name_and_arguments
from aqua.rewriter.block import Ref, as_ref, is_constant, refs
from aqua.rewriter.distinct import counted_columns
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Text
from aqua.settings import Settings
from aqua.warehouse.model import TableName
from synopses.allocation import all_groupings, congress
from synopses.countmin import CountMin
from synopses.estimates import rows_for_count
from synopses.intervals import Array

_PILOT_ROWS = 3_000_000
_MOST_STRATA = 10_000
_FEWEST_ROWS = 5_000
# Room for the guard against unseen rows, for chance, and for the rows that heavy tails add.
_ROOM = 2.5
# A sample that favours large values needs at most about so many times the rows that a count does.
_TAMED = 3.0


class Remedy(NamedTuple):
    table: TableName
    kind: str
    columns: list[str]
    rate: float  # 0 for a sketch


def remedies(known: Knowledge, constants: Constants, settings: Settings) -> list[Remedy]:
    """Nothing, if no sample of up to half the table would do."""
    block = known.block
    if wanted := set(filter(None, counted_columns(known))):
        return _for_distinct(known, wanted, constants, settings)
    calls = [name_and_arguments(node) for node in block.aggregates]
    if block.tables.keys() == block.optional.keys():
        return []
    root = max((alias for alias in block.tables if alias not in block.optional), key=known.rows)
    if not calls or any(name not in ESTIMATED for name, _ in calls):
        return []
    if name := _most_frequent(known, root):
        return [Remedy(known.tables[root], "count_min", [name], 0.0)]
    if keyed := _whole_keys(known, root):
        rate = _Pilot(known, root, constants, []).rate(settings) * (1 + (not block.per))
        # An unseen key could be the largest, so the sample must dwarf a few such.
        largest = most_rows(known.warehouse, known.tables[root], [keyed[0][1]], nulls=True)
        rate = max(rate, 5 * _ROOM * largest / settings.error / max(known.rows(root), 1))
        found = [Remedy(known.tables[alias], "join_key", [name], rate) for alias, name in keyed]
    else:
        pilot = _Pilot(known, root, constants, _grouping_columns(known, root))
        kind = "congressional" if pilot.columns else "outlier"
        found = [Remedy(known.tables[root], kind, pilot.columns, pilot.rate(settings))]
    tried = [one.definition for one in known.synopses if not one.definition.automatic]
    same = [
        one.options["rate"] for one in tried if (one.table, one.kind, one.columns) == found[0][:3]
    ]
    rate = max(found[0].rate, 2 * max(same, default=0))
    # The rate has room in it, so the highest should still do for one that is a little above.
    if rate > 1.8 * HIGHEST_RATE:
        return []
    return [one._replace(rate=min(rate, HIGHEST_RATE)) for one in found]


def _for_distinct(
    known: Knowledge, columns: set[Ref], constants: Constants, settings: Settings
) -> list[Remedy]:
    """A distinct sample of each column, with enough values for the smallest group."""
    found, block = [], known.block
    for alias, name in sorted(columns):
        if known.is_small(alias) or not known.field((alias, name)).is_hashable or block.per:
            return []
        count = trees.count_distinct(trees.column(name, alias))
        plain = replace(block, outputs=[count], sets=[], having=[], qualify=[], order=[])
        query = writing.as_query(replace(plain, limit=None, offset=0, labels={}), known.table)
        query = query.order_by(count.desc()).limit((block.order and block.limit) or _MOST_STRATA)
        counts = known.warehouse.fetch(*Text(known.warehouse.sql(query)).render(constants))
        wanted = _ROOM * rows_for_count(settings.error, settings.confidence)
        rate = wanted / max(min((one for (one,) in counts), default=0), 1)
        if rate > 1.8 * HIGHEST_RATE:
            return []
        found.append(Remedy(known.tables[alias], "distinct", [name], min(rate, HIGHEST_RATE)))
    return found


def statement(remedy: Remedy, known: Knowledge, taken: Collection[str]) -> str:
    warehouse, table = known.warehouse, remedy.table
    stem = "_".join([table.name, *(remedy.columns or [remedy.kind])]).lower()
    name = next(one for n in range(1, len(taken) + 2) if (one := f"{stem}_{n}") not in taken)
    columns = ", ".join(warehouse.sql(trees.name(column)) for column in remedy.columns)
    step = 10 ** math.floor(math.log10(remedy.rate or 1) - 1)
    options = f" WITH (rate = {math.ceil(remedy.rate / step) * step:.2g})" if remedy.rate else ""
    return (
        f"CREATE SYNOPSIS {warehouse.sql(trees.name(name))} "
        f"ON {warehouse.sql(exp.table_(table.name, table.schema, quoted=True))} "
        f"USING {remedy.kind}{f'({columns})' if columns else ''}{options}"
    )


def _most_frequent(known: Knowledge, root: str) -> str | None:
    """The column, if the block only asks for its most frequent values."""
    block, first = known.block, known.block.order[:1]
    keys = [ref for ref in map(as_ref, block.keys) if ref and ref[0] == root]
    is_top = block.limit and block.limit + block.offset < CountMin.heavy and first
    counts = all(isinstance(one, exp.Count) and not refs(one) for one in block.aggregates)
    if is_top and counts and first[0].args.get("desc") and isinstance(first[0].this, exp.Count):
        is_alone = len(keys) == 1 and block.used == set(keys) and not block.conditions
        return keys[0][1] if is_alone and known.field(keys[0]).is_hashable else None
    return None


def _whole_keys(known: Knowledge, root: str) -> list[Ref]:
    """The columns by which tables must be sampled alike, if single rows will not do."""
    block = known.block
    if block.per:
        return [ref for ref in map(as_ref, block.per) if ref and ref[0] == root][:1]
    for outside, inside in correlations(known):
        if outside[0] == root and not known.is_small(inside[0]):
            return [outside, inside]
    for alias in block.tables.keys() - {root}:
        ties = [
            tie for tie in known.ties(alias, [*block.conditions, *block.joins]) if tie[0][0] == root
        ]
        names = {own for _, (_, own) in ties}
        is_open = ties and not known.is_small(alias) and not known.is_key(alias, names)
        if is_open and most_rows(known.warehouse, known.tables[alias], sorted(names)) > 1:
            return list(ties[0])
    return []


def _grouping_columns(known: Knowledge, root: str) -> list[str]:
    """The table's columns that pick groups out: as keys, in lists, or by a join to small tables."""
    block = known.block
    picked = {as_ref(key) for key in block.keys}
    for test in block.conditions:
        if isinstance(test, exp.EQ | exp.In) and all(
            map(is_constant, [*test.iter_expressions()][1:])
        ):
            picked.add(as_ref(test.this))
    for alias in {ref[0] for ref in picked if ref} - {root}:
        if known.is_small(alias):
            picked |= {other for other, _ in known.ties(alias, [*block.conditions, *block.joins])}
    fields = [known.field(ref) for ref in picked if ref and ref[0] == root]
    return sorted(one.name for one in fields if not one.has_spellings)[:MOST_COLUMNS]


class _Pilot:
    """The block's groups in a large part of the table, divided by stratum."""

    def __init__(
        self, known: Knowledge, root: str, constants: Constants, columns: list[str]
    ) -> None:
        self._known, self._root, self._constants = known, root, constants
        self._share = 1.0 if known.block.per else min(_PILOT_ROWS / max(known.rows(root), 1), 1.0)
        self.columns = columns
        strata = self._strata()
        if len(strata) > _MOST_STRATA:
            self.columns = []
            strata = self._strata()
        self._sizes = np.array([row[-1] for row in strata], float)
        codes = np.array([row[len(self.columns) : -1] for row in strata], np.int64)
        boosts = congress(codes, self._sizes, all_groupings(len(self.columns), len(self.columns)))
        self._factors = np.exp2(boosts)
        self._factor_of = dict(
            zip((repr(row[: len(self.columns)]) for row in strata), self._factors, strict=True)
        )

    def rate(self, settings: Settings) -> float:
        """The share of the table that a sample needs. Infinite if no row passes the filters."""
        rows, factors, ease = self._groups()
        if not len(rows):
            return math.inf
        wanted = _ROOM * rows_for_count(settings.error, settings.confidence) * ease
        base = np.max(np.minimum(wanted / (rows + wanted) * 1.2, 1.0) / factors)
        share = self._sizes @ np.minimum(base * self._factors, 1) / self._sizes.sum()
        least = min(_FEWEST_ROWS * self._share / self._sizes.sum(), HIGHEST_RATE / 2)
        return max(float(np.nan_to_num(share * 1.3, nan=math.inf)), float(least))

    def _relation(self, alias: str) -> exp.Table | exp.Select:
        warehouse, table = self._known.warehouse, self._known.tables[alias]
        is_part = alias == self._root and self._share < 1
        return warehouse.glimpse(table, self._share) if is_part else warehouse.table(table)

    def _strata(self) -> list[tuple[object, ...]]:
        keys = [trees.column(name) for name in self.columns]
        outputs = [*keys, *(trees.rank([key]) for key in keys), trees.count()]
        query = trees.select(
            outputs, trees.source(self._relation(self._root), "part"), group_by=keys
        )
        return self._known.warehouse.query(query.limit(_MOST_STRATA + 1))

    def _groups(self) -> tuple[Array, Array, Array]:
        """For each group shown: its rows, its least boost, and how much harder than a count."""
        known, block = self._known, self._known.block
        strata = [trees.column(name, self._root) for name in self.columns]
        calls = [] if block.per else [name_and_arguments(node) for node in block.aggregates]
        measured = [
            (name, trees.double(x))
            for name, (x, *_) in calls
            if name in {*TOTALS, *MEANS} - {"count"} and refs(x)
        ]
        sums = [
            exp.Sum(this=one)
            for _, x in measured
            for one in (x.copy(), exp.Abs(this=x.copy()), x * x)
        ]
        size = trees.count_distinct(block.per[0]) if block.per else trees.count()
        keys = [] if block.per else block.keys
        outputs = [*strata, trees.rank(keys) if keys else trees.integer(1), size, *sums]
        plain = replace(
            block,
            per=[],
            sets=[],
            having=[],
            qualify=[],
            order=[],
            limit=None,
            offset=0,
            keys=[*keys, *strata],
            outputs=[],
        )
        text = Text(
            known.warehouse.sql(
                writing.as_query(plain, self._relation).select(*outputs).limit(10 * _MOST_STRATA)
            )
        )
        found = [
            row
            for row in known.warehouse.fetch(*text.render(self._constants))
            if row[len(strata) + 1]
        ]
        if not found:
            return np.empty(0), np.empty(0), np.empty(0)
        ranks, *numbers = np.nan_to_num(np.array([row[len(strata) :] for row in found], float)).T
        _, group = np.unique(ranks, return_inverse=True)
        rows, *totals = (np.bincount(group, one) for one in numbers)
        factors = np.full(len(rows), np.inf)
        np.minimum.at(
            factors, group, [self._factor_of.get(repr(row[: len(strata)]), 1) for row in found]
        )

        ease = np.ones(len(rows)) * (
            2 if any(name not in {*TOTALS, *MEANS} for name, _ in calls) else 1
        )
        for total, sizes, squares in zip(totals[::3], totals[1::3], totals[2::3], strict=True):
            with np.errstate(all="ignore"):
                ease = np.fmax(ease, np.minimum(squares * rows, _TAMED * sizes**2) / total**2)
        shown = np.argsort(-rows)[: block.limit if block.order else None]
        return rows[shown] / self._share, factors[shown], ease[shown] * (1 + 2 * bool(block.per))
