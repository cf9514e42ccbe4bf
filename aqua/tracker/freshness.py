"""Whether a synopsis, or a table's facts, still describe the warehouse."""

from collections.abc import Mapping
from typing import NamedTuple

from aqua.catalog.model import Catalog, Facts, Synopsis
from aqua.catalog.store import own_tables
from aqua.warehouse.base import TableName, Version, Warehouse


class Freshness(NamedTuple):
    problem: str | None = None  # None when fresh
    settled: bool = True  # False when asking again later might clear the problem


class Tracker:
    """An impatient tracker may put off a scan, and count the table as changed meanwhile."""

    def __init__(self, warehouse: Warehouse, catalog: Catalog, *, patient: bool) -> None:
        self._warehouse = warehouse
        self._catalog = catalog
        self._patient = patient
        self._stored = own_tables(warehouse)

    def check(self, synopsis: Synopsis) -> Freshness:
        if not self._stored.issuperset(synopsis.tables):
            return Freshness("its table in the aqua schema is gone")
        if synopsis.hash_family != self._warehouse.hash_family():
            return Freshness("the warehouse's hash function has changed")
        return self._compare(synopsis.versions)

    def facts(self, table: TableName) -> Facts | None:
        """The table's facts, if they are of its present version."""
        facts = self._catalog.facts.get(table)
        if facts is None or (facts.storage and facts.storage not in self._stored):
            return None
        return None if self._compare({table: facts.version}).problem else facts

    def _compare(self, versions: Mapping[TableName, Version]) -> Freshness:
        for table, version in sorted(versions.items(), key=lambda entry: entry[1].rows):
            unchanged = self._warehouse.unchanged(table, version, patient=self._patient)
            if unchanged is None:
                return Freshness(f"{table.name} has not been verified since a write", settled=False)
            if not unchanged:
                return Freshness(f"{table.name} has changed since it was built")
        return Freshness()
