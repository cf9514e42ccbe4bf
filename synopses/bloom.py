"""A blocked Bloom filter (Putze, Sanders and Singler 2007).

One hash of 64 bits picks a block of four words, and a second picks two bits in each. So a test
reads one row of a warehouse's table, for about a tenth more space than the classic filter takes.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from synopses.arrow import as_column
from synopses.base import Bounded, Synopsis, require_share, require_within
from synopses.hashing import Words, hashes

# For each word, where the six bits that name each of its two bits are in the second hash.
SHIFTS = ((0, 6), (12, 18), (24, 30), (36, 42))
LEAST_ERROR = 1e-6
_MOST_BLOCKS = 2**40


@dataclass(eq=False)
class BloomFilter(Synopsis):
    """Says that a value is surely absent, or that it may be present."""

    blocks: int
    words: Words = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_within(1, _MOST_BLOCKS, blocks=self.blocks)
        self.words = np.zeros((self.blocks, len(SHIFTS)), np.uint64)

    @classmethod
    def for_error(cls, error: float, capacity: int = 1_000_000, **options: Any) -> Self:
        """`error` is the share of absent values that pass, with `capacity` different ones in."""
        return cls(blocks_for(capacity, error), **options)

    def update(self, batch: Any) -> None:
        first, second = hashes(as_column(batch).drop_null(), self._salt())
        places = (first % self.blocks).astype(np.intp)
        for words, mask in zip(self.words.T, masks(second), strict=True):
            np.bitwise_or.at(words, places, mask)

    def might_contain(self, batch: Any) -> NDArray[np.bool_]:
        """For each value. A null is never present."""
        first, second = hashes(column := as_column(batch), self._salt())
        found = holds(self.words[(first % self.blocks).astype(np.intp)], second)
        return np.asarray(found & column.is_valid().to_numpy(zero_copy_only=False))

    def estimate(self, value: Any) -> Bounded:
        """Whether a value is present, as 0 or 1."""
        possible = float(self.might_contain([value])[0])
        return Bounded(possible, 0.0, possible)

    def error(self) -> float:
        """The share of absent values that pass, as the filter is now."""
        return float(np.prod((np.bitwise_count(self.words) / 64) ** 2, axis=1).mean())

    def _absorb(self, other: Self) -> None:
        self.words |= other.words


def masks(second: Words) -> Words:
    """The bits that each value sets, with a row for each word."""
    one = np.uint64(1)
    return np.array([(one << (second >> a & 63)) | (one << (second >> b & 63)) for a, b in SHIFTS])


def holds(blocks: Words, second: Words) -> NDArray[np.bool_]:
    """Whether each block has all the bits of the value with that second hash."""
    wanted = masks(second).T
    return np.asarray((blocks & wanted == wanted).all(axis=1))


def blocks_for(capacity: int, error: float) -> int:
    require_share(error=error)
    require_within(0, _MOST_BLOCKS, capacity=capacity)
    if error < LEAST_ERROR:
        raise ValueError(f"error must be at least {LEAST_ERROR:g}, not {error:g}")
    # The rate of a filter with few blocks varies more, so it is sized for some more values.
    values = capacity + 3 * math.sqrt(capacity) + 1
    sizes = range(math.ceil(values / 256), math.ceil(values) + 1)
    return sizes[bisect_left(sizes, True, key=lambda blocks: _passing(values / blocks) <= error)]


def _passing(load: float) -> float:
    """The rate of false positives, when the values in a block are Poisson with this mean."""
    values = np.arange(1, 1024)
    chances = np.exp(np.cumsum(np.log(load / values)) - load)
    one_clear, both_clear = (63 / 64) ** (2 * values), (62 / 64) ** (2 * values)
    word = (63 * (1 - 2 * one_clear + both_clear) + 1 - one_clear) / 64
    return float(chances @ word ** len(SHIFTS))
