"""The one query that an attempt runs: the estimates, and beside them the sums for their variances.

    SELECT k, sum(x) FROM t GROUP BY k
    SELECT k, CAST(sum(w * y1) AS <type>), count(*), sum(w * y1), sum(w * (w - 1) * y1 * y1)
    FROM (SELECT k, x AS y1, <weight> AS w FROM sample WHERE level >= <level>) GROUP BY k

The warehouse computes, casts and sorts the estimates, so they follow its rules as exact ones do.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column, Row
from aqua.kinds.sample.drawing import doubled
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout
from aqua.kinds.sample.source import SAMPLE, Source
from aqua.rewriter.block import has_aggregate, is_aggregate
from aqua.rewriter.cells import Cells
from aqua.rewriter.formulas import ROWS, Frame, reads_bounds
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Rendered, Text, slot
from synopses.estimates import Noise
from synopses.intervals import Array

_WEIGHT, _SPREAD = trees.column("w"), trees.column("v")


class Moments:
    """A result has the outputs, the rows seen, the sums, the exact values, and the `tags`."""

    def __init__(
        self,
        known: Knowledge,
        layout: Layout,
        source: Source,
        cells: Cells,
        columns: Sequence[Column],
        tags: Sequence[exp.Expr],
    ) -> None:
        self._known, self._source, self._formulas = known, source, cells.formulas
        self._columns, self._tags = columns, tags
        self._weight = slot("weight")
        if layout.is_boosted:
            lessened = self._weight / doubled(trees.column(BOOST, SAMPLE))
            self._weight = trees.call("greatest", lessened, trees.real(1))

        terms = self._formulas.terms
        self._totals = sorted(set().union(*cells.related_totals))
        self._sums = [self._total(index) for index in self._totals]
        self._pairs: dict[tuple[int, int], int] = {}
        for totals in cells.related_totals:
            for i, j in combinations_with_replacement(sorted(totals), 2):
                first = ROWS if i == j and terms[i].is_indicator else i
                product: exp.Expr = exp.Sum(this=_times(_times(_SPREAD, first), j))
                if first not in (ROWS, j):
                    product = trees.call("coalesce", product, trees.real(0))
                if product not in self._sums:
                    self._sums.append(product)
                self._pairs[i, j] = self._sums.index(product)
        self._numbers = slice(len(columns) + 1, -len(tags) or None)
        may_be_whole = bool(layout.strata) or layout.bands[0][0] > 0
        self._texts = {whole: self._text(whole=whole) for whole in {False, may_be_whole}}

    def render(self, constants: Constants, level: int, weight: float, *, whole: bool) -> Rendered:
        """`whole` if every row of some group may be read, which must then be exact to the digit."""
        return self._texts[whole].render(constants, _slots(level, weight))

    def frame(self, rows: list[Row], excess_weights: Array, confidence: float) -> Frame:
        """The totals and their covariances in a result."""
        numbers = np.array([row[self._numbers] for row in rows], dtype=float).T
        covariances = {pair: numbers[position] for pair, position in self._pairs.items()}
        totals = dict(zip(self._totals, numbers, strict=False))
        noise = Noise(covariances, excess_weights, confidence)
        return Frame(totals, list(numbers[len(self._sums) :]), noise)

    def rows_seen(self, rows: list[Row]) -> list[int]:
        """The sampled rows behind each group."""
        return [row[len(self._columns)] for row in rows]

    def tags(self, rows: list[Row]) -> list[Row]:
        return [row[len(row) - len(self._tags) :] for row in rows]

    def _text(self, *, whole: bool) -> Text:
        block, source, warehouse = self._known.block, self._source, self._known.warehouse
        passed: dict[str, exp.Expr] = {}

        def outer(tree: exp.Expr, *, scaled: bool = True) -> exp.Expr:
            """An expression of the block as one over the sampled rows."""

            def substitute(node: exp.Expr) -> exp.Expr | None:
                if scaled and is_aggregate(node):
                    total, count = self._formulas.aggregate(node)
                    if count is None:
                        return self._total(total)
                    divisor = trees.call("nullif", self._total(count), trees.integer(0))
                    return self._total(total) / divisor
                if isinstance(node, exp.Column):
                    name = f"{node.table}_{node.name}"
                    passed[name] = source.rewrite(node)
                    return trees.column(name)
                return None

            return trees.rewritten(tree, substitute)

        def output(tree: exp.Expr, column: Column) -> exp.Expr:
            if not has_aggregate(tree):
                return outer(tree)
            if reads_bounds(tree):
                return exp.Null()
            kind = exp.DataType.build(column.type, dialect=warehouse.dialect)
            estimate = exp.Cast(this=outer(tree), to=kind)
            if not whole:
                return estimate
            is_sampled = exp.Max(this=_WEIGHT.copy()) > trees.real(1)
            return exp.case().when(is_sampled, estimate).else_(outer(tree, scaled=False))

        outputs = [*map(output, block.outputs, self._columns), trees.count(), *self._sums]
        outputs += [trees.double(outer(tree)) for tree in self._formulas.exact_values]
        outputs += map(outer, self._tags)
        order = [item.copy() for item in block.order]
        for item in order:
            shown = item.this in block.outputs
            position = block.outputs.index(item.this) + 1 if shown else 0
            item.set("this", trees.integer(position) if shown else outer(item.this))
        keys = [outer(key) for key in block.keys]

        inner = [trees.named(value, name) for name, value in passed.items()]
        for index, term in enumerate(self._formulas.terms[1:], 1):
            inner.append(trees.named(trees.double(source.rewrite(term.value)), _term(index).name))
        inner.append(trees.named(self._weight, _WEIGHT.name))
        inner.append(trees.named(self._weight * (self._weight - trees.real(1)), _SPREAD.name))
        in_level = trees.column(LEVEL, SAMPLE) >= slot("level")
        rows = trees.select(inner, *source.tables, where=[in_level, *source.conditions])
        query = trees.select(outputs, trees.source(rows, "sampled"), group_by=keys)
        if order:
            query.set("order", exp.Order(expressions=order))
        return Text(warehouse.sql(query))

    def _total(self, index: int) -> exp.Expr:
        return exp.Sum(this=_times(_WEIGHT, index))


@lru_cache(maxsize=1024)
def _slots(level: int, weight: float) -> dict[str, exp.Expr]:
    return {"level": trees.integer(level), "weight": trees.real(weight)}


def _times(factor: exp.Expr, index: int) -> exp.Expr:
    return factor.copy() if index == ROWS else factor * _term(index)


def _term(index: int) -> exp.Column:
    return trees.column(f"y{index}")
