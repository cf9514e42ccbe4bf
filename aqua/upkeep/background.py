"""The thread that catches up with changes, and rebuilds, while a connection stays open."""

import logging
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager

from aqua.catalog import store
from aqua.errors import DisconnectedError, Error, NotSupportedError, ReadOnlyError
from aqua.upkeep import rebuilding
from aqua.upkeep.revision import revising
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import CATALOG, TableName

log = logging.getLogger("aqua")

# Work starts when nothing has changed for a while, or else when it has waited for long.
_QUIET_SECONDS, _LONGEST_SECONDS = 1.0, 10.0
_LOOK_SECONDS = 0.25
_EXPECTED = NotSupportedError, ReadOnlyError, DisconnectedError
# After looking, and after working while tables changed, it rests for so many times as long.
_LOOK_REST, _WORK_REST = 20, 3


class Background:
    def __init__(self, warehouse: Warehouse, turn: threading.RLock) -> None:
        """The connection may be used only while the turn is held."""
        self.is_building = False
        self._warehouse, self._turn = warehouse, turn
        self._thread = threading.Thread(target=self._run, name="aqua upkeep", daemon=True)
        self._stopping = threading.Event()
        self._pauses: list[None] = []
        self._worker: Warehouse | None = None
        self._tables: tuple[Hashable, list[TableName]] = (None, [])
        # The marks as last seen and as last worked on; when they last changed, and were last so.
        self._seen: Hashable = None
        self._done: Hashable = None
        self._changed = self._waiting = time.monotonic()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        with self.paused():
            if self._thread.is_alive():
                self._thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses.append(None)
        try:
            while worker := self._worker:
                if self.is_building or self._stopping.is_set():  # absorbing is soon over
                    worker.cancel()
                time.sleep(0.005)
            yield
        finally:
            self._pauses.pop()

    def _run(self) -> None:
        rest = _LOOK_SECONDS
        while not self._stopping.wait(rest):
            if self._pauses or not self._turn.acquire(blocking=False):
                continue
            try:
                rest = max(self._look(), _LOOK_SECONDS)
            except Error as error:
                if not self._pauses:
                    self._done = self._seen  # until something changes
                    level = logging.INFO if isinstance(error, _EXPECTED) else logging.WARNING
                    log.log(level, "synopses could not be brought up to date", exc_info=True)
            finally:
                self._turn.release()

    def _look(self) -> float:
        """Work if it is time. Returns how long to rest."""
        start, state = time.monotonic(), self._state()
        if state != self._seen:
            self._seen, self._changed = state, start
        if state == self._done:
            self._waiting = start
        elif start - self._changed >= _QUIET_SECONDS or start - self._waiting >= _LONGEST_SECONDS:
            self._done = state if self._work() else None
            self._waiting = time.monotonic()
            is_busy = self._state()[1:] != state[1:]
            return _WORK_REST * (self._waiting - start) * is_busy
        return _LOOK_REST * (time.monotonic() - start)

    def _state(self) -> tuple[Hashable, ...]:
        self._warehouse.forget()
        watch = self._warehouse.watch
        if (mark := watch.mark(CATALOG)) != self._tables[0]:
            self._tables = mark, []
            self._tables = mark, [*store.load(self._warehouse).facts]
        return mark, *map(watch.mark, self._tables[1])

    def _work(self) -> bool:
        """Returns whether it got to the end."""
        if not self._tables[1]:
            return True
        with closing(self._warehouse.clone()) as worker:
            self._worker = worker
            try:
                if self._pauses:
                    return False
                with revising(worker, 0) as reviser:
                    reviser.absorb()
                    work = rebuilding.due(reviser, reviser.catalog.synopses)
                    self.is_building = bool(work.definitions or work.tables)
                    for failure in rebuilding.rebuild(reviser, work):
                        log.info("a synopsis stays stale: %s", failure)
                return not self._pauses
            except Overtaken:
                return False
            finally:
                self._worker, self.is_building = None, False
