"""One connection to PostgreSQL, which is made again after it is lost."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from aqua.answer import Answer, Column, Row
from aqua.errors import (
    DisconnectedError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    ReadOnlyError,
    kind_of,
)
from aqua.warehouse import spoken

_OLDEST = 15
_DEFAULTS = {
    "fallback_application_name": "aqua",
    "connect_timeout": "10",
    "client_encoding": "utf8",
}
_KINDS: dict[type, type[Error]] = {psycopg.errors.ReadOnlySqlTransaction: ReadOnlyError}
_SYNTAX_ERROR = b"42601"
# A statement that waits for a lock holds up those behind it. Autovacuum gives way after a second.
_LOCK_SECONDS, _PAUSE_SECONDS = (0.1, 0.2, 0.5, 1.3, 1.3), 0.5
_TYPE_NAMES = "SELECT format_type(a, b) FROM unnest($1::oid[], $2::int[]) AS types(a, b)"


class BusyError(OperationalError):
    """A lock could not be had in time."""


class Driver:
    def __init__(self, address: str, *, read_only: bool) -> None:
        self.address, self._read_only = address, read_only
        self.is_inside = False  # a transaction of Aqua's own
        self.recovery: str | None = None  # what carries that on after an error
        self._open: psycopg.Connection[Row] | None = None
        self._holds = 0  # on the session, which a new connection could not carry on
        self._is_cancelled = False
        self._types: dict[tuple[int, int], str] = {}

    @property
    def in_transaction(self) -> bool:
        idle = TransactionStatus.IDLE, TransactionStatus.UNKNOWN
        return bool(self._open and self._open.pgconn.transaction_status not in idle)

    def connect(self) -> psycopg.Connection[Row]:
        if self._is_cancelled:
            raise OperationalError("the work was cancelled")
        if self._open is None or self._open.closed:
            if self._open and self._holds:
                raise self._lost("it closed")
            self._open = self._new()
        return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()

    def cancel(self) -> None:
        self._is_cancelled = True
        with suppress(psycopg.Error):
            if self._open:
                self._open.cancel_safe()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Meanwhile, a lost connection stays lost."""
        self.connect()
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[None]:
        with self.held():
            self.is_inside = True
            try:
                self.fetch(begin)
                yield
                self.fetch("COMMIT")
            except BaseException:
                self.recovery = None
                with suppress(Error):
                    self.fetch("ROLLBACK")
                raise
            finally:
                self.is_inside, self.recovery = False, None

    def briefly(self, statements: Sequence[str], *, patient: bool = True) -> None:
        """All or none, without keeping others waiting for long. Raises BusyError."""
        for seconds in _LOCK_SECONDS[: None if patient else 1]:
            with suppress(BusyError), self.transaction():
                self.fetch("SELECT set_config('lock_timeout', $1, true)", [f"{seconds}s"])
                self.fetch("; ".join(statements))
                return
            time.sleep(_PAUSE_SECONDS * patient)
        raise BusyError

    def fetch(self, sql: str, values: Sequence[Any] = (), *, prepare: bool = False) -> list[Row]:
        """The rows of the last statement. `prepare` one that is slow to plan, and often run."""
        with self._translated():
            cursor = self._execute(sql, values, prepare=prepare)
            return cursor.fetchall() if cursor.description is not None else []

    def run(self, sql: str, values: Sequence[Any] = ()) -> Answer:
        with self._translated():
            cursor = self._execute(sql, values)
        if cursor.description is None or cursor.pgresult is None:
            return Answer(rowcount=cursor.rowcount)
        result, places = cursor.pgresult, range(len(cursor.description))
        kinds = self._named([(result.ftype(at), result.fmod(at)) for at in places])
        columns = [
            Column(one.name, kind) for one, kind in zip(cursor.description, kinds, strict=True)
        ]
        is_write = (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE", "MERGE"))
        return Answer(columns, self._rows(cursor), cursor.rowcount if is_write else -1)

    def copy(self, sql: str, chunks: Iterable[bytes]) -> int:
        with self._translated(), self.connect().cursor() as cursor:
            with cursor.copy(sql.encode()) as stream:
                for chunk in chunks:
                    stream.write(chunk)
            return cursor.rowcount

    def syntax_error(self, sql: str) -> str | None:
        """Several statements are one too. It would fail a transaction that is open."""
        with self._translated():
            result = self.connect().pgconn.prepare(b"", sql.encode())
        state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
        return result.get_error_message() if state == _SYNTAX_ERROR else None

    def _execute(
        self, sql: str, values: Sequence[Any], *, prepare: bool = False
    ) -> psycopg.RawCursor[Row]:
        if "\0" in sql:
            raise ProgrammingError("PostgreSQL takes no NUL character in a statement")
        cursor = psycopg.RawCursor(self.connect())
        cursor.execute(sql.encode(), values or None, prepare=prepare)
        while cursor.nextset():
            pass
        return cursor

    def _rows(self, cursor: psycopg.RawCursor[Row]) -> Iterator[Row]:
        try:
            yield from cursor
        except psycopg.Error as error:  # a value that Python has no type for
            raise kind_of(error)(str(error)) from error

    def _named(self, kinds: list[tuple[int, int]]) -> list[str]:
        if new := list({*kinds} - self._types.keys()):
            names = self.fetch(_TYPE_NAMES, [*map(list, zip(*new, strict=True))])
            self._types |= zip(new, (name for (name,) in names), strict=True)
        return [self._types[kind] for kind in kinds]

    def _new(self) -> psycopg.Connection[Row]:
        place = spoken(self.address)
        try:
            options: Any = _DEFAULTS | conninfo_to_dict(self.address)
        except psycopg.Error:  # whose message may quote the password
            raise OperationalError(
                f"{place} is not a valid address, or has an unknown option"
            ) from None
        try:
            connection = psycopg.connect(autocommit=True, **options)
        except psycopg.Error as error:
            raise DisconnectedError(f"cannot connect to {place}: {error}") from None
        if (version := connection.info.server_version // 10_000) < _OLDEST:
            connection.close()
            raise NotSupportedError(
                f"{place} is PostgreSQL {version}; Aqua needs {_OLDEST} or later"
            )
        if self._read_only:
            connection.execute("SET default_transaction_read_only = on")
        return connection

    def _lost(self, cause: object) -> DisconnectedError:
        return DisconnectedError.after(spoken(self.address), cause)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._open is None or self._open.closed:
                raise self._lost(error) from error
            if self._open.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()  # nothing else ends a COPY that no one feeds
                raise self._lost(error) from error
            if self.recovery:
                self.fetch(self.recovery)
            if isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
                raise BusyError(str(error)) from error
            raise (_KINDS.get(type(error)) or kind_of(error))(str(error)) from error
