"""What is certain about the tables of one block, right now."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cache

import numpy as np
from sqlglot import exp

from aqua.catalog.links import comparable
from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, Range, Synopsis
from aqua.catalog.profile import extremes, most_rows
from aqua.rewriter.block import Block, Ref, equated, refs
from aqua.rewriter.branches import split
from aqua.rewriter.decline import Decline
from aqua.tracker import Tracker
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family, Field, TableName
from synopses.intervals import Interval

_Bands = Sequence[Mapping[str, Range]]


class Knowledge:
    """Taken from the catalog where that is fresh. A small table is simply asked."""

    def __init__(
        self,
        block: Block,
        warehouse: Warehouse,
        tracker: Tracker,
        synopses: list[Synopsis],
        scanned: set[TableName],
        *,
        is_repeatable: bool,
    ) -> None:
        """`scanned` is filled with the tables that are read themselves."""
        self.block, self._scanned = block, scanned
        self.tables = block.every_table
        self.synopses = synopses  # those on its tables that are fresh
        self.is_repeatable = is_repeatable  # false if the query reads the clock or a variable
        self.warehouse = warehouse
        self.unit_rows = 1  # the most that one group of Block.per can have
        self.whole: Collection[int] = ()  # the branches of which every row is read
        self._facts = cache(tracker.facts)
        self._rows = cache(self._count)
        self._extremes = cache(self._find_extremes)
        self._bands: Mapping[str, _Bands] = {}
        self._optional = {a for inner in block.inner.values() for a in inner.optional}
        if unsteady := [ref for ref in refs(*block.expressions) if self.field(ref).is_unsteady]:
            raise Decline(f"{self.spoken(unsteady)} is generated, and may depend on the time zone")

    def of(self, block: Block) -> Knowledge:
        """The same, for another block on these tables."""
        known = copy(self)
        known.block = block
        return known

    def within(
        self, bands: Mapping[str, _Bands], unit_rows: int, whole: Collection[int]
    ) -> Knowledge:
        """The same, with what samples know: ranges for each band of their tables' rows."""
        known = copy(self)
        known._bands, known.unit_rows, known.whole = bands, unit_rows, whole
        return known

    @property
    def branches(self) -> list[Knowledge]:
        return [*map(self.of, split(self.block))]

    @property
    def in_subqueries(self) -> list[str]:
        return [alias for inner in self.block.inner.values() for alias in inner.tables]

    def ties(self, alias: str, tests: Iterable[exp.Expr]) -> list[tuple[Ref, Ref]]:
        """Pairs of another table's column and one of this table's, which the tests make equal."""
        pairs = [
            pair for pair in map(equated, tests) if pair and comparable(*map(self.field, pair))
        ]
        both_ways = (*pairs, *(pair[::-1] for pair in pairs))
        return [(other, own) for other, own in both_ways if own[0] == alias != other[0]]

    def equal_to(self, column: Ref) -> set[Ref]:
        """It, and all that the conditions make equal to it, directly or not."""
        found, tests = {column}, self.block.conditions
        while (
            more := {o for a, n in found for o, own in self.ties(a, tests) if own[1] == n} - found
        ):
            found |= more
        return found

    def keeps_rows(self, alias: str) -> bool:
        """Whether the block's joins never repeat a row of this table."""
        block, fixed = self.block, {alias}

        def is_fixed(other: str) -> bool:
            ties = self.ties(other, [*block.conditions, *block.optional.get(other, [])])
            return self.is_key(other, {own for (at, _), (_, own) in ties if at in fixed})

        while more := set(filter(is_fixed, block.tables.keys() - fixed)):
            fixed |= more
        return fixed == block.tables.keys()

    def may_be_collated(self, tree: exp.Expr) -> bool:
        fields = map(self.field, refs(tree))
        is_odd = any(one.family is Family.OTHER or one.is_collated for one in fields)
        return is_odd or bool(tree.find(exp.Collate))

    def roots(self, table: TableName) -> list[str]:
        """The aliases of a table that are not left joined."""
        block = self.block
        return [a for a, t in block.tables.items() if t == table and a not in block.optional]

    def table(self, alias: str) -> exp.Table:
        self._scanned.add(self.tables[alias])
        return self.warehouse.table(self.tables[alias])

    def facts(self, alias: str) -> Facts | None:
        return self._facts(self.tables[alias])

    def rows(self, alias: str) -> int:
        return self._rows(self.tables[alias])

    def is_small(self, alias: str) -> bool:
        return self.rows(alias) <= SMALL_TABLE_ROWS

    def fields(self, alias: str) -> list[Field]:
        return self.warehouse.fields(self.tables[alias])

    def field(self, ref: Ref) -> Field:
        return next(field for field in self.fields(ref[0]) if field.name == ref[1])

    def spoken(self, columns: Iterable[Ref]) -> str:
        """Columns as a message names them."""
        return ", ".join(sorted(f"{self.tables[alias].name}.{name}" for alias, name in columns))

    def range(self, ref: Ref) -> Interval | None:
        alias, name = ref
        whole, bands = self._extremes(alias)[0].get(name), self._bands.get(alias, ())
        if whole is None or not any(name in band for band in bands):
            return whole and Interval(*whole)
        nothing = (float(np.clip(0, *whole)),) * 2  # for a band that has only NULLs
        low, high = np.array([band.get(name, nothing) for band in bands]).T[:, :, np.newaxis]
        return Interval(low, high)

    def never_null(self, ref: Ref) -> bool:
        return ref[0] not in (*self.block.optional, *self._optional) and self.is_filled(ref)

    def is_filled(self, ref: Ref) -> bool:
        """Whether the table itself has no NULL there."""
        return ref[1] in self._extremes(ref[0])[1]

    def is_key(self, alias: str, columns: set[str]) -> bool:
        """Whether fixing these columns leaves one row of the table at most."""
        facts = self.facts(alias)
        if facts and any(columns.issuperset(key) for key in facts.keys):
            return True
        return bool(columns) and self.is_small(alias) and self.most_rows(alias, columns) <= 1

    def most_rows(self, alias: str, columns: set[str]) -> int:
        """That fixing these columns can leave. For a small table only."""
        self._scanned.add(self.tables[alias])
        return most_rows(self.warehouse, self.tables[alias], sorted(columns))

    def _count(self, table: TableName) -> int:
        facts = self._facts(table)
        return facts.version.rows if facts else self.warehouse.rough_rows(table)

    def _find_extremes(self, alias: str) -> tuple[dict[str, Range], list[str]]:
        if facts := self.facts(alias):
            return facts.ranges, facts.never_null
        return extremes(self.warehouse, self.tables[alias]) if self.is_small(alias) else ({}, [])
