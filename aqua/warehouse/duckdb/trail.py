"""What this process knows, without a scan, of how one table has changed.

A table holds the rows of its *base* version, corrected by its log, followed by its *tail*: rows
that were appended since, and need no log because they are the last. Aqua's own writes keep that
true. Any other write casts *doubt* on it, which a checksum then settles.

Work on a snapshot starts from a copy of the trail, taken just before. That is `then` below.
"""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field, replace

from aqua.warehouse.change import Lag, Version

LOST = Lag(None)


@dataclass
class Trail:
    base: Version | None = None  # None while in doubt
    is_lost: bool = False  # the log and the tail do not lead from the base to the table
    changed: int = 0  # rows, since the base
    tail: int = 0  # rows
    is_claimed: bool = False  # by a transaction of Aqua's, which may take its changes
    disturbed: float = 0.0  # when rows that it already had may last have changed
    next_scan: float = 0.0
    turn: threading.Lock = field(default_factory=threading.Lock)
    # These only count, so that whoever took a copy can tell what has happened since.
    doubts: int = 0
    commits: int = 0
    seals: int = 0  # commits that were no append, before which the tail moves to the log
    claims: int = 0

    def lag(self, since: Version) -> Lag | None:
        """None if it would take a scan to tell."""
        if self.base is None or (self.is_lost and self.base != since):
            return None
        return LOST if self.is_lost or self.base != since else Lag(self.changed)

    def doubt(self, *, only_rows: bool = False) -> None:
        """A table that is lost stays so, unless it may have been replaced."""
        if not (only_rows and self.is_lost):
            self.base, self.is_lost = None, False
        self.doubts, self.disturbed = self.doubts + 1, time.monotonic()

    def committed(self, changed: int, tail: int, *, is_append: bool) -> None:
        self.changed, self.tail = self.changed + changed, self.tail + tail
        self.disturbed = self.disturbed if is_append else time.monotonic()

    def verified(self, then: Trail, since: Version, found: tuple[int, int] | None) -> None:
        """`found` has the rows in the log and the tail together, and in the tail. None if lost."""
        listed, tail = found or (then.changed, then.tail)
        is_in_step = tail == then.tail or self.seals == then.seals
        is_same = (self.base, self.doubts, self.claims) == (then.base, then.doubts, then.claims)
        if not (is_same and is_in_step) or self.is_claimed:
            return
        # An update is listed twice, so the count of Aqua's own writes is better if it is whole.
        counted = then.changed + max(tail - then.tail, 0)
        changed = counted if listed / 2 <= counted <= listed else listed
        self.base, self.is_lost = since, found is None
        self.changed, self.tail = (
            self.changed + changed - then.changed,
            self.tail + tail - then.tail,
        )

    def claim(self, *, is_scanned: bool) -> Trail:
        """The tail is the transaction's, if it can use it. A lost table is logged again."""
        then = replace(self, tail=self.tail if is_scanned or self.base else 0)
        self.tail, self.is_claimed, self.claims = self.tail - then.tail, True, self.claims + 1
        if self.is_lost and is_scanned:
            self.base, self.is_lost = None, False
        return then

    def release(self, then: Trail, reached: Version | None) -> None:
        """Move on to the version that the transaction has recorded, or else go back."""
        self.is_claimed, is_undisturbed = False, self.doubts == then.doubts
        if reached:
            self.changed, self.next_scan = max(self.changed - then.changed, 0), 0.0
            self.base = reached if is_undisturbed else None
        elif then.tail and self.seals != then.seals:
            self.doubt()
        else:
            self.tail += then.tail
            if is_undisturbed and then.is_lost:
                self.base, self.is_lost = then.base, True
