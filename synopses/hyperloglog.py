"""HyperLogLog++ (Heule, Nunkesser and Hall 2013), whose estimator is datasketch's."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from synopses.arrow import as_column
from synopses.base import Bounded, Synopsis, require_share, require_within
from synopses.estimates import multipliers
from synopses.hashing import Words, as_unit, hashes

LEAST_PRECISION, MOST_PRECISION = 8, 18
MOST_RANK = 47
_SPREAD = 1.04  # the relative standard error, times the root of the number of registers


@dataclass(eq=False)
class HyperLogLog(Synopsis):
    """Counts distinct values in 2**precision registers."""

    precision: int = 14
    registers: NDArray[np.int8] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_within(LEAST_PRECISION, MOST_PRECISION, precision=self.precision)
        self.registers = np.zeros(1 << self.precision, np.int8)

    @classmethod
    def for_error(cls, error: float, confidence: float = 0.95, **options: Any) -> Self:
        """`error` is the interval's half-width, relative to the count."""
        require_share(error=error, confidence=confidence)
        precision = math.ceil(2 * math.log2(multipliers(confidence)[0] * _SPREAD / error))
        if precision > MOST_PRECISION:
            least = cls(MOST_PRECISION).error(confidence)
            raise ValueError(f"error must be at least {least:.2g}, not {error:g}")
        return cls(max(precision, LEAST_PRECISION), **options)

    def error(self, confidence: float) -> float:
        """For a large count. A small one does a little better, until whole values matter."""
        return multipliers(confidence)[0] * _SPREAD / math.sqrt(len(self.registers))

    def update(self, batch: Any) -> None:
        first, second = hashes(as_column(batch).drop_null(), self._salt())
        ranks = 1 - np.frexp(np.maximum(as_unit(second), 2.0**-MOST_RANK))[1]
        places = (first & (len(self.registers) - 1)).astype(np.intp)
        np.maximum.at(self.registers, places, ranks.astype(np.int8))

    def add_planes(self, slots: NDArray[np.integer], words: Words) -> None:
        """Take in a bit for each pair of a rank and a register that some value had.

        The pair is bit `register % 64` of the word in slot `(rank * registers + register) // 64`.
        """
        width = len(self.registers) // 64
        planes = np.zeros((int(slots.max(initial=0)) // width + 1) * width, "<u8")
        np.bitwise_or.at(planes, slots, words)
        reached = np.bitwise_or.accumulate(planes.reshape(-1, width)[:0:-1])
        bits = np.unpackbits(reached.view(np.uint8), axis=1, bitorder="little")
        np.maximum(self.registers, bits.sum(axis=0, dtype=np.int8), out=self.registers)

    def estimate(self, confidence: float = 0.95) -> Bounded:
        from datasketch import HyperLogLogPlusPlus  # slow to import

        require_share(confidence=confidence)
        size, filled = len(self.registers), int(np.count_nonzero(self.registers))
        if not filled:
            return Bounded(0.0, 0.0, 0.0)
        count = float(HyperLogLogPlusPlus(reg=self.registers).count())
        margin = self.error(confidence) * count
        if (load := count / size) < 0.5:  # linear counting (Whang et al. 1990)
            margin = multipliers(confidence)[0] * math.sqrt(size * (math.expm1(load) - load))
        # Even two values may share a register.
        return Bounded(count, max(count - margin, filled), count + margin + 1)

    def _absorb(self, other: Self) -> None:
        np.maximum(self.registers, other.registers, out=self.registers)
