"""Running a user's statement as it is written, and keeping the ledger true across it.

A write to a table that has a log runs in a transaction, the user's or else one of its own, and
what it removes or changes is logged in that transaction. Rows that it appends need no log.
"""

from __future__ import annotations

import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aqua.answer import Answer, Parameters
from aqua.errors import DatabaseError, Error
from aqua.warehouse.change import Effect
from aqua.warehouse.duckdb.capture import Capture
from aqua.warehouse.duckdb.driver import Driver
from aqua.warehouse.duckdb.ledger import Ledger
from aqua.warehouse.duckdb.schema import fold
from aqua.warehouse.model import TableName

if TYPE_CHECKING:
    from aqua.warehouse.duckdb.adapter import DuckDB


@dataclass
class _Written:
    """What the open transaction has done to one table."""

    changed: int = 0
    tail: int = 0
    log: str | None = None  # its name, if it did more than append
    is_sure: bool = True


class Writer:
    def __init__(self, warehouse: DuckDB, driver: Driver, ledger: Ledger) -> None:
        self.in_transaction = False
        self._warehouse, self._driver, self._ledger = warehouse, driver, ledger
        self._written: defaultdict[TableName, _Written] = defaultdict(_Written)
        self._unlogged: list[Effect] = []
        self._start = 0.0

    def run(self, sql: str, parameters: Parameters, effect: Effect) -> Answer:
        if effect.transaction:
            return self._begin_or_end(sql, parameters, effect.transaction)
        if effect.is_setting:
            try:
                return self._driver.run(sql, parameters)
            finally:
                self._ledger.redefine()  # many settings hold for every connection
        if effect.rows != "append":
            # Someone else may have altered the table, or made a trigger that this will drop.
            self._ledger.notice()
        self._prepare()
        if not (table := self._followed(effect)):
            return self._run_unlogged(sql, parameters, effect)
        if self.in_transaction:
            return self._run_logged(table, sql, parameters, effect)
        self._driver.begin()
        try:
            answer = self._run_logged(table, sql, parameters, effect)
        except BaseException:
            with suppress(Error):
                self._driver.fetch("ROLLBACK")
            self.forget()
            raise
        self._commit("COMMIT", None)
        return answer

    def _prepare(self) -> None:
        if not self.in_transaction:
            self._ledger.expect_write()
            self._start = time.monotonic()

    def forget(self) -> None:
        """The transaction is over."""
        with self._ledger.lock:
            self._ledger.open_logs.subtract(w.log for w in self._written.values() if w.log)
        self.in_transaction, self._unlogged = False, []
        self._written.clear()

    def _followed(self, effect: Effect) -> TableName | None:
        with suppress(DatabaseError):  # the transaction has failed, as the statement will report
            table = self._warehouse.resolve(effect.tables[0]) if effect.rows else None
            if table and not self._warehouse.definition(table):
                is_lost = self._ledger.trail(table).is_lost
                return table if not is_lost and self._warehouse.log(table).exists() else None
        return None

    def _begin_or_end(self, sql: str, parameters: Parameters, action: str) -> Answer:
        try:
            if action == "begin":
                self._prepare()
            has_writes = self._written or self._unlogged
            # DuckDB rolls a failed transaction back on COMMIT, and reports success.
            if action == "commit" and has_writes and not self._has_failed():
                return self._commit(sql, parameters)
            answer = self._driver.run(sql, parameters)
        except BaseException:
            self._find_state()
            raise
        if action == "begin":
            self.in_transaction = True
        else:
            self.forget()
        return answer

    def _has_failed(self) -> bool:
        with suppress(DatabaseError):
            return not self._driver.fetch("SELECT 1")
        return True

    def _find_state(self) -> None:
        with suppress(DatabaseError):  # it has failed, and waits for a rollback
            first, second = (self._driver.fetch("SELECT txid_current()") for _ in range(2))
            self.in_transaction = first == second
            if not self.in_transaction:
                self.forget()

    def _run_unlogged(self, sql: str, parameters: Parameters, effect: Effect) -> Answer:
        if self.in_transaction and not effect.anything:
            self._unlogged.append(effect)
            return self._driver.run(sql, parameters)
        with self._ledger.changing(_names([effect])):
            try:
                answer = self._driver.run(sql, parameters)
                answer.rows = iter(list(answer.rows))  # it commits once its rows are read
                return answer
            finally:
                self._account([effect])
                if effect.anything:
                    self._unlogged.append(effect)
                    self._find_state()

    def _account(self, effects: list[Effect]) -> None:
        with self._ledger.lock:
            lost = [(one, one.base) for one in self._ledger.trails.values() if one.is_lost]
            self._ledger.doubt(_names(effects))
            if all(one.rows for one in effects):
                for trail, base in lost:
                    trail.base, trail.is_lost = base, True
            else:
                self._ledger.redefine()

    def _commit(self, sql: str, parameters: Parameters) -> Answer:
        ledger, names = self._ledger, _names(self._unlogged)
        written = {fold(table.name) for table in self._written}
        with ledger.committing(None if names is None else names | written):
            try:
                for table, one in self._written.items():
                    one.is_sure &= self._seal(table) if one.log else True
                answer = self._driver.run(sql, parameters)
            except BaseException as error:
                if not isinstance(error, DatabaseError):
                    ledger.doubt(None)  # it may have gone through
                self._find_state()
                raise
            with ledger.lock:
                for table, one in self._written.items():
                    trail = ledger.trails[table]
                    trail.changed, trail.tail = trail.changed + one.changed, trail.tail + one.tail
                    trail.sealed = time.monotonic() if one.log else trail.sealed
                    if not one.is_sure:
                        trail.doubt()
                self._account(self._unlogged)
                self.forget()
        return answer

    def _seal(self, table: TableName) -> bool:
        """Move the tail to the log, as its rows may be about to change. False if in any doubt."""
        trail = self._ledger.trail(table)
        # Two transactions at once may change one row, in different columns, and both log it.
        is_alone, trail.sealed = trail.sealed < self._start, time.monotonic()
        if trail.tail:
            with suppress(Error), closing(self._warehouse.clone()) as other:
                other.fetch("BEGIN")
                log = other.log(table)
                if tail := log.tail(trail.tail):
                    log.add(tail)
                    other.fetch("COMMIT")
                    trail.tail = 0
        return is_alone and not trail.tail

    def _run_logged(
        self, table: TableName, sql: str, parameters: Parameters, effect: Effect
    ) -> Answer:
        written = self._written[table]
        if effect.rows == "append":
            answer, rows = self._counted(sql, parameters)
            written.changed, written.tail = written.changed + rows, written.tail + rows
            return answer
        if not self._can_capture(capture := Capture(self._warehouse, table), sql, parameters):
            self._unlogged.append(effect)
            return self._counted(sql, parameters)[0]
        if written.log is None:
            with self._ledger.lock:
                written.log = capture.log.name
                self._ledger.open_logs[written.log] += 1
        is_sure, written.is_sure = written.is_sure and capture.is_sure, False  # until it is logged
        answer, rows = self._counted(sql, parameters)
        are_gone = effect.rows == "delete" and capture.is_sure and rows == capture.reached
        tail = capture.after(are_gone=are_gone)
        written.is_sure = is_sure and rows <= capture.reached + max(tail - written.tail, 0)
        written.changed, written.tail = written.changed + max(rows, capture.reached > 0), tail
        return answer

    def _counted(self, sql: str, parameters: Parameters) -> tuple[Answer, int]:
        answer = self._driver.run(sql, parameters)
        rows = list(answer.rows)
        answer.rows = iter(rows)
        return answer, len(rows) if answer.rowcount < 0 else answer.rowcount

    def _can_capture(self, capture: Capture, sql: str, parameters: Parameters) -> bool:
        try:
            return capture.before(sql, parameters)
        except DatabaseError:
            if not self.in_transaction:
                self._driver.fetch("ROLLBACK; BEGIN")  # and the statement gives its own error
            elif self._has_failed():
                raise  # on a value, as the statement itself would have
        return False


def _names(effects: list[Effect]) -> set[str] | None:
    if any(one.anything for one in effects):
        return None
    return {fold(table.name) for one in effects for table in one.tables}
