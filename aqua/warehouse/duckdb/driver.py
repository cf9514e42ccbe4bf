"""One DuckDB connection, with PEP 249 errors and results that outlive the next statement."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import Dialect

from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError, Error, InterfaceError, OperationalError, kind_of

DIALECT = Dialect.get_or_raise("duckdb")

_BATCH_ROWS = 2048


@contextmanager
def _translated(connection: duckdb.DuckDBPyConnection | None = None) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise kind_of(error)(str(error)) from error
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # which is how DuckDB reports Ctrl-C
            raise
        if connection:
            connection.interrupt()  # its other threads are still at work
        raise KeyboardInterrupt from None


def called_names(sql: str) -> set[str]:
    """The words that stand before an opening parenthesis, as DuckDB itself divides the text."""
    text, tokens = sql.encode(), duckdb.tokenize(sql)
    ends = [start for start, _ in tokens[1:]]
    words = [
        text[start:end].decode().strip().strip('"').lower()
        for (start, kind), end in zip(tokens, [*ends, len(text)], strict=False)
        if kind != duckdb.token_type.comment
    ]
    return {word for word, following in pairwise(words) if following.startswith("(")}


class _Stream(Iterator[Row]):
    """The rows of a long result, fetched as they are read."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, first: list[Row]) -> None:
        self._connection: duckdb.DuckDBPyConnection | None = connection
        self._rows = deque(first)
        self._failure: Error | None = None

    def __next__(self) -> Row:
        if not self._rows:
            self._fetch()
        if self._rows:
            return self._rows.popleft()
        raise self._failure or StopIteration

    def _fetch(self) -> None:
        if self._connection:
            try:
                with _translated(self._connection):
                    batch = self._connection.fetchmany(_BATCH_ROWS)
            except Error as error:
                self.abandon(error)
                return
            self._rows.extend(batch)
            if len(batch) < _BATCH_ROWS:
                self._connection = None

    def drain(self) -> None:
        while self._connection:
            self._fetch()

    def abandon(self, failure: Error) -> None:
        if self._connection:
            self._connection, self._failure = None, failure


class Driver:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection, self._is_cancelled = connection, False
        self._streams: weakref.WeakSet[_Stream] = weakref.WeakSet()
        # DuckDB draws its bar on standard output, where results go.
        with suppress(DatabaseError):  # the configuration is locked
            self.fetch("SET enable_progress_bar = false")

    @classmethod
    def open(cls, path: Path | None, *, read_only: bool) -> Driver:
        with _translated():
            return cls(duckdb.connect(path or ":memory:", read_only=read_only))

    def clone(self) -> Driver:
        with _translated():
            return Driver(self._connection.cursor())

    def close(self) -> None:
        for stream in self._streams:
            stream.abandon(InterfaceError("the connection was closed with rows unread"))
        self._connection.close()

    def cancel(self) -> None:
        self._is_cancelled = True
        with suppress(duckdb.ConnectionException):  # it has just closed
            self._connection.interrupt()

    def begin(self) -> None:
        self._make_way()
        with _translated(self._connection):
            self._connection.begin()

    @contextmanager
    def holding(self, name: str, data: Any) -> Iterator[None]:
        self._make_way()
        with _translated():
            self._connection.register(name, data)
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # in a failed transaction, whose end will undo it
                self._connection.unregister(name)

    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        self._make_way()
        with _translated(self._connection):
            return self._connection.execute(sql, parameters).fetchall()

    def fetch_columns(self, sql: str, parameters: Parameters) -> list[Any]:
        self._make_way()
        with _translated(self._connection):
            columns = self._connection.execute(sql, parameters).fetchnumpy()
        return list(columns.values())

    def fetch_once(self, sql: str) -> list[Row]:
        """Run a query on a connection opened for it, which no other thread can disturb."""
        with _translated(), self._connection.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def run(self, sql: str, parameters: Parameters) -> Answer:
        self._make_way()
        with _translated(self._connection):
            if self._connection.execute(sql, parameters) is None:
                return Answer()  # nothing but comments
            columns = [Column(name, str(kind)) for name, kind, *_ in self._connection.description]
            rowcount = self._connection.rowcount
            first = self._connection.fetchmany(_BATCH_ROWS)
        if len(first) < _BATCH_ROWS:
            return Answer(columns, iter(first), rowcount)
        stream = _Stream(self._connection, first)
        self._streams.add(stream)
        return Answer(columns, stream, rowcount)

    def statement_kinds(self, sql: str) -> list[str]:
        with _translated():
            return [statement.type.name for statement in self._connection.extract_statements(sql)]

    def _make_way(self) -> None:
        """A connection has one pending result, so finish any that someone may still read."""
        if self._is_cancelled:
            raise OperationalError("the work was cancelled")
        while self._streams:
            self._streams.pop().drain()
