"""Which levels earlier statements needed.

A template starts where its recent statements ended, which saves a first attempt. That makes the
level depend on history, so each statement's outcome is kept too: asked again, it gets the same.
"""

import threading
from collections import deque

from cachetools import LRUCache

_STATEMENTS, _TEMPLATES, _RECENT = 200_000, 10_000, 9


class Memory:
    def __init__(self) -> None:
        self._needs: LRUCache[int, deque[int]] = LRUCache(_TEMPLATES)
        self._outcomes: LRUCache[int, int | str] = LRUCache(_STATEMENTS)
        self._lock = threading.Lock()

    def outcome(self, statement: int) -> int | str | None:
        """The level that answered a statement, or the reason that none did."""
        with self._lock:
            return self._outcomes.get(statement)

    def usual_need(self, template: int) -> int | None:
        """A level that would have done for most of the template's recent statements."""
        with self._lock:
            needs = self._needs.get(template)
            return sorted(needs)[len(needs) // 4] if needs else None

    def record(self, template: int, needed: int, statement: int, outcome: int | str) -> bool:
        """False if another thread has just given the statement a different outcome."""
        with self._lock:
            self._needs.setdefault(template, deque(maxlen=_RECENT)).append(needed)
            return self._outcomes.setdefault(statement, outcome) == outcome


# One for the process. Its keys name a build, so databases never meet in it.
MEMORY = Memory()
