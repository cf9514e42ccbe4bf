"""Guessing cheaply how many of a large table's rows pass its own filters. No answer rests on it."""

import math
from collections.abc import Iterable

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import SUBQUERY, marked, refs
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Text
from aqua.warehouse.base import Warehouse


class Sieve:
    def __init__(self, known: Knowledge, alias: str, conditions: list[exp.Expr]) -> None:
        rows = known.warehouse.stripes(known.block.tables[alias], known.rows(alias))
        passing = trees.count(exp.case().when(trees.all_of(conditions), trees.integer(1)))
        query = trees.select([passing, trees.count()], trees.source(rows, alias))
        self._text = Text(known.warehouse.sql(query))

    def share(self, warehouse: Warehouse, constants: Constants) -> float:
        """On the high side."""
        [(passing, rows)] = warehouse.fetch(*self._text.render(constants))
        return min(float(passing + 2 * math.sqrt(passing) + 3) / max(int(rows), 1), 1.0)


def sieves(known: Knowledge, aliases: Iterable[str]) -> list[Sieve]:
    """One for each of these tables that is large, and has filters of its own."""
    found = []
    for alias in aliases:
        own = [
            test
            for test in known.block.conditions
            if {ref[0] for ref in refs(test)} == {alias} and not marked(SUBQUERY, test)
        ]
        if own and not known.is_small(alias):
            found.append(Sieve(known, alias, own))
    return found
