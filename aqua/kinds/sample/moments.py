"""The one query that an attempt runs: each group's totals, and the sums for their variances.

    SELECT k, sum(x) FROM t GROUP BY k
    SELECT count(*), sum(w * y1), sum(w * (w - 1) * y1 * y1), k
    FROM (SELECT k, x AS y1, <weight> AS w FROM sample WHERE level >= <level>) GROUP BY k

The warehouse groups and sorts, so its rules hold. Planning costs it more than scanning a small
level does, so the query asks for nothing that can be worked out afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Row
from aqua.kinds.sample.drawing import doubled
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout
from aqua.kinds.sample.source import SAMPLE, Source
from aqua.rewriter.block import has_aggregate, is_aggregate
from aqua.rewriter.cells import Cells
from aqua.rewriter.formulas import ROWS, Frame, position, reads_bounds
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Rendered, Text, slot
from aqua.warehouse.base import Warehouse
from synopses.estimates import Noise
from synopses.intervals import Array

_WEIGHT, _SPREAD = trees.column("w"), trees.column("v")


class Reading(NamedTuple):
    """What a level holds for each group."""

    query: Rendered
    rows: list[Row]  # a place for each output; see Cells.finish
    tags: list[Row]
    seen: Array  # how many sampled rows
    numbers: Array  # a row for each sum, then for each exact value

    def cut(self, kept: slice) -> Reading:
        query, rows, tags, seen, numbers = self
        return Reading(query, rows[kept], tags[kept], seen[kept], numbers[:, kept])


class _Query(NamedTuple):
    text: Text
    outputs: list[int | None]  # positions in its result
    tags: list[int]


class Moments:
    def __init__(
        self,
        known: Knowledge,
        layout: Layout,
        source: Source,
        cells: Cells,
        tags: Sequence[exp.Expr],
    ) -> None:
        """`tags` are keys whose values are wanted, whether the result shows them or not."""
        self._known, self._source, self._formulas = known, source, cells.formulas
        self._weight = slot("weight")
        if layout.is_boosted:
            lessened = self._weight / doubled(trees.column(BOOST, SAMPLE))
            self._weight = trees.call("greatest", lessened, trees.real(1))

        self._totals = sorted(set().union(*cells.related_totals))
        self._sums = [_total(index) for index in self._totals]
        self._pairs: dict[tuple[int, int], int] = {}
        for totals in cells.related_totals:
            for i, j in combinations_with_replacement(sorted(totals), 2):
                first = ROWS if i == j and self._formulas.terms[i].is_indicator else i
                product: exp.Expr = exp.Sum(this=_times(_times(_SPREAD, first), j))
                if first not in (ROWS, j):
                    product = trees.call("coalesce", product, trees.real(0))
                self._pairs[i, j] = position(self._sums, product)
        self._width = 1 + len(self._sums) + len(self._formulas.exact_values)
        may_be_whole = bool(layout.strata) or layout.bands[0][0] > 0
        self._queries = {whole: self._query(tags, whole=whole) for whole in {False, may_be_whole}}

    def read(
        self, warehouse: Warehouse, constants: Constants, level: int, weight: float, *, whole: bool
    ) -> Reading:
        """`whole` if every row of some group may be read, which must then be exact to the digit."""
        text, outputs, tags = self._queries[whole]
        query = text.render(constants, _slots(level, weight))
        rows = warehouse.fetch(*query)
        numbers = np.array([row[: self._width] for row in rows], float).reshape(-1, self._width).T
        return Reading(
            query,
            [tuple(None if at is None else row[at] for at in outputs) for row in rows],
            [tuple(row[at] for at in tags) for row in rows],
            numbers[0],
            numbers[1:],
        )

    def frame(self, reading: Reading, excess_weights: Array, confidence: float) -> Frame:
        numbers = reading.numbers
        covariances = {pair: numbers[at] for pair, at in self._pairs.items()}
        totals = dict(zip(self._totals, numbers, strict=False))
        noise = Noise(covariances, excess_weights, confidence)
        return Frame(totals, list(numbers[len(self._sums) :]), noise)

    def _query(self, tags: Sequence[exp.Expr], *, whole: bool) -> _Query:
        block, source = self._known.block, self._source
        passed: dict[str, exp.Expr] = {}

        def outer(tree: exp.Expr, *, scaled: bool = False) -> exp.Expr:
            """An expression of the block as one over the sampled rows."""

            def substitute(node: exp.Expr) -> exp.Expr | None:
                if scaled and is_aggregate(node):
                    total, count = self._formulas.aggregate(node)
                    return _total(total) if count is None else _total(total) / _total(count)
                if isinstance(node, exp.Column):
                    name = f"{node.table}_{node.name}"
                    passed[name] = source.rewrite(node)
                    return trees.column(name)
                return None

            return trees.rewritten(tree, substitute)

        selected = [trees.count(), *self._sums]
        selected += [trees.double(outer(tree)) for tree in self._formulas.exact_values]
        outputs = [
            position(selected, outer(tree))
            if not has_aggregate(tree) or (whole and not reads_bounds(tree))
            else None
            for tree in block.outputs
        ]
        tagged = [position(selected, outer(tag)) for tag in tags]
        order = [item.copy() for item in block.order]
        for item in order:
            item.set("this", outer(item.this, scaled=True))
        keys = [outer(key) for key in block.keys]

        inner = [trees.named(value, name) for name, value in passed.items()]
        for index, term in enumerate(self._formulas.terms[1:], 1):
            inner.append(trees.named(trees.double(source.rewrite(term.value)), _term(index).name))
        inner.append(trees.named(self._weight, _WEIGHT.name))
        inner.append(trees.named(self._weight * (self._weight - trees.real(1)), _SPREAD.name))
        in_level = trees.column(LEVEL, SAMPLE) >= slot("level")
        rows = trees.select(inner, *source.tables, where=[in_level, *source.conditions])
        query = trees.select(selected, trees.source(rows, "sampled"), group_by=keys)
        if order:
            query.set("order", exp.Order(expressions=order))
        return _Query(Text(self._known.warehouse.sql(query)), outputs, tagged)


def _total(index: int) -> exp.Expr:
    return exp.Sum(this=_times(_WEIGHT, index))


@lru_cache(maxsize=1024)
def _slots(level: int, weight: float) -> dict[str, exp.Expr]:
    return {"level": trees.integer(level), "weight": trees.real(weight)}


def _times(factor: exp.Expr, index: int) -> exp.Expr:
    return factor.copy() if index == ROWS else factor * _term(index)


def _term(index: int) -> exp.Column:
    return trees.column(f"y{index}")
