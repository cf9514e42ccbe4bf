"""Telling how far each table has moved on, and handing its changes to a transaction."""

from __future__ import annotations

import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from sqlglot import exp

from aqua import trees
from aqua.errors import (
    DatabaseError,
    DataError,
    DisconnectedError,
    Error,
    IntegrityError,
    ReadOnlyError,
)
from aqua.warehouse.change import SIGN, Change, Lag, Overtaken, Version, Watch
from aqua.warehouse.model import CATALOG, SCHEMA, TableName
from aqua.warehouse.postgres import triggers
from aqua.warehouse.postgres.driver import Driver
from aqua.warehouse.postgres.language import quoted
from aqua.warehouse.postgres.log import Base, Log, State
from aqua.warehouse.postgres.schema import MOMENT, Schema
from aqua.warehouse.postgres.storage import Storage

if TYPE_CHECKING:
    from aqua.warehouse.postgres.adapter import Postgres

_Found = TypeVar("_Found")

_LOCK = zlib.crc32(b"aqua synopses")
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ"
# Compiling a query on a sample takes longer than running it.
_READ = f"{_BEGIN} READ ONLY; SET LOCAL jit = off; SAVEPOINT aqua"
_BUILDING = (
    *triggers.FAITHFUL,
    "TimeZone = UTC",
    "standard_conforming_strings = on",
    "default_statistics_target = 30",
    "lock_timeout = 0",
)
_MEMORY = """
    SELECT set_config(name, greatest(setting::int, 128 * 1024)::text, false)
    FROM pg_settings WHERE name = 'work_mem'
"""


