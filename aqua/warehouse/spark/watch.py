"""Telling how far each table has moved on, from its files.

A version is the files that are no later than some time, which is its tally. While those stay as
they were, any later ones are an append.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cachetools import LRUCache
from sqlglot import exp

from aqua import trees
from aqua.errors import DatabaseError, DisconnectedError
from aqua.warehouse.change import SIGN, Change, Lag, Overtaken, Version, Watch
from aqua.warehouse.model import CATALOG, TableName
from aqua.warehouse.spark.driver import Driver
from aqua.warehouse.spark.files import Listing
from aqua.warehouse.spark.schema import METADATA
from aqua.warehouse.spark.storage import Storage

if TYPE_CHECKING:
    from aqua.warehouse.spark.adapter import Spark

_BUILDING = {"spark.sql.session.timeZone": "UTC"}


class SparkWatch(Watch):
    def __init__(
        self, warehouse: Spark, driver: Driver, storage: Storage, written: Counter[TableName]
    ) -> None:
        self.database, self.writes = driver.address, written
        self.is_answering = False
        self.pinned: dict[TableName, Listing] = {}  # all that the transaction sees of them
        self._warehouse, self._driver, self._storage = warehouse, driver, storage
        self._counts: LRUCache[Hashable, int] = LRUCache(256)
        self._base: Hashable = None  # the catalog's mark, when it was read to be revised

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Files are listed once, and the session reads just those."""
        self._warehouse.forget()
        with self._driver.hurried(), self._warehouse.recall.hoping():
            catalog, self.is_answering = self.mark(CATALOG), True
            try:
                yield
            except DisconnectedError:
                raise
            except DatabaseError:
                self._storage.forget()
                if catalog != self.mark(CATALOG):  # and its parts were dropped
                    raise Overtaken from None
                raise
            finally:
                self.is_answering = False

    @contextmanager
    def alone(self, patience: float) -> Iterator[None]:
        """There is no lock to take. Of two processes, the second to commit is Overtaken."""
        with self._driver.held():
            with self._driver.session() as session:
                for name, value in _BUILDING.items():
                    session.conf.set(name, value)
            self._warehouse.forget()
            self._base = self.mark(CATALOG)
            yield

    def mark(self, table: TableName) -> Hashable:
        if table == CATALOG:
            return self._storage.mark()
        listing = self._warehouse.listing(table)
        return listing and listing.digest(listing.latest)

    def lag(self, table: TableName, since: Version, *, patient: bool) -> Lag:
        listing = self._warehouse.listing(table)
        if listing is None or listing.digest(since.tally) != since.digest:
            return Lag(None)
        return Lag(self.count(table, listing, since.tally) if listing.latest > since.tally else 0)

    def written(self) -> dict[TableName, int]:
        return dict(self.writes)

    @contextmanager
    def holding_writers(self) -> Iterator[bool]:
        """They need not wait, since later files are left out."""
        yield True

    @contextmanager
    def transaction(
        self, tables: Collection[TableName], scanned: Collection[TableName]
    ) -> Iterator[None]:
        warehouse = self._warehouse
        warehouse.forget()
        if self.mark(CATALOG) != self._base:
            raise Overtaken
        for table in tables:
            self.writes.pop(table, None)
        pinned = {table: listing for table in tables if (listing := warehouse.listing(table))}
        try:
            with self._storage.drafting():
                self.pinned = pinned
                try:
                    yield
                finally:
                    self.pinned = {}
                self._verify(pinned)
        except DisconnectedError:
            raise
        except DatabaseError:
            self._verify(pinned)  # which would explain it
            raise
        self._base = self.mark(CATALOG)

    def version(self, table: TableName) -> Version:
        listing = self.pinned[table]
        return Version(self.count(table, listing), listing.digest(listing.latest), listing.latest)

    def change(self, table: TableName, since: Version) -> Change | None:
        if (added := self.lag(table, since, patient=True).rows) is None:
            return None
        listing = self.pinned[table]
        if listing.latest <= since.tally:
            return Change.none(since)
        version = Version(since.rows + added, listing.digest(listing.latest), listing.latest)
        self._counts[table, version.digest, None] = version.rows
        rows = self.rows(table, listing, since.tally).select(trees.named(trees.integer(1), SIGN))
        return Change(rows, added, 0, version, is_remote=True)

    def follow_only(self, tables: Collection[TableName]) -> None:
        self._storage.sweep()
        self._base = self.mark(CATALOG) if not tables else self._base

    def rows(self, table: TableName, listing: Listing, after: int | None = None) -> exp.Select:
        """Spark opens only the files that pass such a filter."""
        time = trees.column("file_modification_time", METADATA)
        tests: list[exp.Expr] = [time <= _instant(listing.latest)]
        tests += [] if after is None else [time > _instant(after)]
        whole = self._warehouse.table(table)
        whole.set("catalog", trees.name("spark_catalog"))  # so that it is not pinned again
        return trees.select([exp.Star()], whole, where=tests)

    def count(self, table: TableName, listing: Listing, after: int | None = None) -> int:
        if (key := (table, listing.digest(listing.latest), after)) not in self._counts:
            self._counts[key] = self._warehouse.count(self.rows(table, listing, after))
        return self._counts[key]

    def _verify(self, pinned: dict[TableName, Listing]) -> None:
        """That the transaction has read just the files that it meant to."""
        self._warehouse.forget()
        for table, then in pinned.items():
            now = self._warehouse.listing(table)
            if now is None or now.digest(then.latest) != then.digest(then.latest):
                raise Overtaken
        if self.mark(CATALOG) != self._base:
            raise Overtaken


def _instant(microseconds: int) -> exp.Expr:
    return trees.call("timestamp_micros", trees.integer(microseconds))
