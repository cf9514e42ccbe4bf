"""Logging the rows that one write removes or changes, within its transaction."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached
from sqlglot import exp
from sqlglot.errors import SqlglotError

from aqua import trees
from aqua.answer import Parameters
from aqua.warehouse.duckdb.logs import FIRST_UNCOMMITTED, ROW_ID, Log
from aqua.warehouse.duckdb.reach import OFFERED, PLACE, Reach, reach, used
from aqua.warehouse.model import TableName

if TYPE_CHECKING:
    from aqua.warehouse.duckdb.adapter import DuckDB

_BEFORE = exp.table_("aqua before", "main", "temp", quoted=True)
# Beyond so many rows, and this share of the table, a rebuild is quicker than a log.
_MOST_LOGGED, _MOST_SHARE = 1_000_000, 0.1
_FEW = 100_000  # more rows than this are counted before they are copied


class Capture:
    def __init__(self, warehouse: DuckDB, table: TableName) -> None:
        self.log = warehouse.log(table)
        self.reached = 0  # rows that the write may find, some perhaps more than once
        self.is_sure = False  # it will find no others
        self._warehouse, self._table = warehouse, table

    def before(self, sql: str, parameters: Parameters) -> bool:
        """Set aside the rows in the write's reach, if that can be done and is worth it."""
        with suppress(SqlglotError, RecursionError):
            if found := reach(self._warehouse, self._table, sql, parameters):
                self.is_sure = found.is_sure
                return self._set_aside(found, parameters)
        return False

    def after(self, *, are_gone: bool) -> int:
        """Log those that it changed. Returns how many rows the transaction has appended."""
        logging, dropping, counting = _statements(self._warehouse, self.log, are_gone=are_gone)
        statements = [*[logging] * bool(self.reached), dropping, counting]
        return int(self._warehouse.fetch("; ".join(statements))[0][0])

    def _set_aside(self, found: Reach, parameters: Parameters) -> bool:
        warehouse, source = self._warehouse, self.log.source

        def run(statement: exp.Expr) -> int:
            return int(warehouse.fetch(warehouse.sql(statement), used(statement, parameters))[0][0])

        if found.offer:
            run(trees.temporary(OFFERED, trees.select([exp.Star()], source).limit(0)))
            run(found.offer)
        self.reached, is_worthwhile = run(trees.temporary(_BEFORE, found.rows.limit(_FEW))), True
        if self.reached == _FEW:
            warehouse.drop(_BEFORE)
            rows = run(trees.select([trees.count()], trees.source(found.rows, "reached")))
            if is_worthwhile := rows <= max(_MOST_LOGGED, _MOST_SHARE * warehouse.count(source)):
                self.reached = run(trees.temporary(_BEFORE, found.rows))
        if found.offer:
            warehouse.drop(OFFERED)
        return is_worthwhile


_WRITTEN: LRUCache[Hashable, list[str]] = LRUCache(256)


@cached(_WRITTEN, lambda _, log, are_gone: (log.name, log.source, are_gone), threading.Lock())
def _statements(warehouse: DuckDB, log: Log, *, are_gone: bool) -> list[str]:
    """Writing them takes as long as running them."""
    earlier = trees.select([exp.Star()], _BEFORE, where=[PLACE < FIRST_UNCOMMITTED])
    logged = log.signed(-1, trees.source(earlier.distinct(PLACE), "before"))
    if not are_gone:
        is_reached = ROW_ID.isin(query=earlier.select(PLACE, append=False))
        now = log.signed(1, log.source, is_reached).select(ROW_ID)
        both = trees.source(logged.select(PLACE).union(now, distinct=False), "both")
        alike = exp.Window(this=trees.count(), partition_by=[PLACE.copy(), log.fingerprint()])
        logged = trees.select(map(trees.column, logged.named_selects), both).qualify(alike.eq(1))
    appended = trees.select([trees.count()], log.source, where=[ROW_ID >= FIRST_UNCOMMITTED])
    dropping = exp.Drop(tables=[_BEFORE.copy()], kind="TABLE")
    return [*map(warehouse.sql, (exp.insert(logged, warehouse.own(log.name)), dropping, appended))]