class PostgresWatch(Watch):
    def __init__(
        self,
        warehouse: Postgres,
        driver: Driver,
        schema: Schema,
        storage: Storage,
        written: Counter[TableName],
    ) -> None:
        self.database, self.writes = driver.address, written
        self._warehouse, self._driver, self._schema, self._storage = (
            warehouse,
            driver,
            schema,
            storage,
        )
        self._moment: Hashable = None
        self._found: dict[TableName, Any] = {}  # at that moment
        self._missed: dict[TableName, int] = {}
        self._snapshots: set[TableName] = set()
        self._reached: dict[TableName, Version] = {}  # by the transaction

    @contextmanager
    def steady(self) -> Iterator[None]:
        """A snapshot does not hide DDL: a table that is truncated after it looks empty."""
        driver, schema = self._driver, self._schema
        context = catalog = None
        try:
            with driver.transaction(_READ):
                driver.recovery = "ROLLBACK TO aqua"
                schema.take(driver.fetch(MOMENT)[0])
                context, catalog = schema.context, self.mark(CATALOG)
                yield
        except DisconnectedError:
            raise
        except DatabaseError:
            if catalog != self.mark(CATALOG) or context != schema.context:
                raise Overtaken from None
            raise
        schema.look()
        if context != schema.context:
            raise Overtaken

    @contextmanager
    def alone(self, patience: float) -> Iterator[None]:
        driver, end = self._driver, time.monotonic() + patience
        with suppress(DisconnectedError):
            driver.fetch("RESET ROLE")  # and a connection that was lost while idle is made again
        with driver.held():
            self._storage.owner()
            while not driver.fetch("SELECT pg_try_advisory_lock($1)", [_LOCK])[0][0]:
                if time.monotonic() >= end:
                    raise Overtaken
                time.sleep(0.02)
            try:
                settings = [f"ROLE {quoted(self._storage.owner())}", *_BUILDING]
                driver.fetch("; ".join([*(f"SET {one}" for one in settings), _MEMORY]))
                yield
                if self._storage.exists:
                    self._storage.share()
            finally:
                with suppress(Error):
                    self._warehouse.drop_scratch()
                    driver.fetch("SELECT pg_advisory_unlock($1)", [_LOCK])

    def track(self, tables: Collection[TableName], *, snapshot: bool) -> list[str]:
        driver, added = self._driver, []
        notices = self._storage.backup_notices() if tables and not self._storage.exists else []
        if tables:
            self._storage.prepare()
        for table in tables:
            relation = self._warehouse.relation(table)
            triggers.add_log(driver, self._storage, relation)
            if not snapshot and triggers.add(driver, self._storage, relation):
                added.append(table.name)
            if not self._state(table).base:
                self._missed[table] = self._log(table).reopen()
            is_snapshot = snapshot and not self._warehouse.relation(table).is_guarded
            self._snapshots = self._snapshots - {table} | ({table} if is_snapshot else set())
        notice = (
            f"Added triggers to {', '.join(added)}, to follow changes; DROP SYNOPSES removes them"
        )
        return [notice, *notices] if added else notices

    def mark(self, table: TableName) -> Hashable:
        if table == CATALOG:
            return self._kept(table, self._storage.mark)
        base, rows, _ = self._state(table)
        relation = self._schema.get(table)
        return (
            (base.version, rows, relation and relation.details) if base else self._schema.snapshot
        )

    def lag(self, table: TableName, since: Version, *, patient: bool) -> Lag:
        base, rows, _ = self._state(table)
        return Lag(rows if base and base.version == since else None)

    def written(self) -> dict[TableName, int]:
        return dict(self.writes)

    @contextmanager
    def holding_writers(self) -> Iterator[bool]:
        """They need not wait, since each answer is made from one snapshot."""
        try:
            is_allowed = bool(self._storage.owner())
        except (ReadOnlyError, DisconnectedError) as error:
            is_allowed = isinstance(error, DisconnectedError)  # it may be, once it connects again
        yield is_allowed

    @contextmanager
    def transaction(
        self, tables: Collection[TableName], scanned: Collection[TableName]
    ) -> Iterator[None]:
        driver, schema, self._reached = self._driver, self._schema, {}
        for table in tables:
            self.writes.pop(table, None)
        with driver.transaction(_BEGIN):
            schema.take(driver.fetch(MOMENT)[0])
            logs = {table: self._log(table) for table in tables}
            yield
        for table in self._reached:
            logs[table].measure()
        self._storage.sweep(patient=False)

    def version(self, table: TableName) -> Version:
        if table not in self._reached:
            base, rows, _ = self._state(table)
            if base and not (rows or base.version.taken):
                return base.version
            missed = base.missed if base else self._missed.get(table, 0)
            size = self._warehouse.count(self._warehouse.table(table))
            is_snapshot = table in self._snapshots
            self._reached[table] = self._log(table).restart(size, missed, is_snapshot=is_snapshot)
        return self._reached[table]

    def change(self, table: TableName, since: Version) -> Change | None:
        (base, rows, _), log = self._state(table), self._log(table)
        if base is None or base.version != since:
            return None
        if not rows:
            return Change.none(since)
        if (changed := self._collected(table, base)) is None:
            log.give_up()
            self._found[table] = State()
            self._missed[table] = base.missed
            return None
        sign = trees.column(SIGN)
        counts = dict[int, int](
            self._warehouse.query(trees.select([sign, trees.count()], changed, group_by=[sign]))
        )
        added, removed = counts.get(1, 0), counts.get(-1, 0)
        self._reached[table] = log.restart(since.rows + added - removed, base.missed)
        return Change(trees.select([exp.Star()], changed), added, removed, self._reached[table])

    def follow_only(self, tables: Collection[TableName]) -> None:
        if self._storage.exists:
            triggers.remove_others(self._driver, [*filter(None, map(self._schema.get, tables))])
            self._storage.sweep(patient=not tables)
            if not tables:
                self._storage.remove()

    def _collected(self, table: TableName, base: Base) -> exp.Table | None:
        warehouse, names = self._warehouse, [one.name for one in self._warehouse.fields(table)]
        outputs = [*map(trees.column, names), trees.named(trees.integer(1), SIGN)]
        changed = warehouse.scratch(trees.select(outputs, warehouse.table(table)).limit(0))
        self._driver.fetch("SAVEPOINT aqua")
        try:
            return (
                changed if self._log(table).collect(base, warehouse.sql(changed), names) else None
            )
        except (DataError, IntegrityError):  # a value that its type no longer allows
            self._driver.fetch("ROLLBACK TO aqua")
            return None

    def _log(self, table: TableName) -> Log:
        return Log(self._driver, self._warehouse.relation(table))

    def _state(self, table: TableName) -> State:
        def find() -> State:
            relation = self._schema.get(table)
            log = relation and self._schema.get(TableName(SCHEMA, triggers.log_name(relation)))
            is_kept = relation and relation.is_table and log and self._storage.exists
            return self._log(table).state() if is_kept else State()

        return self._kept(table, find)

    def _kept(self, table: TableName, find: Callable[[], _Found]) -> _Found:
        """Until any transaction commits."""
        self._schema.look()
        if (moment := (self._schema.snapshot, self._schema.context)) != self._moment:
            self._moment, self._found = moment, {}
        if table not in self._found:
            self._found[table] = find()
        found: _Found = self._found[table]
        return found
