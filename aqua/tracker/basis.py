"""What a plan rests on, and whether that still stands."""

import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from aqua.tracker.freshness import Tracker, first_taken
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Version
from aqua.warehouse.model import CATALOG, TableName


@dataclass
class Basis:
    catalog: Hashable  # its mark, taken before it was read
    marks: dict[TableName, Hashable] = field(default_factory=dict)
    versions: dict[TableName, Version] = field(default_factory=dict)  # that the facts describe
    lags: dict[TableName, int] = field(default_factory=dict)  # from those, when it was made
    scanned: set[TableName] = field(default_factory=set)  # that it reads themselves
    exact_seconds: float = 0.0  # about what the query takes without it

    def add(self, warehouse: Warehouse, tracker: Tracker, tables: Iterable[TableName]) -> None:
        """Call before anything is learnt of these tables."""
        for table in set(tables) - self.marks.keys():
            self.marks[table] = warehouse.watch.mark(table)
            if facts := tracker.facts(table):
                self.versions[table], self.lags[table] = facts.version, tracker.lag(table).rows or 0

    def lagging(self, warehouse: Warehouse) -> dict[TableName, int] | None:
        """The changed rows that the plan ignores, by table. None if it no longer stands at all."""
        watch, found = warehouse.watch, dict[TableName, int]()
        if watch.mark(CATALOG) != self.catalog:
            return None
        for table, mark in self.marks.items():
            lag: int | None = self.lags.get(table, 0)
            if watch.mark(table) != mark:
                version = self.versions.get(table)
                if not (lag := version and watch.lag(table, version, patient=False).rows):
                    return None
            found |= {table: lag} if lag else {}
        return found

    @property
    def age(self) -> float:
        """In seconds, of its oldest snapshot. 0 if it has none."""
        taken = first_taken(self.versions.values())
        return max(time.time() - taken, 1e-3) if taken else 0.0

    def is_untouched(self, warehouse: Warehouse) -> bool:
        marks = {CATALOG: self.catalog} | self.marks
        return all(warehouse.watch.mark(table) == mark for table, mark in marks.items())

    def share(self, lagging: dict[TableName, int]) -> float:
        """The largest share of a table's rows that is ignored."""
        shares = (lag / (self.versions[table].rows or 0.5) for table, lag in lagging.items())
        return max(shares, default=0.0)
