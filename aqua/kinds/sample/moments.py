"""The one query that an attempt runs: the estimates, and beside them the sums for their variances.

    SELECT k, sum(x) FROM t GROUP BY k
    SELECT k, CAST(sum(y1) * <weight> AS <type>), count(*), sum(y1), sum(y1 * y1)
    FROM (SELECT k, x AS y1 FROM sample WHERE level >= <level>) GROUP BY k

The warehouse computes, casts and sorts the estimates, so they follow its rules as exact ones do.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column, Row
from aqua.kinds.sample.layout import LEVEL
from aqua.kinds.sample.source import SAMPLE, Source
from aqua.rewriter.block import has_aggregate, is_aggregate
from aqua.rewriter.cells import Cells
from aqua.rewriter.formulas import ROWS, Frame, reads_bounds
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Rendered, Text, slot
from synopses.estimates import Noise


class Moments:
    def __init__(self, known: Knowledge, source: Source, cells: Cells, columns: Sequence[Column]):
        block = known.block
        self._source, self._formulas = source, cells.formulas
        self._passed: dict[str, exp.Expr] = {}
        self._width = len(columns)

        outputs = [
            self._output(tree, exp.DataType.build(column.type, dialect=known.warehouse.dialect))
            if has_aggregate(tree)
            else self._outer(tree)
            for tree, column in zip(block.outputs, columns, strict=True)
        ]
        order = [item.copy() for item in block.order]
        for item in order:
            shown = item.this in block.outputs
            position = block.outputs.index(item.this) + 1 if shown else 0
            item.set("this", trees.integer(position) if shown else self._outer(item.this))
        keys = [self._outer(key) for key in block.keys]
        exact_values = [trees.double(self._outer(tree)) for tree in cells.formulas.exact_values]

        self._terms = len(cells.formulas.terms)
        self._pairs: dict[tuple[int, int], int] = {}
        sums = [self._sum(index) for index in range(self._terms)]
        for totals in cells.related_totals:
            for i, j in combinations_with_replacement(sorted(totals), 2):
                if i == ROWS or (i == j and cells.formulas.terms[i].is_indicator):
                    self._pairs[i, j] = j
                elif (i, j) not in self._pairs:
                    self._pairs[i, j] = len(sums)
                    product = exp.Sum(this=_term(i) * _term(j))
                    sums.append(
                        product if i == j else trees.call("coalesce", product, trees.real(0))
                    )
        self._sums = len(sums)

        inner = [trees.named(value, name) for name, value in self._passed.items()]
        for index, term in enumerate(cells.formulas.terms[1:], 1):
            inner.append(trees.named(trees.double(source.rewrite(term.value)), _term(index).name))
        in_level = trees.column(LEVEL, SAMPLE) >= slot("level")
        rows = trees.select(
            inner or [trees.integer(1)], *source.tables, where=[in_level, *source.conditions]
        )
        query = trees.select(
            [*outputs, *sums, *exact_values], trees.source(rows, "sampled"), group_by=keys
        )
        if order:
            query.set("order", exp.Order(expressions=order))
        self._text = Text(known.warehouse.sql(query))

    def render(self, constants: Constants, level: int, weight: float) -> Rendered:
        return self._text.render(constants, _slots(level, weight))

    def frame(self, rows: list[Row], weight: float, confidence: float) -> Frame:
        """The totals and their covariances in a result, where every row had the same weight."""
        numbers = np.array([row[self._width :] for row in rows], dtype=float).T
        spread = numbers[: self._sums] * (weight * (weight - 1))
        covariances = {pair: spread[position] for pair, position in self._pairs.items()}
        noise = Noise(covariances, weight - 1, confidence)
        return Frame(list(numbers[: self._terms] * weight), list(numbers[self._sums :]), noise)

    def rows_seen(self, rows: list[Row]) -> int:
        """The sampled rows behind the smallest group."""
        return min((row[self._width + ROWS] for row in rows), default=0)

    def _output(self, tree: exp.Expr, kind: exp.DataType) -> exp.Expr:
        return exp.Null() if reads_bounds(tree) else exp.Cast(this=self._outer(tree), to=kind)

    def _outer(self, tree: exp.Expr) -> exp.Expr:
        """An expression of the block as one over the sampled rows, with its aggregates scaled."""

        def substitute(node: exp.Expr) -> exp.Expr | None:
            if is_aggregate(node):
                total, count = self._formulas.aggregate(node)
                if count is None:
                    return self._sum(total) * slot("weight")
                return self._sum(total) / trees.call("nullif", self._sum(count), trees.integer(0))
            if isinstance(node, exp.Column):
                name = f"{node.table}_{node.name}"
                self._passed[name] = self._source.rewrite(node)
                return trees.column(name)
            return None

        return trees.rewritten(tree, substitute)

    def _sum(self, index: int) -> exp.Expr:
        return trees.count() if index == ROWS else exp.Sum(this=_term(index))


@lru_cache(maxsize=1024)
def _slots(level: int, weight: float) -> dict[str, exp.Expr]:
    return {"level": trees.integer(level), "weight": trees.real(weight)}


def _term(index: int) -> exp.Column:
    return trees.column(f"y{index}")
