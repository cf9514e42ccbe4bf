"""Telling how far each table has moved on, and handing its changes to a transaction."""

from __future__ import annotations

import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from aqua import trees
from aqua.errors import Error
from aqua.warehouse.change import Change, Lag, Version, Watch
from aqua.warehouse.duckdb import files, logs
from aqua.warehouse.duckdb.ledger import Ledger, Trail
from aqua.warehouse.duckdb.parquet import Files
from aqua.warehouse.model import CATALOG, SCHEMA, TableName

if TYPE_CHECKING:
    from aqua.warehouse.duckdb.adapter import DuckDB

_UNSETTLED, _LOST = Lag(None, is_settled=False), Lag(None)
# Under a steady stream of outside writes, scans longer than this take a tenth of the time at most.
_QUICK_SCAN_SECONDS = 0.25


class DuckDBWatch(Watch):
    def __init__(self, warehouse: DuckDB, ledger: Ledger) -> None:
        self.database = self._ledger = ledger
        self.pinned: dict[TableName, exp.Table] = {}  # views, as the transaction sees them
        self._warehouse = warehouse
        self._claims: dict[TableName, Trail | Files] = {}  # as they were when it began
        self._reached: dict[TableName, Version] = {}
        self._file_lags: dict[TableName, tuple[Hashable, Lag]] = {}

    def mark(self, table: TableName) -> Hashable:
        if not self._ledger.notice() or self._ledger.is_changing(table):
            return object()
        trail, definition = self._ledger.trail(table), self._warehouse.definition(table)
        listing = definition and files.listing(files.parquet_patterns(definition))
        return trail.doubts, trail.commits, listing

    def lag(self, table: TableName, since: Version, *, patient: bool) -> Lag:
        ledger = self._ledger
        if not ledger.is_still(table, patient=patient):
            return _UNSETTLED
        if definition := self._warehouse.definition(table):
            return self._lag_of_files(table, Files(self._warehouse, table, definition), since)
        trail = ledger.trail(table)
        is_open = trail.base is None or (trail.is_lost and trail.base != since)
        if is_open and not trail.claims % 2 and (patient or time.monotonic() >= trail.next_scan):
            with closing(self._warehouse.clone()) as other:
                other.watch._verify(table, since)
            ledger.remember()
        with ledger.lock:
            if trail.base is None or (trail.is_lost and trail.base != since):
                return _UNSETTLED
            return _LOST if trail.is_lost or trail.base != since else Lag(trail.changed)

    def _lag_of_files(self, table: TableName, now: Files, since: Version) -> Lag:
        if now.is_at(since):
            return Lag(0)
        state, lag = self._file_lags.get(table, (None, _LOST))
        if state != (since, now.listing):
            # A file with no rows still takes a catching up.
            lag = Lag(max(change.added, 1)) if (change := now.change(since)) else _LOST
            self._file_lags[table] = (since, now.listing), lag
        return lag

    def _verify(self, table: TableName, since: Version) -> None:
        """Find out by checksum whether the log and the tail lead from a version to the table."""
        ledger, trail, start = self._ledger, self._ledger.trail(table), time.monotonic()
        with ledger.commits:
            self._begin()
            then = replace(trail)
        log = self._warehouse.log(table) if table in self._warehouse.tables() else None
        change, tail = (log and log.change(since)) or (None, 0)
        is_found = log and change and log.version() == change.version
        with ledger.commits, ledger.lock:
            if (seconds := time.monotonic() - start) > _QUICK_SCAN_SECONDS:
                trail.next_scan = start + 10 * seconds
            is_in_step = tail == then.tail or trail.sealed == then.sealed
            is_same = (trail.base, trail.doubts, trail.claims) == (
                then.base,
                then.doubts,
                then.claims,
            )
            if is_same and is_in_step and not (trail.claims % 2 or ledger.is_changing(table)):
                trail.base, trail.is_lost = since, not is_found
                if change and is_found:
                    listed = change.added + change.removed
                    counted = then.changed + max(tail - then.tail, 0)
                    changed = counted if listed / 2 <= counted <= listed else listed
                    trail.changed += changed - then.changed
                    trail.tail += tail - then.tail

    def written(self) -> dict[TableName, int]:
        with self._ledger.lock:
            trails = self._ledger.trails.items()
            return {table: one.changed for table, one in trails if one.changed and not one.is_lost}

    def holding_writers(self) -> AbstractContextManager[bool]:
        return self._ledger.holding_writers()

    @contextmanager
    def transaction(self, tables: Collection[TableName]) -> Iterator[None]:
        ledger, is_done = self._ledger, False
        views = {table: text for table in tables if (text := self._warehouse.definition(table))}
        ledger.expect_write()
        try:
            with ledger.commits:
                self._begin()
                with ledger.lock:
                    for table in set(tables) - views.keys():
                        self._claims[table] = replace(trail := ledger.trails[table])
                        trail.tail, trail.claims = 0, trail.claims + 1
                        if trail.is_lost:
                            trail.base, trail.is_lost = None, False  # so that writes are logged
            for table, definition in views.items():
                self._claims[table] = now = Files(self._warehouse, table, definition)
                if query := now.query():
                    self.pinned[table] = self._warehouse.scratch_view(query)
            yield
            with ledger.committing([CATALOG.name]):
                self._commit()
                is_done = True
                self._settle()
        finally:
            if not is_done:
                with suppress(Error):
                    self._warehouse.fetch("ROLLBACK")
                self._reached = {}
                self._settle()
        ledger.remember()

    def _begin(self) -> None:
        self._ledger.notice(patient=True)
        self._warehouse.fetch("BEGIN; SELECT txid_current()")  # which takes the snapshot

    def _commit(self) -> None:
        try:
            self._warehouse.fetch("COMMIT")
        except BaseException:
            self._ledger.doubt(None)  # it may have gone through
            raise

    def _settle(self) -> None:
        """Move on the tables whose changes were taken, and put the others back as they were."""
        with self._ledger.commits, self._ledger.lock:
            self._ledger.relations += 1
            for table, then in self._claims.items():
                if isinstance(then, Files):
                    continue
                trail = self._ledger.trails[table]
                trail.claims += 1
                is_undisturbed = trail.doubts == then.doubts and not trail.is_lost
                if table in self._reached:
                    trail.changed, trail.next_scan = max(trail.changed - then.changed, 0), 0.0
                    if is_undisturbed:
                        trail.base = self._reached[table]
                    else:
                        trail.doubt()
                elif then.tail and trail.sealed != then.sealed:
                    trail.doubt()
                else:
                    trail.tail += then.tail
                    if is_undisturbed and then.is_lost:
                        trail.base, trail.is_lost = then.base, True
        self._claims, self._reached, self.pinned = {}, {}, {}

    def version(self, table: TableName) -> Version:
        then = self._claims[table]
        if isinstance(then, Files):
            return then.version(self._warehouse.count(self._warehouse.table(table)))
        if table not in self._reached:
            (log := self._warehouse.log(table)).restart()
            is_known = not (then.is_lost or then.changed)
            self._reached[table] = then.base if then.base and is_known else log.version()
        return self._reached[table]

    def change(self, table: TableName, since: Version) -> Change | None:
        then = self._claims[table]
        if isinstance(then, Files):
            return _nothing(since) if then.is_at(since) else then.change(since)
        if then.base != since or then.is_lost:
            return None
        if not then.changed:
            return _nothing(since)
        log = self._warehouse.log(table)
        change, tail = log.change(since) or (None, 0)
        if change is None or tail != then.tail:
            self._ledger.trail(table).doubt()
            return None
        if change.added + change.removed > tail:
            change = change._replace(
                rows=trees.select([exp.Star()], self._warehouse.scratch(change.rows))
            )
            log.restart()
        self._reached[table] = change.version
        return change

    def follow_only(self, tables: Collection[TableName]) -> None:
        warehouse, ledger = self._warehouse, self._ledger
        present = warehouse.tables()
        stored = (one for one in tables if one in present and not warehouse.definition(one))
        wanted = {warehouse.log(table).name for table in stored}
        names = {one.name for one in present if one.schema == SCHEMA}
        unwanted = {name for name in names - wanted if name.startswith(logs.PREFIX)}
        with ledger.lock:
            others = [trail for table, trail in ledger.trails.items() if table not in tables]
            forgotten = [trail for trail in others if trail.base or trail.changed]
            for trail in forgotten:
                trail.doubt()
                trail.changed = trail.tail = 0
        if unwanted:
            ledger.expect_write()
            with ledger.committing([]):
                # Dropping a log would fail the commit of a transaction that has written to it.
                for name in unwanted - (+ledger.open_logs).keys():
                    warehouse.drop(warehouse.own(name))
                ledger.relations += 1
        if unwanted or forgotten or not tables:
            ledger.remember()


def _nothing(version: Version) -> Change:
    return Change(exp.Select(), 0, 0, version)
