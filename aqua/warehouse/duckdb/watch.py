"""Telling how far each table has moved on, and handing its changes to a transaction."""

from __future__ import annotations

import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sqlglot import exp

from aqua.errors import Error
from aqua.warehouse.change import Change, Lag, Overtaken, Version, Watch
from aqua.warehouse.duckdb import files, logs
from aqua.warehouse.duckdb.ledger import Ledger
from aqua.warehouse.duckdb.parquet import Files
from aqua.warehouse.duckdb.trail import LOST, Trail
from aqua.warehouse.model import CATALOG, SCHEMA, TableName

if TYPE_CHECKING:
    from aqua.warehouse.duckdb.adapter import DuckDB

_UNSETTLED = Lag(None, is_settled=False)
_SNAPSHOT = "BEGIN; SELECT txid_current()"  # without the query, it would be taken later
# Under a steady stream of outside writes, scans longer than this take a tenth of the time at most.
_QUICK_SCAN_SECONDS = 0.25


@dataclass
class _Claim:
    """A stored table, as a transaction sees it."""

    warehouse: DuckDB
    table: TableName
    trail: Trail
    then: Trail
    may_wait: bool  # the transaction can as well be made later
    is_known: bool = False  # the snapshot has just what the trail told of
    reached: Version | None = None
    is_log_taken: bool = False

    def version(self) -> Version:
        if self.reached is None:
            (log := self.warehouse.log(self.table)).restart()
            self.warehouse.watch.ledger.logs.revive(log.name)
            is_unchanged = self.is_known and not self.then.changed
            self.reached = (is_unchanged and self.then.base) or log.version()
        return self.reached

    def change(self, since: Version) -> Change | None:
        if self.may_wait and not (self.is_known or self.then.is_lost):
            raise Overtaken
        if not self.is_known or self.then.base != since:
            return None
        if not self.then.changed:
            return Change.none(since)
        log = self.warehouse.log(self.table)
        change, tail = log.change(since) or (None, 0)
        if change is None or tail != self.then.tail:
            self.trail.doubt()
            return None
        self.reached, self.is_log_taken = change.version, change.added + change.removed > tail
        return change


