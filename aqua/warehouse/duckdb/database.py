"""One open database, and whether anyone but Aqua may have written to it.

A commit changes the size or time of the file or its write-ahead log. These form the *stamp*. While
Aqua has the file open no other process can write, so a new stamp is Aqua's own doing unless this
process has had some other connection. DuckDB numbers its connections, which gives that away.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from aqua.errors import NotSupportedError, OperationalError
from aqua.warehouse.duckdb.driver import Driver
from aqua.warehouse.model import Access

Stamp = tuple[tuple[int, ...], ...]

# File times advance in ticks, and a second write within one tick could leave the same stamp.
_TICK_SECONDS = 0.012

# DuckDB would open these as an empty database in memory, where synopses would be lost.
_DATA_FILES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}

_CONNECTIONS = "SELECT current_connection_id(), count, 0 FROM duckdb_connection_count()"
_WITH_TRIGGERS = """
    SELECT current_connection_id(), count, (SELECT count(*) FROM duckdb_triggers())
    FROM duckdb_connection_count()
"""


class Database:
    """Shared by all of Aqua's connections to it in this process."""

    _open: ClassVar[dict[Hashable, Database]] = {}
    _opening: ClassVar = threading.RLock()

    def __init__(self, path: Path | None, *, read_only: bool) -> None:
        self.path, self._read_only = path, read_only
        self._root = Driver.open(path, read_only=read_only)
        self._files = [path, path.with_name(path.name + ".wal")] if path else []
        self._record = path and path.with_name(path.name + ".aqua")
        self._inode = path and path.stat().st_ino
        self._lock = threading.RLock()
        self._connections = 0
        self._last: int | None = None  # the newest connection's number, while all were Aqua's

    @classmethod
    def open(cls, path: Path | None, *, read_only: bool) -> tuple[Database, Driver]:
        key = os.getpid(), path or uuid4(), read_only
        with cls._opening:
            if key not in cls._open:
                cls._open[key] = cls(path, read_only=read_only)
            return cls._open[key], cls._open[key].connect()

    def connect(self) -> Driver:
        with self._lock:
            driver = self._root.clone()
            self._connections += 1
            self._last = self._last and self._last + 1
            return driver

    def disconnect(self, driver: Driver) -> None:
        with self._opening, self._lock:
            driver.close()
            self._connections -= 1
            if not self._connections:
                self._root.close()
                del self._open[next(key for key, one in self._open.items() if one is self)]

    @property
    def is_shared(self) -> bool:
        return self._connections > 1

    def stamp(self) -> Stamp:
        return tuple(map(_file_stamp, self._files))

    def unsettled_seconds(self) -> float:
        """How long until any later write is sure to change the stamp."""
        status = _file_stamp(self.path) if self.path else ()
        age = time.time() - status[-1] / 1e9 if status else _TICK_SECONDS
        return min(max(_TICK_SECONDS - age, 0.0), _TICK_SECONDS)

    def look(self) -> None:
        """Count connections from now on."""
        if self.path:
            with self._lock:
                self._last = self._newest(_CONNECTIONS)

    def has_been_alone(self) -> bool:
        """Since the last look, with no trigger that might have written elsewhere. If so, looks."""
        with self._lock:
            last, newest = self._last, self._newest(_WITH_TRIGGERS)
            # A checkpoint opens a connection of its own. Someone else's commit would take one
            # more, or else still be in the log.
            most = 1 if self._files[1].exists() else 2
            is_alone = bool(last and newest and newest - last <= most and not self._read_only)
            self._last = newest if is_alone else last and last + 1
            return is_alone and self._is_same_file()

    def recall(self, stamp: Stamp) -> Any:
        """What was recorded under this stamp. A file cannot hold its own size and time."""
        with suppress(OSError, ValueError, TypeError):
            if self._record:
                recorded, contents = json.loads(self._record.read_bytes())
                return contents if tuple(map(tuple, recorded)) == stamp else None
        return None

    def record(self, stamp: Stamp, contents: Any) -> None:
        if not self._record:
            return
        with suppress(OSError):  # a folder that cannot be written costs scans, no more
            if contents and self._is_same_file():
                draft = self._record.with_name(f"{self._record.name}.{uuid4().hex}")
                draft.write_text(json.dumps([stamp, contents]))
                draft.replace(self._record)
            else:
                self._record.unlink(missing_ok=True)

    def _is_same_file(self) -> bool:
        return _file_stamp(self._files[0])[:1] == (self._inode,)

    def _newest(self, query: str) -> int | None:
        [(number, connections, triggers)] = self._root.fetch_once(query)
        # Besides those that Aqua has handed out, there are the root and the one that asks.
        return int(number) if connections == self._connections + 2 and not triggers else None


def database_file(target: str, access: Access) -> Path:
    if target.startswith(":memory:"):
        raise NotSupportedError("Aqua cannot watch a named in-memory database; use ':memory:'")
    path = Path(target).expanduser().resolve()
    if path.is_dir():
        raise OperationalError(f"{target or repr(target)} is a folder, not a DuckDB file")
    if Path(path.name.lower().removesuffix(".gz")).suffix in _DATA_FILES:
        raise OperationalError(f"{target} is a data file, not a DuckDB database; load it into one")
    if not path.exists() and access is not Access.CREATE:
        raise OperationalError(f"there is no database file {target}")
    return path


def _file_stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
