"""Count-Min (Cormode and Muthukrishnan 2005), with a list of the most frequent values.

What other values add to a value's counter is distributed as the counters themselves are. So the
interval is read from their quantiles (Ting 2018), which is far tighter than Markov's bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from synopses.allocation import Integers
from synopses.arrow import Table, as_column, pa, pc, stacked
from synopses.base import Bounded, Synopsis, require_share, require_within
from synopses.hashing import Words, hashes

MOST_WIDTH = 2**24
LEAST_ERROR = math.e / MOST_WIDTH


@dataclass(eq=False)
class CountMin(Synopsis):
    """Counts how often each value came. A count may be too high, and is never too low."""

    width: int = 2**17
    depth: int = 4
    heavy: int = 1_000  # how many of the most frequent values are listed
    counters: Integers = field(init=False, repr=False)
    listed: Table | None = field(init=False, repr=False, default=None)

    def __post_init__(self) -> None:
        require_within(1, MOST_WIDTH, width=self.width)
        require_within(1, 32, depth=self.depth)
        require_within(0, 100_000, heavy=self.heavy)
        self.counters = np.zeros((self.depth, self.width), np.int64)

    @classmethod
    def for_error(cls, error: float, confidence: float = 0.98, **options: Any) -> Self:
        """`error` is the most that a count is too high, as a share of all the values counted."""
        require_share(error=error, confidence=confidence)
        if error < LEAST_ERROR:
            raise ValueError(f"error must be at least {LEAST_ERROR:.2g}, not {error:g}")
        return cls(math.ceil(math.e / error), math.ceil(-math.log1p(-confidence)), **options)

    def update(self, batch: Any) -> None:
        hashed = self._hashes(values := as_column(batch).drop_null())
        places = self._places(hashed)
        stacked(self.listed, pa.table({"value": values[:0]}))  # refuses another type, unchanged
        np.add.at(self.counters.ravel(), places.ravel(), 1)
        # A value with a lower count than so many different others cannot be listed.
        counts = self.counters.take(places).min(axis=0)
        rivals = np.sort(self.counts(np.unique(hashed[: 64 * self.heavy])))[::-1]
        is_candidate = counts >= (rivals[self.heavy] if self.heavy < len(rivals) else 0)
        self._changed(pa.table({"value": values, "hash": hashed}).filter(is_candidate))

    def estimate(self, value: Any, confidence: float = 0.95) -> Bounded:
        column = as_column([value]).drop_null()
        return self.total(self._hashes(column), confidence)

    def total(self, hashed: Words, confidence: float) -> Bounded:
        """How often the values with these hashes came, all together."""
        require_share(confidence=confidence)
        counts = self.counts(hashed)
        # A count is over by more than a quantile only if its counter in each row is.
        doubt = ((1 - confidence) / max(len(counts), 1)) ** (1 / self.depth)
        # At least one, since an interval of no width would claim that the count is known.
        over = max(self._ascending[-1 - math.floor(doubt * self.counters.size)], 1)
        total = float(counts.sum())
        return Bounded(total, float(np.maximum(counts - over, 0).sum()), total)

    def counts(self, hashed: Words) -> Integers:
        return np.asarray(self.counters.take(self._places(hashed)).min(axis=0))

    def most_frequent(self, count: int = 10, confidence: float = 0.95) -> list[tuple[Any, Bounded]]:
        require_within(0, self.heavy, count=count)
        rows = self.listed.slice(0, count).to_pylist() if self.listed else []
        return [
            (r["value"], self.total(np.array([r["hash"]], np.uint64), confidence)) for r in rows
        ]

    def _absorb(self, other: Self) -> None:
        stacked(self.listed, other.listed, pa.table({}))  # refuses another type, unchanged
        self.counters += other.counters
        self._changed(other.listed)

    def _changed(self, candidates: Table | None) -> None:
        vars(self).pop("_ascending", None)
        if candidates:
            both = stacked(self.listed, candidates)
            hashed = pc.unique(both["hash"]).to_numpy()
            best = pa.array(hashed[np.argsort(-self.counts(hashed), stable=True)[: self.heavy]])
            both = both.filter(pc.is_in(both["hash"], best))
            self.listed = both.take(pc.index_in(best, both["hash"]))

    @cached_property
    def _ascending(self) -> Integers:
        return np.sort(self.counters, axis=None)

    def _hashes(self, values: Any) -> Words:
        return np.asarray(hashes(values, self._salt())[0])

    def _places(self, hashed: Words) -> Integers:
        """In the flattened counters, from the halves of one hash (Kirsch and Mitzenmacher 2006).

        A warehouse must fill its counters by the same rule.
        """
        start, step = (hashed & 0xFFFFFFFF).astype(np.int64), (hashed >> 32).astype(np.int64)
        rows = np.arange(self.depth)[:, np.newaxis]
        return np.asarray(rows * self.width + (start + rows * step) % self.width)
