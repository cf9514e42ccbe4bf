"""Whether a level has every group, and how heavy a row that it lacks could be in each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Row
from aqua.kinds.sample.floors import FloorFinder, Floors
from aqua.kinds.sample.layout import Layout
from aqua.rewriter.aggregates import position
from aqua.rewriter.decline import Decline
from aqua.rewriter.groups import GroupProof
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants
from aqua.warehouse.base import Warehouse
from synopses.intervals import Array


class _Grouping:
    """One of a block's grouping sets."""

    def __init__(self, known: Knowledge, layout: Layout, root: str, tags: list[exp.Expr]) -> None:
        self.finder = FloorFinder(known, layout, root)
        self.places = [position(tags, key) for key in self.finder.keys]
        self.proof: GroupProof | str
        try:
            self.proof = GroupProof(known)
        except Decline as decline:
            self.proof = str(decline)


class Coverage:
    def __init__(self, known: Knowledge, layout: Layout, root: str) -> None:
        block = known.block
        self.tags: list[exp.Expr] = [trees.call("grouping", *block.keys)] if block.sets else []
        self._groupings: dict[int | None, _Grouping] = {}
        for chosen in block.sets or [tuple(range(len(block.keys)))]:
            # GROUPING has a bit for each key, the first highest, that is set if it is left out.
            bits = sum(
                1 << i for i, at in enumerate(reversed(range(len(block.keys)))) if at not in chosen
            )
            part = known.of(replace(block, keys=[block.keys[at] for at in chosen]))
            self._groupings[bits if block.sets else None] = _Grouping(part, layout, root, self.tags)
        proofs = (one.proof for one in self._groupings.values())
        self.obstacle = next((proof for proof in proofs if isinstance(proof, str)), None)

    def floors(self, warehouse: Warehouse, constants: Constants) -> list[Floors]:
        return [one.finder.find(warehouse, constants) for one in self._groupings.values()]

    def most_groups(self, warehouse: Warehouse, constants: Constants) -> float:
        proofs = (one.proof for one in self._groupings.values())
        return sum(
            np.inf if isinstance(p, str) else p.most(0, warehouse, constants) for p in proofs
        )

    def boosts(self, floors: list[Floors], tags: list[Row]) -> Array:
        """The least boost of a row in each of the groups seen."""
        boosts = np.zeros(len(tags))
        for (rows, keys), found in zip(self._split(tags), floors, strict=True):
            boosts[rows] = found.of(keys)
        return boosts

    def missing(
        self,
        floors: list[Floors],
        tags: list[Row],
        weight: float,
        warehouse: Warehouse,
        constants: Constants,
    ) -> int | None:
        """The least boost of a group that may exist unseen. None if there is no such group."""
        boosts = []
        for (_, keys), found, one in zip(
            self._split(tags), floors, self._groupings.values(), strict=True
        ):
            boost = found.missing(keys)
            if boost is None or weight <= 2**boost:
                continue
            if isinstance(one.proof, str) or one.proof.most(len(keys), warehouse, constants) > len(
                keys
            ):
                boosts.append(boost)
        return min(boosts, default=None)

    def _split(self, tags: list[Row]) -> list[tuple[list[int], Sequence[Row]]]:
        parts: list[tuple[list[int], Sequence[Row]]] = []
        for bits, one in self._groupings.items():
            rows = [row for row, tag in enumerate(tags) if bits is None or tag[0] == bits]
            parts.append((rows, [tuple(tags[row][at] for at in one.places) for row in rows]))
        return parts