class DuckDBWatch(Watch):
    def __init__(self, warehouse: DuckDB, ledger: Ledger) -> None:
        self.database = self.ledger = ledger
        self.pinned: dict[TableName, exp.Table] = {}  # views, as the transaction sees them
        self._warehouse = warehouse
        self._claims: dict[TableName, _Claim | Files] = {}
        self._file_lags: dict[TableName, tuple[Hashable, Lag]] = {}

    def mark(self, table: TableName) -> Hashable:
        if not self.ledger.notice() or self.ledger.is_changing(table):
            return object()
        trail, definition = self.ledger.trail(table), self._warehouse.definition(table)
        listing = definition and files.listing(files.parquet_patterns(definition))
        return trail.doubts, trail.commits, listing

    def lag(self, table: TableName, since: Version, *, patient: bool) -> Lag:
        ledger, trail = self.ledger, self.ledger.trail(table)
        if not ledger.is_still(table, patient=patient):
            return _UNSETTLED
        if definition := self._warehouse.definition(table):
            return self._lag_of_files(table, Files(self._warehouse, table, definition), since)
        may_scan = not trail.is_claimed and (patient or time.monotonic() >= trail.next_scan)
        if may_scan and trail.lag(since) is None:
            self._verify(table, since)
        with ledger.lock:
            return trail.lag(since) or _UNSETTLED

    def _lag_of_files(self, table: TableName, now: Files, since: Version) -> Lag:
        state, lag = self._file_lags.get(table, (None, LOST))
        if state != now.state(since):
            change = now.change(since)
            # A file with no rows still takes a catching up.
            lag = Lag(change.added or int(change.version != since)) if change else LOST
            self._file_lags[table] = now.state(since), lag
        return lag

    def _verify(self, table: TableName, since: Version) -> None:
        """Find out by checksum whether the log and the tail lead from a version to the table."""
        ledger, trail, start = self.ledger, self.ledger.trail(table), time.monotonic()
        with closing(self._warehouse.clone()) as other:
            with ledger.commits:
                ledger.notice(patient=True)
                then = replace(trail)
                other.fetch(_SNAPSHOT)
            log = other.log(table) if table in other.tables() else None
            change, tail = (log and log.change(since)) or (None, 0)
            found = None
            if log and change and log.version() == change.version:
                found = change.added + change.removed, tail
        with ledger.commits, ledger.lock:
            if (seconds := time.monotonic() - start) > _QUICK_SCAN_SECONDS:
                trail.next_scan = start + 10 * seconds
            trail.verified(then, since, found)
        ledger.remember()

    def written(self) -> dict[TableName, int]:
        with self.ledger.lock:
            trails = self.ledger.trails.items()
            return {table: one.changed for table, one in trails if one.changed and not one.is_lost}

    def holding_writers(self) -> AbstractContextManager[bool]:
        return self.ledger.holding_writers()

    @contextmanager
    def transaction(
        self, tables: Collection[TableName], scanned: Collection[TableName]
    ) -> Iterator[None]:
        ledger, warehouse = self.ledger, self._warehouse
        views = {table: text for table in tables if (text := warehouse.definition(table))}
        ledger.expect_write()
        try:
            self._begin(set(tables) - views.keys(), scanned)
            for table, definition in views.items():
                self._claims[table] = now = Files(warehouse, table, definition)
                if query := now.query():
                    self.pinned[table] = warehouse.scratch_view(query)
            warehouse.create_own_schema()
            yield
            for table, claim in self._claims.items():
                if isinstance(claim, _Claim) and claim.is_log_taken:
                    warehouse.log(table).restart()
            with ledger.committing([CATALOG.name]):
                try:
                    warehouse.fetch("COMMIT")
                except BaseException:
                    ledger.doubt(None)  # it may have gone through
                    raise
                self._release(is_committed=True)
        except BaseException:
            with suppress(Error):
                warehouse.fetch("ROLLBACK")
            self._release(is_committed=False)
            raise
        ledger.remember()

    def _begin(self, tables: Collection[TableName], scanned: Collection[TableName]) -> None:
        ledger, claims = self.ledger, dict[TableName, _Claim]()
        with ledger.commits:
            ledger.notice(patient=True)
            with ledger.lock:
                for table in tables:
                    trail = ledger.trails[table]
                    claims[table] = _Claim(
                        self._warehouse,
                        table,
                        trail,
                        trail.claim(is_scanned=table in scanned),
                        not scanned,
                    )
                self._claims |= claims
            self._warehouse.fetch(_SNAPSHOT)
            # A write that takes no lock may have got into the snapshot, and not into the trail.
            is_noticed = ledger.notice()
            for table, one in claims.items():
                is_still = is_noticed and not ledger.is_changing(table)
                one.is_known = (
                    is_still
                    and one.trail.doubts == one.then.doubts
                    and bool(one.then.base)
                    and not one.then.is_lost
                )

    def _release(self, *, is_committed: bool) -> None:
        with self.ledger.commits, self.ledger.lock:
            self.ledger.relations += 1
            for one in self._claims.values():
                if isinstance(one, _Claim):
                    one.trail.release(one.then, one.reached if is_committed else None)
            self._claims, self.pinned = {}, {}

    def version(self, table: TableName) -> Version:
        return self._claims[table].version()

    def change(self, table: TableName, since: Version) -> Change | None:
        return self._claims[table].change(since)

    def follow_only(self, tables: Collection[TableName]) -> None:
        warehouse, ledger = self._warehouse, self.ledger
        present = warehouse.tables()
        stored = (one for one in tables if one in present and not warehouse.definition(one))
        names = {one.name for one in present if one.schema == SCHEMA}
        names -= {warehouse.log(table).name for table in stored}
        ledger.logs.retire(name for name in names if name.startswith(logs.PREFIX))
        self.drop_retired_logs()
        with ledger.lock:
            for table, trail in ledger.trails.items():
                if table not in tables and (trail.base or trail.changed):
                    trail.doubt()
                    trail.changed = trail.tail = 0
        if not tables:
            warehouse.drop_own_schema()
        ledger.remember()

    def drop_retired_logs(self) -> None:
        """And Aqua's schema, if that leaves it empty."""
        if names := self.ledger.logs.droppable():
            self.ledger.expect_write()
            with self.ledger.committing([]), closing(self._warehouse.clone()) as other:
                for name in names:
                    other.drop(other.own(name))
                    self.ledger.logs.revive(name)
                other.drop_own_schema()
                self.ledger.relations += 1
