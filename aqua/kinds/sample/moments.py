"""The one query that an attempt runs: each group's totals, and the sums for their variances.

    SELECT k, sum(x) FROM t GROUP BY k
    SELECT count(*), sum(w * y1), sum(w * (w - 1) * y1 * y1), k0
    FROM (SELECT k AS k0, x AS y1, <weight> AS w FROM sample WHERE level >= <level>) GROUP BY k0

The warehouse groups and compares keys, so its rules hold. Planning costs it more than scanning a
small level does, so the query asks for nothing that can be worked out afterwards.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Row
from aqua.kinds.sample.rows import WEIGHT, Rows, ordered
from aqua.rewriter.aggregates import position
from aqua.rewriter.block import has_aggregate
from aqua.rewriter.formulas import Formulas, reads_bounds
from aqua.rewriter.frames import Frame, as_numbers
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.sorting import PlainKey, sorted_rows
from aqua.rewriter.templates import Constants, Rendered, Text
from aqua.warehouse.base import Warehouse
from synopses.estimates import Noise
from synopses.intervals import Array
from synopses.quantiles import Distribution


class Reading(NamedTuple):
    """What a level holds for each group."""

    query: Rendered
    rows: list[Row]  # a place for each output; see Cells.answer
    tags: list[Row]
    seen: Array  # how many sampled units
    frame: Frame  # all but the weights of unseen rows


class _Query(NamedTuple):
    text: Text
    outputs: list[int | None]  # positions in its result
    tags: list[int]
    numbers: int  # how many columns come first that are read as numbers


class Moments:
    def __init__(
        self,
        known: Knowledge,
        rows: Rows,
        formulas: Formulas,
        tags: Sequence[exp.Expr],
        *,
        order: Sequence[exp.Expr],
        plain_order: Sequence[PlainKey],
        limit: int | None,
        may_be_whole: bool,
    ) -> None:
        """`tags` are expressions on the keys that are wanted, shown or not.

        With a `limit`, only so many of the largest groups are read.
        """
        self._known, self._rows, self._formulas = known, rows, formulas
        self._tags, self._order, self._limit = tags, order, limit
        self._plain_order = plain_order
        self._totals = sorted(set().union(*formulas.related))
        self._sums = [*map(rows.total, self._totals)]
        self._pairs = {
            pair: position(self._sums, rows.product(*pair))
            for totals in formulas.related
            for pair in combinations_with_replacement(sorted(totals), 2)
        }
        self._lists = [
            trees.listed(one, value)
            for value in map(ordered, range(len(formulas.aggregates.ordered)))
            for one in (value, WEIGHT)
        ]
        self._queries = {whole: self._query(whole=whole) for whole in {False, may_be_whole}}

    @property
    def text(self) -> Text:
        return self._queries[False].text

    @property
    def width(self) -> int:
        return len(self._sums) + len(self._lists)

    def read(
        self,
        warehouse: Warehouse,
        constants: Constants,
        slots: Mapping[str, str],
        *,
        whole: bool,
    ) -> Reading:
        """`whole` if every row of some group may be read, which must then be exact to the digit."""
        text, outputs, tags, width = self._queries[whole]
        query, lists = text.render(constants, slots), len(self._lists)
        rows = warehouse.fetch_arrays(*query, lists) if lists else warehouse.fetch(*query)
        rows = sorted_rows(rows, self._plain_order, outputs)
        numbers = as_numbers(rows, width)
        distributions = [
            [_distribution(row[at], row[at + 1]) for row in rows]
            for at in range(-len(self._lists), 0, 2)
        ]
        return Reading(
            query,
            [tuple(None if at is None else row[at] for at in outputs) for row in rows],
            [tuple(row[at] for at in tags) for row in rows],
            numbers[0],
            self._frame(numbers[1:], distributions),
        )

    def nothing_seen(self) -> Frame:
        """A group of which the sample has no row."""
        numbers = np.full((self._queries[False].numbers - 1, 1), np.nan)
        return self._frame(
            numbers, [[_distribution(None, None)] for _ in self._formulas.aggregates.ordered]
        )

    def _frame(self, numbers: Array, distributions: list[list[Distribution]]) -> Frame:
        count, exact = len(self._sums), len(self._formulas.exact_values)
        sums = numbers[:count]
        blanks = {}
        if (is_blank := np.isnan(sums)).any():
            blanks = dict(zip(self._totals, is_blank, strict=False))
            sums[is_blank] = 0.0
        noise = Noise({pair: sums[at] for pair, at in self._pairs.items()}, sums, confidence=0.0)
        return Frame(
            dict(zip(self._totals, sums, strict=False)),
            blanks,
            distributions,
            list(numbers[count : count + exact]),
            noise,
            np.zeros(numbers.shape[1], bool),
            list(numbers[count + exact :]),
            independent=not (self._rows.by_unit or self._known.block.sets),
        )

    def _query(self, *, whole: bool) -> _Query:
        block, formulas = self._known.block, self._formulas
        passed: dict[str, exp.Expr] = {}

        def outer(tree: exp.Expr) -> exp.Expr:
            return self._rows.over_groups(tree, passed)

        selected = [self._rows.units(), *self._sums, *map(outer, formulas.exact_values)]
        selected += map(outer, formulas.whole_values if whole else ())
        numbers = len(selected)
        outputs = [
            position(selected, outer(tree))
            if not has_aggregate(tree)
            or (whole and not (reads_bounds(tree) or tree.find(exp.Window)))
            else None
            for tree in block.outputs
        ]
        tags = [position(selected, outer(tag)) for tag in self._tags]

        if self._lists:
            selected = self._known.warehouse.with_arrays(selected, self._lists)
        query = self._rows.grouped(selected, passed)
        if self._order:
            query.set("order", exp.Order(expressions=[outer(item) for item in self._order]))
        if self._limit is not None:
            query = query.order_by(self._rows.units().desc()).limit(self._limit)
        return _Query(
            Text(self._known.warehouse.sql(self._rows.finished(query))), outputs, tags, numbers
        )


def _distribution(values: Array | None, weights: Array | None) -> Distribution:
    return (
        Distribution.of([], [])
        if values is None or weights is None
        else Distribution.of(values, weights)
    )
