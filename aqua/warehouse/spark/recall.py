"""What the cluster has said of its tables. To ask it all again takes as long as an estimate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from cachetools import LRUCache

from aqua.warehouse.change import Overtaken

_Found = TypeVar("_Found")

_MOST_EARLIER, _MOST_THREADS = 512, 4


class Recall:
    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._earlier: LRUCache[Hashable, Any] = LRUCache(_MOST_EARLIER)
        self._pool: ThreadPoolExecutor | None = None
        self._checks: list[tuple[Any, Future[Any]]] = []
        self._batches = defaultdict[Callable[[list[Any]], bool], list[Any]](list)

    def get(self, key: Hashable, ask: Callable[[], _Found]) -> _Found:
        """It is kept until `forget`. `ask` may be called in another thread."""
        if key not in self._kept:
            if self._pool and key in self._earlier:
                self._checks.append((self._earlier[key], self._pool.submit(ask)))
                self.put(key, self._earlier[key])
            else:
                self.put(key, ask())
        found: _Found = self._kept[key]
        return found

    def assume(self, key: Hashable, item: Any, are_unchanged: Callable[[list[Any]], bool]) -> None:
        """While hoping, have `get` take an earlier answer that is checked together with others."""
        if self._pool and key not in self._kept and key in self._earlier:
            self._batches[are_unchanged].append(item)
            self.put(key, self._earlier[key])

    def check(self) -> None:
        """Begin to check what has been assumed so far."""
        while self._pool and self._batches:
            self._checks.append((True, self._pool.submit(*self._batches.popitem())))

    def put(self, key: Hashable, found: object) -> None:
        self._kept[key] = self._earlier[key] = found

    def forget(self) -> None:
        self._kept = {}

    def doubt(self, key: Hashable = None) -> None:
        """Forget one thing or all, which is likely to have changed."""
        for known in (self._kept, self._earlier):
            for one in [*known] if key is None else [key]:
                known.pop(one, None)

    @contextmanager
    def hoping(self) -> Iterator[None]:
        """Meanwhile, what was forgotten is taken to be so still, and asked again on the side.

        Raises Overtaken at the end if any was not, in place of any other outcome.
        """
        self._pool, self._checks, is_so = ThreadPoolExecutor(_MOST_THREADS), [], False
        try:
            with self._pool:
                try:
                    yield
                except Exception:
                    is_so = self._require_unchanged()
                    raise
                is_so = self._require_unchanged()
        finally:
            self._pool = None
            self._batches.clear()
            if not is_so:
                self.doubt()

    def _require_unchanged(self) -> bool:
        self.check()
        if any(taken != check.result() for taken, check in self._checks):
            raise Overtaken from None
        return True
