"""Knowing without a scan that a DuckDB database has not changed.

A commit changes the size or time of the file or its write-ahead log. These form the *stamp*. What
is known of each table's version holds under one stamp, and is carried to the next only across a
write whose reach is certain. A file cannot record its own size and time, so that knowledge is kept
in a disposable file beside it.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from aqua.warehouse.base import TableName, Version
from aqua.warehouse.duckdb.driver import Driver

Stamp = tuple[int, ...]
Known = dict[TableName, Version]

CHANGED = Version(-1, "changed")

# File times advance in ticks, and a second write within one tick could leave the same stamp.
_TICK_SECONDS = 0.012

# Under a steady stream of outside writes, scans longer than this take a tenth of the time at most.
_QUICK_SCAN_SECONDS = 0.25

_WITNESS = """
    SELECT current_connection_id(), (FROM duckdb_connection_count()),
           (SELECT count(*) FROM duckdb_triggers())
"""


class Versions:
    """Shared by all of Aqua's connections to one database."""

    def __init__(self, path: Path | None, driver: Driver) -> None:
        # Aqua's own open connections. Each is added after it opens and removed before it closes.
        self.connections: set[Driver] = {driver}
        self._writing = threading.RLock()
        self._path = path
        self._log = path and path.with_name(path.name + ".wal")
        self._record = path and path.with_name(path.name + ".aqua")
        self._driver = driver
        self._writes = 0
        self._state: tuple[Stamp, Known] = ((), {})
        self._next_scan: dict[TableName, float] = {}

    def stamp(self) -> Stamp:
        if self._path is None or self._log is None:
            return (self._writes,)  # only Aqua can reach a database in memory
        return _file_stamp(self._path) + _file_stamp(self._log)

    def known(self) -> Known:
        """The versions that are certain right now."""
        return self._under(self.stamp())

    def may_scan(self, table: TableName) -> bool:
        return time.monotonic() >= self._next_scan.get(table, 0.0)

    def learn(self, table: TableName, scan: Callable[[], Version]) -> Version:
        """Scan a table on a snapshot taken from now on, and remember what was found."""
        stamp, start = self.settled_stamp(), time.monotonic()
        version = scan()
        seconds = time.monotonic() - start
        if seconds > _QUICK_SCAN_SECONDS:
            self._next_scan[table] = start + 10 * seconds
        if stamp == self.stamp():
            self._adopt(stamp, self._under(stamp) | {table: version})
        return version

    def settled_stamp(self) -> Stamp:
        """The stamp, once any later write is sure to change it."""
        if self._path is not None:
            with suppress(OSError):
                age = time.time() - self._path.stat().st_ctime
                time.sleep(min(max(_TICK_SECONDS - age, 0.0), _TICK_SECONDS))
        return self.stamp()

    @contextmanager
    def carrying(self, *, learning: bool = False) -> Iterator[Known]:
        """Carry versions across a write. The caller removes or replaces those that it affects.

        Nothing is carried if a connection other than Aqua's existed meanwhile, since it might
        have committed too, or if a trigger might have written elsewhere.
        """
        with self._writing:
            before = self._witness() if learning or self.known() else None
            old_stamp = self.stamp()
            versions = dict(self._under(old_stamp))
            try:
                yield versions
            finally:
                self._writes += 1
                stamp = old_stamp if before is None else self.settled_stamp()
                if before is not None and stamp != old_stamp and self._alone_since(before):
                    self._adopt(stamp, versions)

    def forget(self) -> None:
        self._state = ((), {})
        if self._record is not None:
            self._record.unlink(missing_ok=True)

    def _alone_since(self, witness: int) -> bool:
        if self._log is None:
            return True
        # A checkpoint opens a connection of its own. Someone else's commit would take one more,
        # or else still be in the log.
        now = self._witness()
        return now == witness + 1 or (now == witness + 2 and not self._log.exists())

    def _witness(self) -> int | None:
        """The number of a new connection, which counts all ever opened. None unless alone."""
        [(number, connections, triggers)] = self._driver.fetch_once(_WITNESS)
        return int(number) if connections == len(self.connections) + 1 and not triggers else None

    def _under(self, stamp: Stamp) -> Known:
        state = self._state
        if state[0] != stamp:
            state = self._state = (stamp, self._recorded(stamp))
        return state[1]

    def _recorded(self, stamp: Stamp) -> Known:
        with suppress(OSError, ValueError, TypeError):
            if self._record is not None:
                recorded, tables = json.loads(self._record.read_bytes())
                if tuple(recorded) == stamp:
                    return {TableName(*table): Version(*version) for table, version in tables}
        return {}

    def _adopt(self, stamp: Stamp, versions: Known) -> None:
        self._state = (stamp, versions)
        if self._record is not None and versions:
            draft = self._record.with_name(f"{self._record.name}.{uuid4().hex}")
            with suppress(OSError):  # a folder that cannot be written costs scans, no more
                draft.write_text(json.dumps([stamp, list(versions.items())]))
                draft.replace(self._record)


def _file_stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return (0,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
