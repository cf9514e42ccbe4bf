"""The parts of sketches that this process has read."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

_Loaded = TypeVar("_Loaded")

_MOST_BYTES = 2**29
_LOADED: LRUCache[Hashable, Any] = LRUCache(_MOST_BYTES, getsizeof=lambda entry: entry[0])
_LOCK = threading.Lock()


def loaded(key: Hashable, size: int, load: Callable[[], _Loaded]) -> _Loaded:
    """A part of so many bytes. Its key must name a build and its revision."""
    with _LOCK:
        entry = _LOADED.get(key)
    if entry is None:
        entry = min(size, _MOST_BYTES), load()
        with _LOCK:
            _LOADED[key] = entry
    found: _Loaded = entry[1]
    return found
