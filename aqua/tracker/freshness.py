"""Whether a synopsis, or a table's facts, still describe the warehouse."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from aqua.catalog.model import Catalog, Facts, Synopsis
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Lag, Version
from aqua.warehouse.model import TableName


class Freshness(NamedTuple):
    problem: str | None = None  # None when it is current, or can catch up
    settled: bool = True  # False when asking again later might clear the problem
    lag: int = 0  # the changed rows that it has yet to take in
    taken: float = 0.0  # when, if it rests on a snapshot

    @property
    def staleness(self) -> str | None:
        if self.taken:
            return "it is a snapshot"
        return self.problem or (f"it lags by {self.lag:,} rows" if self.lag else None)


def first_taken(versions: Iterable[Version]) -> float:
    """The time of the oldest snapshot, or 0 if there is none."""
    return min((one.taken for one in versions if one.taken), default=0.0)


class Tracker:
    """An impatient tracker may put off a scan, and count the table as changed meanwhile."""

    def __init__(self, warehouse: Warehouse, catalog: Catalog, *, patient: bool) -> None:
        self._warehouse = warehouse
        self._catalog = catalog
        self._patient = patient
        self._stored = warehouse.own_tables()
        self._lags: dict[TableName, Lag] = {}

    def check(self, synopsis: Synopsis, among: Collection[TableName] | None = None) -> Freshness:
        """For a query on some tables, what it holds of any others does not matter."""
        if flaw := self.flaw(synopsis, among):
            return Freshness(flaw)
        tables = [table for table in synopsis.versions if among is None or table in among]
        for table in sorted(tables, key=lambda table: synopsis.versions[table].rows):
            if not self.lag(table).is_settled:
                return Freshness(f"{table.name} has not been verified since a write", settled=False)
            if self.lag(table).rows is None:
                return Freshness(f"{table.name} has changed since it was built")
        lag = sum(self.lag(table).rows or 0 for table in tables)
        return Freshness(lag=lag, taken=first_taken(synopsis.versions[table] for table in tables))

    def flaw(self, synopsis: Synopsis, among: Collection[TableName] | None = None) -> str | None:
        """What is wrong with it, as far as the catalog shows."""
        if not self._stored.issuperset(synopsis.tables):
            return "its table in the aqua schema is gone, or is not yet granted to this role"
        if synopsis.hash_family != self._warehouse.hash_family():
            return "the warehouse's hash function has changed"
        for table, version in synopsis.versions.items():
            facts = self.recorded(table)
            if (among is None or table in among) and not (facts and facts.version == version):
                return f"{table.name} has changed since it was built"
        return None

    def lag(self, table: TableName) -> Lag:
        """From the version that its facts describe."""
        if table not in self._lags:
            facts, watch = self.recorded(table), self._warehouse.watch
            found = facts and watch.lag(table, facts.version, patient=self._patient)
            self._lags[table] = found or Lag(None)
        return self._lags[table]

    def recorded(self, table: TableName) -> Facts | None:
        facts = self._catalog.facts.get(table)
        return facts if facts and facts.storage in {None, *self._stored} else None

    def facts(self, table: TableName) -> Facts | None:
        """The table's facts, unless it has changed in a way that is not known."""
        return None if self.lag(table).rows is None else self.recorded(table)
