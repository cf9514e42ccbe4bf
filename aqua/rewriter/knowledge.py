"""What is certain about the tables of one block, right now."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cache

import numpy as np

from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, Range
from aqua.catalog.profile import extremes, is_unique
from aqua.rewriter.block import Block, Ref, refs
from aqua.rewriter.decline import Decline
from aqua.tracker import Tracker
from aqua.warehouse.base import Field, TableName, Warehouse
from synopses.intervals import Interval


class Knowledge:
    """Taken from the catalog where that is fresh. A small table is simply asked."""

    def __init__(
        self, block: Block, warehouse: Warehouse, tracker: Tracker, *, is_repeatable: bool
    ) -> None:
        self.block = block
        self.is_repeatable = is_repeatable  # false if the query reads the clock or a variable
        self.warehouse = warehouse
        self._facts = cache(tracker.facts)
        self._rows = cache(self._count)
        self._extremes = cache(self._find_extremes)
        self._bands: dict[str, Sequence[Mapping[str, Range]]] = {}
        if unsteady := [ref for ref in refs(*block.expressions) if self.field(ref).is_unsteady]:
            raise Decline(f"{self.spoken(unsteady)} is generated, and may depend on the time zone")

    def by_band(self, alias: str, bands: Sequence[Mapping[str, Range]]) -> Knowledge:
        """The same, with a range for each band of one table's rows."""
        known = copy(self)
        known._bands = {alias: bands}
        return known

    def facts(self, alias: str) -> Facts | None:
        return self._facts(self.block.tables[alias])

    def rows(self, alias: str) -> int:
        return self._rows(self.block.tables[alias])

    def is_small(self, alias: str) -> bool:
        return self.rows(alias) <= SMALL_TABLE_ROWS

    def fields(self, alias: str) -> list[Field]:
        return self.warehouse.fields(self.block.tables[alias])

    def field(self, ref: Ref) -> Field:
        return next(field for field in self.fields(ref[0]) if field.name == ref[1])

    def spoken(self, columns: Iterable[Ref]) -> str:
        """Columns as a message names them."""
        return ", ".join(
            sorted(f"{self.block.tables[alias].name}.{name}" for alias, name in columns)
        )

    def range(self, ref: Ref) -> Interval | None:
        alias, name = ref
        whole, bands = self._extremes(alias)[0].get(name), self._bands.get(alias, ())
        if whole is None or not any(name in band for band in bands):
            return whole and Interval(*whole)
        nothing = (float(np.clip(0, *whole)),) * 2  # for a band that has only NULLs
        low, high = np.array([band.get(name, nothing) for band in bands]).T[:, :, np.newaxis]
        return Interval(low, high)

    def never_null(self, ref: Ref) -> bool:
        return ref[1] in self._extremes(ref[0])[1]

    def is_key(self, alias: str, columns: set[str]) -> bool:
        """Whether fixing these columns leaves one row of the table at most."""
        facts = self.facts(alias)
        if facts and any(columns.issuperset(key) for key in facts.keys):
            return True
        table = self.block.tables[alias]
        return (
            bool(columns) and self.is_small(alias) and is_unique(self.warehouse, table, [*columns])
        )

    def _count(self, table: TableName) -> int:
        facts = self._facts(table)
        return facts.version.rows if facts else self.warehouse.count(self.warehouse.table(table))

    def _find_extremes(self, alias: str) -> tuple[dict[str, Range], list[str]]:
        if facts := self.facts(alias):
            return facts.ranges, facts.never_null
        return (
            extremes(self.warehouse, self.block.tables[alias]) if self.is_small(alias) else ({}, [])
        )
