"""What is certain about the tables of one block, right now."""

from collections.abc import Iterable
from functools import cache

from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, Range
from aqua.catalog.profile import extremes, is_unique
from aqua.rewriter.block import Block, Ref
from aqua.tracker import Tracker
from aqua.warehouse.base import Field, TableName, Warehouse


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

    def spoken(self, refs: Iterable[Ref]) -> str:
        """Columns as a message names them."""
        return ", ".join(sorted(f"{self.block.tables[alias].name}.{name}" for alias, name in refs))

    def range(self, ref: Ref) -> Range | None:
        return self._extremes(ref[0])[0].get(ref[1])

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
