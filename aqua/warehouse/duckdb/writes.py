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

from sqlglot import exp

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

_POLICY = "current_transaction_invalidation_policy"
_TURN_SECONDS = 2.0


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
        self._policy: str | None = None  # the user's, while Aqua has set another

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
        # Writes that take turns cannot reach the same row, and so need no checksum afterwards.
        turn = self._ledger.trail(table).turn
        has_turn = effect.rows != "append" and turn.acquire(timeout=_TURN_SECONDS)
        try:
            return self._run_alone(table, sql, parameters, effect)
        finally:
            if has_turn:
                turn.release()

    def _run_alone(
        self, table: TableName, sql: str, parameters: Parameters, effect: Effect
    ) -> Answer:
        self._start = time.monotonic()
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
        logs = [one.log for one in self._written.values() if one.log]
        self.in_transaction, self._unlogged = False, []
        self._written.clear()
        self._restore_policy()
        for name in logs:
            self._ledger.logs.release(name)
        if logs:
            with suppress(Error):
                self._warehouse.watch.drop_retired_logs()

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
        self._ledger.doubt(_names(effects), only_rows=all(one.rows for one in effects))

    def _commit(self, sql: str, parameters: Parameters) -> Answer:
        ledger, names = self._ledger, _names(self._unlogged)
        written = {fold(table.name) for table in self._written}
        with ledger.committing(None if names is None else names | written):
            try:
                for table, one in self._written.items():
                    if one.log and not self._seal(table):
                        one.is_sure = False
                answer = self._driver.run(sql, parameters)
            except BaseException as error:
                if not isinstance(error, DatabaseError):
                    ledger.doubt(None)  # it may have gone through
                self._find_state()
                raise
            with ledger.lock:
                for table, one in self._written.items():
                    trail = ledger.trails[table]
                    # A row that another transaction changed meanwhile was logged as it once was.
                    if not one.is_sure or (one.log and trail.disturbed >= self._start):
                        trail.doubt()
                    trail.committed(one.changed, one.tail, is_append=not one.log)
                self._account(self._unlogged)
        self.forget()
        return answer

    def _seal(self, table: TableName) -> bool:
        """Move the tail to the log, as its rows may be about to change. False if that fails."""
        trail = self._ledger.trail(table)
        trail.seals += 1
        if trail.tail:
            with suppress(Error), closing(self._warehouse.clone()) as other:
                other.fetch("BEGIN")
                log = other.log(table)
                if tail := log.tail(trail.tail):
                    other.change(exp.insert(tail, other.own(log.name)))
                    other.fetch("COMMIT")
                    trail.tail = 0
        return not trail.tail

    def _run_logged(
        self, table: TableName, sql: str, parameters: Parameters, effect: Effect
    ) -> Answer:
        written = self._written[table]
        if effect.rows == "append":
            answer, rows = self._counted(sql, parameters)
            written.changed, written.tail = written.changed + rows, written.tail + rows
            return answer
        capture = Capture(self._warehouse, table)
        if written.log is None and self._ledger.logs.acquire(capture.log.name, self._start):
            written.log = capture.log.name
        if written.log != capture.log.name or not self._can_capture(capture, sql, parameters):
            self._unlogged.append(effect)
            return self._counted(sql, parameters)[0]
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
            return self._spare_transaction() and capture.before(sql, parameters)
        except DatabaseError as error:
            if not self.in_transaction:
                self._driver.fetch("ROLLBACK; BEGIN")  # and the statement gives its own error
            elif self._has_failed():  # on a value, as the statement itself would have
                raise type(error)(str(error).partition("\n\nLINE ")[0]) from error
            return False
        finally:
            self._restore_policy()

    def _spare_transaction(self) -> bool:
        """Keep a query that Aqua gets wrong from failing the user's transaction, if possible."""
        if self.in_transaction:
            settings = "SELECT current_setting(?), current_setting('lock_configuration')"
            [(policy, is_locked)] = self._driver.fetch(settings, [_POLICY])
            if is_locked:
                return False
            self._policy = self._policy or policy
            self._driver.fetch(f"SET {_POLICY} = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'")
        return True

    def _restore_policy(self) -> None:
        with suppress(DatabaseError):  # in a failed transaction, so it waits until that is over
            if self._policy:
                self._driver.fetch(f"SET {_POLICY} = ?", [self._policy])
                self._policy = None


def _names(effects: list[Effect]) -> set[str] | None:
    if any(one.anything for one in effects):
        return None
    return {fold(table.name) for one in effects for table in one.tables}
