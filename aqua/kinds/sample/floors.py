"""The least boost that any row of a group can have, seen or not.

It limits what an unseen row could weigh. Where it is so high that every row is kept, the group is
known exactly, and if the sample lacks the group then so does the table.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Row
from aqua.kinds.sample.layout import BOOST, Layout
from aqua.rewriter.block import refs
from aqua.rewriter.candidates import Candidates, Effort, Listing
from aqua.rewriter.decline import Decline
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.lookups import Lookup
from aqua.rewriter.templates import Constants
from aqua.warehouse.base import Warehouse
from synopses.intervals import Array

_MOST_VALUES = 20_000


@dataclass(frozen=True)
class Floors:
    """By the values of the keys that bear on the strata, as text so that any type will do."""

    boosts: dict[str, int]
    candidates: dict[str, int]

    @property
    def highest(self) -> int:
        return max(self.boosts.values(), default=0)

    def of(self, keys: Sequence[Row]) -> Array:
        return np.array([self.boosts.get(repr(key), 0) for key in keys], dtype=float)

    def missing(self, keys: Sequence[Row]) -> int | None:
        """The least boost of a candidate that is not among these groups. None if all are."""
        seen = Counter(map(repr, keys))
        unseen = (self.boosts[key] for key, most in self.candidates.items() if seen[key] < most)
        return min(unseen, default=None) if self.boosts else 0


_UNKNOWN = Floors({}, {})


class FloorFinder:
    def __init__(self, known: Knowledge, layout: Layout, root: str) -> None:
        self.keys: list[exp.Expr] = []
        self._lookup: Lookup[Floors] | None = None
        block, strata = known.block, layout.strata
        used = refs(*block.keys, *block.conditions, *block.joins)
        if strata and any((root, name) in used for name in strata.columns):
            table = known.warehouse.own(strata.storage)
            listing = Listing(root, {*strata.columns, BOOST}, strata.rows, table)
            with suppress(Decline):
                candidates = Candidates(known, Effort.JOINS, listing)
                self.keys, query = candidates.least(trees.column(BOOST, root))
                self._lookup = Lookup(known, query.limit(_MOST_VALUES + 1), self._read, _UNKNOWN)

    def find(self, warehouse: Warehouse, constants: Constants) -> Floors:
        return self._lookup(warehouse, constants) if self._lookup else _UNKNOWN

    def _read(self, rows: list[Row]) -> Floors:
        floors, width = Floors({}, {}), len(self.keys)
        for row in rows if len(rows) <= _MOST_VALUES else ():
            key, (boost, *factors) = repr(row[:width]), row[width:]
            floors.boosts[key] = min(boost or 0, floors.boosts.get(key, boost or 0))
            floors.candidates[key] = floors.candidates.get(key, 0) + math.prod(factors)
        return floors
