"""Every table's trail, and the order among this process's connections that keeps them true."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar
from weakref import WeakValueDictionary

from aqua.warehouse.change import Version
from aqua.warehouse.duckdb.database import Database
from aqua.warehouse.duckdb.logs import LogUsers
from aqua.warehouse.duckdb.schema import fold
from aqua.warehouse.duckdb.trail import Trail
from aqua.warehouse.model import TableName

_SHORT_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.02, 1.0
_WRITERS_SHARE = 3  # after being held up, writers get so many times as long to themselves


class Ledger:
    _ledgers: ClassVar[WeakValueDictionary[Database, Ledger]] = WeakValueDictionary()
    _finding: ClassVar = threading.Lock()

    def __init__(self, database: Database) -> None:
        self.trails: defaultdict[TableName, Trail] = defaultdict(Trail)
        self.lock = threading.RLock()  # for the trails
        self.commits = threading.RLock()  # held across a commit, and to take a snapshot
        self.logs = LogUsers()
        # These grow whenever any relation, or anything that users define, may have changed.
        self.relations = self.definitions = 0
        self._database = database
        self._changing: Counter[str | None] = Counter()  # by folded name; None stands for all
        self._statements = 0  # under way, that may commit
        self._has_waited, self._next_hold = False, 0.0
        self._stamp = self._seen = database.stamp()
        with suppress(ValueError, TypeError):
            for table, version, is_lost in database.recall(self._stamp) or ():
                self.trails[TableName(*table)] = Trail(Version(*version), is_lost)

    @classmethod
    def of(cls, database: Database) -> Ledger:
        with cls._finding:
            return cls._ledgers.get(database) or cls._ledgers.setdefault(database, cls(database))

    def notice(self, *, patient: bool = False) -> bool:
        """Doubt every table if someone else may have written. False if that cannot be told yet."""
        if self._database.stamp() == self._stamp:
            return True
        if patient:
            time.sleep(self._database.unsettled_seconds())
        with self.lock:
            stamp, is_settled = self._database.stamp(), not self._database.unsettled_seconds()
            if not self._database.has_been_alone():
                if self._statements:
                    return False  # the other connection may be a checkpoint that Aqua set off
                time.sleep(self._database.unsettled_seconds())
                self._database.look()
                stamp, is_settled = self._database.stamp(), True
                self.doubt(None)
            self._stamp = stamp if is_settled else self._stamp
            self._seen = stamp
        return True

    def is_changing(self, table: TableName) -> bool:
        return bool(self._changing[None] or self._changing[fold(table.name)])

    def is_still(self, table: TableName, *, patient: bool) -> bool:
        """Whether its trail is up to date, if need be after a commit that is under way."""
        if self.notice() and not self.is_changing(table):
            return True
        if not self.commits.acquire(timeout=-1 if patient else _SHORT_WAIT_SECONDS):
            return False
        try:
            return self.notice() and not self.is_changing(table)
        finally:
            self.commits.release()

    def trail(self, table: TableName) -> Trail:
        with self.lock:
            return self.trails[table]

    def doubt(self, names: Collection[str] | None, *, only_rows: bool = False) -> None:
        """The tables with these folded names, or all."""
        with self.lock:
            for trail in self._named(names):
                trail.doubt(only_rows=only_rows)
            if not only_rows:
                self.redefine()

    def redefine(self) -> None:
        with self.lock:
            self.relations, self.definitions = self.relations + 1, self.definitions + 1

    def expect_write(self) -> None:
        """Call before writing. A connection that came and went earlier then costs no scan."""
        with self.lock:
            if not self._statements and self._database.stamp() == self._stamp:
                self._database.look()
                if self._database.stamp() != self._stamp:
                    self.doubt(None)

    @contextmanager
    def changing(self, names: Collection[str] | None) -> Iterator[None]:
        """Around a statement that may commit to the tables with these folded names, or to any."""
        self._count(names, 1)
        try:
            yield
        finally:
            self._count(names, -1)
            if self._database.stamp()[:1] != self._seen[:1]:
                self.notice()  # while the checkpoint's connection can still be accounted for

    @contextmanager
    def committing(self, names: Collection[str] | None) -> Iterator[None]:
        if not self.commits.acquire(blocking=False):
            self._has_waited = True
            self.commits.acquire()
        try:
            with self.changing(names):
                yield
        finally:
            self.commits.release()

    @contextmanager
    def holding_writers(self) -> Iterator[bool]:
        is_allowed = time.monotonic() >= self._next_hold
        if not (is_allowed and self.commits.acquire(timeout=_LONGEST_WAIT_SECONDS)):
            yield False
            return
        start, self._has_waited = time.monotonic(), False
        try:
            yield True
        finally:
            end = time.monotonic()
            self._next_hold = end + _WRITERS_SHARE * (end - start) * self._has_waited
            self.commits.release()

    def remember(self) -> None:
        """Spare the next process the scans."""
        if self.notice(patient=True):
            with self.lock:
                if not self._statements and self._database.stamp() == self._stamp:
                    known = [
                        (table, one.base, one.is_lost)
                        for table, one in self.trails.items()
                        if one.base and (one.is_lost or not one.changed)
                    ]
                    self._database.record(self._stamp, known)

    def _count(self, names: Collection[str] | None, by: int) -> None:
        with self.lock:
            self._statements += by
            self._changing.update(dict.fromkeys([None] if names is None else names, by))
            self._changing = +self._changing
            for trail in self._named(names):
                trail.commits += 1

    def _named(self, names: Collection[str] | None) -> list[Trail]:
        return [t for table, t in self.trails.items() if names is None or fold(table.name) in names]
