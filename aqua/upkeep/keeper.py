"""When changes are absorbed: before an answer, after a large write, or when all is quiet."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from aqua.errors import DisconnectedError, Error, ReadOnlyError
from aqua.upkeep.background import Background
from aqua.upkeep.revision import revising
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import TableName

log = logging.getLogger("aqua")

# A query waits for so many changed rows, and this share of their table, to be absorbed. A write
# that leaves more absorbs them itself.
_MOST_WAITING, _MOST_SHARE = 3_000_000, 0.05
_PATIENCE_SECONDS, _OTHERS_SECONDS = 2.0, 0.5  # to wait for this process, and for another
_REST = 4  # times the last wait, during which queries that are quicker than it run exactly


class Keeper:
    """One for each warehouse that this process can write to."""

    _keepers: ClassVar[dict[Hashable, Keeper]] = {}
    _finding: ClassVar = threading.RLock()

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse.clone()
        self._turn = threading.RLock()  # whoever changes the catalog holds this
        self._background = Background(self._warehouse, self._turn)
        self._users = 0
        self._last = 0.0, 0.0  # how long the last query waited, and until when

    @classmethod
    def acquire(cls, warehouse: Warehouse, *, background: bool) -> Keeper:
        with cls._finding:
            if warehouse.watch.database not in cls._keepers:
                cls._keepers[warehouse.watch.database] = cls(warehouse)
            keeper = cls._keepers[warehouse.watch.database]
            keeper._users += 1
            if background:
                keeper._background.start()
            return keeper

    def release(self) -> None:
        """The last user leaves nothing waiting, since the next may be unable to write."""
        if self._background.is_current:  # the garbage collector found a connection left open
            threading.Thread(target=self.release).start()
            return
        with self._finding:
            self._users -= 1
            if not self._users:
                del self._keepers[self._warehouse.watch.database]
                try:
                    self._background.stop()
                    self._absorb(self._warehouse.watch.written(), hurried=False)
                finally:
                    self._warehouse.close()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the catalog alone. A rebuild in the background is given up until afterwards."""
        with self._background.paused(), self._turn:
            yield

    @contextmanager
    def caught_up(self, lagging: dict[TableName, int], saving: float) -> Iterator[bool]:
        """Absorb changes for a query that would save so many seconds, and let no more in meanwhile.

        False if that cannot be done now, or has lately been done too often for what it saves.
        """
        seconds, end = self._last
        is_wasteful = saving < seconds and time.monotonic() < end + _REST * seconds
        is_wasteful |= saving < self._warehouse.costs.absorbing
        is_busy = self._background.is_building
        if is_wasteful or is_busy or not self._turn.acquire(timeout=_PATIENCE_SECONDS):
            yield False
            return
        try:
            with self._warehouse.watch.holding_writers() as is_held:
                start = time.monotonic()
                is_done = is_held and not self._large(lagging) and self._absorb(lagging)
                if is_done:
                    self._last = (end := time.monotonic()) - start, end
                yield is_done
        finally:
            self._turn.release()

    def after_write(self, warehouse: Warehouse) -> None:
        written = warehouse.watch.written()
        if max(written.values(), default=0) > _MOST_WAITING and self._turn.acquire(blocking=False):
            try:
                self._absorb(self._large(written))
            finally:
                self._turn.release()

    def _large(self, lagging: dict[TableName, int]) -> list[TableName]:
        found, warehouse = [], self._warehouse
        for table, rows in lagging.items():
            with suppress(Error):
                spare = rows - _MOST_WAITING
                if spare > 0 and spare > _MOST_SHARE * warehouse.rough_rows(table):
                    found.append(table)
        return found

    def _absorb(self, tables: Collection[TableName], *, hurried: bool = True) -> bool:
        """A failure here is no fault of the user's statement, which goes on without."""
        try:
            if not tables:
                return True
            with revising(self._warehouse, _OTHERS_SECONDS) as reviser:
                return reviser.absorb(tables, hurried=hurried)
        except (Overtaken, ReadOnlyError, DisconnectedError):
            return False
        except Error:
            log.warning("changes could not be absorbed", exc_info=True)
            return False
        finally:
            with suppress(Error):
                self._warehouse.drop_scratch()
