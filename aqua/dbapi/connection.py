"""Connections, to a warehouse or to an Aqua server."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self

from aqua.answer import Answer, Parameters
from aqua.dbapi.cursor import Cursor
from aqua.errors import InterfaceError
from aqua.settings import Settings


class Backend(Protocol):
    """A session, in this process or behind HTTP."""

    settings: Settings

    @property
    def in_transaction(self) -> bool: ...

    def execute(self, sql: str, parameters: Parameters = None) -> Answer: ...

    def append(self, table: str, data: Any, *, by_name: bool) -> Answer: ...

    def close(self) -> None: ...


def connect(
    target: str | os.PathLike[str] = ":memory:",
    *,
    read_only: bool = False,
    create: bool = False,
    background: bool = True,
    token: str | None = None,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> Connection:
    """Connect to a database file, ":memory:", or the address of a warehouse or an Aqua server.

    `read_only` shares a file with other readers, and `create` makes one that is missing. `token`
    is a server's. `progress` is told of each step of a build; by default a terminal shows them.
    Without `background`, this connection starts no thread to keep the synopses current.
    Any other keyword is a setting, such as `error` or `confidence`.
    """
    chosen, target = Settings().changed(**settings), os.fspath(target)
    backend: Backend
    # Each way has libraries that are slow to import, and of no use to the other.
    if is_server(target):
        from aqua.dbapi.remote import RemoteSession

        backend = RemoteSession(target, token)
    else:
        from aqua.session import Session
        from aqua.warehouse.model import Access

        access = Access.READ if read_only else Access.CREATE if create else Access.WRITE
        backend = Session.open(target, access, progress or _show_on_terminal, background=background)
    backend.settings = chosen
    return Connection(backend)


def is_server(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))


def _show_on_terminal(step: str) -> None:
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(step, file=sys.stderr)


class Connection:
    """Statements commit by themselves until BEGIN."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._closer = weakref.finalize(self, backend.close)

    @property
    def settings(self) -> Settings:
        return self._backend.settings

    def cursor(self) -> Cursor:
        self._require_open()
        return Cursor(self)

    def execute(self, sql: str, parameters: Parameters = None) -> Cursor:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, each: Iterable[Parameters]) -> Cursor:
        return self.cursor().executemany(sql, each)

    def append(self, table: str, data: Any, *, by_name: bool = True) -> int:
        """Insert an Arrow table, or a pandas or polars data frame. Returns how many rows it had."""
        with self._lock:
            self._require_open()
            return self._backend.append(table, data, by_name=by_name).rowcount

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def close(self) -> None:
        """Roll back any open transaction, and release the warehouse."""
        with self._lock:
            self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def answer(self, sql: str, parameters: Parameters = None) -> Answer:
        """Run a statement with no cursor. Its rows are `Answer.rows`."""
        with self._lock:
            self._require_open()
            return self._backend.execute(sql, parameters)

    def _end(self, statement: str) -> None:
        self._require_open()
        if self._backend.in_transaction:
            self.answer(statement)

    def _require_open(self) -> None:
        if not self._closer.alive:
            raise InterfaceError("the connection is closed")
