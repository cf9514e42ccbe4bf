"""Proving that a result has every group.

A sample's groups are true groups. So when it has as many as there are candidates, it has them all.
"""

import math
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import SUBQUERY, Ref, as_ref, marked, refs
from aqua.rewriter.candidates import Candidates, Effort
from aqua.rewriter.decline import Decline
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.lookups import Lookup
from aqua.rewriter.templates import Constants, constant_kind
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family


class GroupProof:
    """Upper bounds on the number of a block's groups, from cheap and loose to dear and tight."""

    def __init__(self, known: Knowledge) -> None:
        block = known.block
        self._listed = _listed(known)
        self._counts: list[Lookup[float]] = []
        try:
            queries = set()
            for effort in Effort if block.keys else ():
                if (query := _count(known, effort)) not in queries:
                    queries.add(query)
                    self._counts.append(
                        Lookup(known, query, lambda rows: math.prod(rows[0]), math.inf)
                    )
        except Decline:
            if not self._counts and self._listed == math.inf:
                raise

    def most(self, seen: int, warehouse: Warehouse, constants: Constants) -> float:
        """The most groups there can be. Stops refining once that is down to the number seen."""
        most = self._listed
        for count in self._counts:
            if most > seen:
                most = min(most, count(warehouse, constants))
        return most


def _count(known: Knowledge, effort: Effort) -> exp.Select:
    if not known.block.branches:
        return Candidates(known, effort).count()
    lists = []
    for branch in known.branches:
        keys = branch.block.keys
        varying = [key for key in keys if refs(key) or marked(SUBQUERY, key)]
        lists.append(Candidates(known.of(replace(branch.block, keys=varying)), effort).values(keys))
    return trees.select([trees.count()], trees.source(exp.union(*lists), "candidates"))


def _listed(known: Knowledge) -> float:
    """The bound that the query's own text gives, as in `key IN ('a', 'b')`."""
    lengths: dict[Ref | None, float] = {}
    for condition in known.block.conditions:
        if isinstance(condition, exp.EQ | exp.In) and (ref := as_ref(condition.this)):
            items = condition.expressions or [condition.expression or exp.Null()]
            # Compared with a number, the texts '1' and '01' would both match.
            safe = (str, int) if known.field(ref).family is Family.INTEGER else (str,)
            if all(constant_kind(item) in safe for item in items):
                lengths[ref] = min(len(items), lengths.get(ref, math.inf))
    return math.prod(lengths.get(ref, math.inf) for ref in {as_ref(k) for k in known.block.keys})
