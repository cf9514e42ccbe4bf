"""Intervals for the cells of a result, in the columns' own types, held against the target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Bounds, Column, Row
from aqua.rewriter.block import BOUND_FUNCTIONS, function_name, has_aggregate
from aqua.rewriter.decline import unsupported
from aqua.rewriter.formulas import Formula, Formulas, Frame, reads_bounds, rounded
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import decimal_places, is_numeric
from synopses.estimates import Bracket, Noise
from synopses.intervals import Array

# Rounding can shrink an interval to a point, which would claim that the cell is known exactly.
# The claim stands only if it survives an interval three times as wide.
_CERTAIN = 3.0**2


@dataclass(frozen=True)
class _Cell:
    formula: Formula
    position: int | None = None  # in the result; None if only its bounds are shown
    typed: Callable[[float], Any] = float

    def shown(self, is_known: bool, exact: Any, *numbers: float) -> tuple[Any, Any]:
        """A value and its bounds, from an estimate and its two ends."""
        if is_known:
            return exact, None if exact is None else (exact, exact)
        value, low, high = map(self.typed, numbers)
        return value, (low, high)


class Finished(NamedTuple):
    rows: list[Row]
    bounds: list[Bounds]
    error: float  # the widest half-width, relative to its estimate


class Cells:
    """The estimated columns of a block."""

    def __init__(self, known: Knowledge, columns: Sequence[Column]) -> None:
        block = known.block
        self.formulas = Formulas(known)
        self._estimates: list[_Cell] = []
        self._from_bounds: list[_Cell] = []  # columns computed from lower_bound and upper_bound
        kinds: dict[exp.Expr, exp.DataType] = {}
        shown: dict[exp.Expr, int] = {}
        for position, (tree, column) in enumerate(zip(block.outputs, columns, strict=True)):
            if not has_aggregate(tree):
                continue
            tree = trees.bare(tree)
            kind = exp.DataType.build(column.type, dialect=known.warehouse.dialect, udt=True)
            cell = self._cell(tree, kind, position)
            if not cell.formula.reads_bounds:
                shown[tree] = len(self._estimates)
            elif function_name(tree) in BOUND_FUNCTIONS:
                kinds[trees.bare(tree.expressions[0])] = kind
            (self._from_bounds if cell.formula.reads_bounds else self._estimates).append(cell)

        for tree in self.formulas.bounded:
            if tree not in shown:
                shown[tree] = len(self._estimates)
                self._estimates.append(self._cell(tree, kinds.get(tree, _DOUBLE), None))
        self._bounded = [shown[tree] for tree in self.formulas.bounded]
        for item in block.order:
            if reads_bounds(item):
                raise unsupported("ORDER BY a bound")
            if has_aggregate(item):
                self.formulas.compile(item.this)
        # Only a total needs as many rows as a count does; an average may do with far fewer.
        self.has_total = any(len(cell.formula.totals) == 1 for cell in self._estimates)
        if not self._estimates:
            raise unsupported("a grouping that shows no aggregate")

    @property
    def related_totals(self) -> list[set[int]]:
        """The sets of totals whose covariances are needed."""
        return [cell.formula.totals for cell in (*self._estimates, *self._from_bounds)]

    def errors(self, frame: Frame, noises: Noise) -> Array:
        """The worst relative error under each of a stack of noises. NaN if unbounded."""
        foreseen = replace(frame, noise=noises)
        sampled = noises.excess_weights.max(axis=-2) > 0
        errors = [_bracket(cell.formula, foreseen).error for cell in self._estimates]
        return np.asarray(np.where(sampled, np.max(errors, axis=0), 0.0).max(axis=1))

    def finish(self, rows: list[Row], frame: Frame, target: float) -> Finished | None:
        """The rows as the user sees them, and their bounds. None if any misses the target.

        Given rows have a place for each output. Those of estimates are read only for a group of
        which every row was seen, where they hold the exact value.
        """
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        bounds: list[Sequence[Any]] = [[None] * len(rows)] * len(columns)
        whole = frame.noise.excess_weights.max(axis=0) == 0
        found = [_bracket(cell.formula, frame) for cell in self._estimates]
        worst = float(np.max([one.error for one in found], where=~whole, initial=0.0))
        if not worst <= target:
            return None
        known = whole.tolist()
        for cell, one in zip(self._estimates, found, strict=True):
            if cell.position is not None:
                numbers = np.array([one.value, one.ends.low, one.ends.high]).tolist()
                pairs = map(cell.shown, known, columns[cell.position], *numbers)
                columns[cell.position], bounds[cell.position] = zip(*pairs, strict=True)

        for cell in self._from_bounds:
            ends = [found[i].ends for i in self._bounded]
            values = np.asarray(cell.formula.bracket(replace(frame, bounds=ends)).value)
            if cell.position is None or not np.isfinite(values).all():
                return None
            columns[cell.position] = list(map(cell.typed, values.tolist()))
        return Finished(list(zip(*columns, strict=True)), list(zip(*bounds, strict=True)), worst)

    def _cell(self, tree: exp.Expr, kind: exp.DataType, position: int | None) -> _Cell:
        formula = self.formulas.compile(tree)
        if not is_numeric(kind):
            raise unsupported(f"an aggregate of type {kind.sql()}")
        places = decimal_places(kind)
        formula.evaluate = rounded(formula.evaluate, places)
        if places is None:
            return _Cell(formula, position)
        if kind.is_type(*exp.DataType.INTEGER_TYPES):
            return _Cell(formula, position, round)
        return _Cell(formula, position, lambda value: Decimal(f"{value:.{places}f}"))


_DOUBLE = exp.DataType.build("DOUBLE")


def _bracket(formula: Formula, frame: Frame) -> Bracket:
    found = formula.bracket(frame)
    collapsed = np.equal(found.ends.low, found.ends.high)
    if not collapsed.any():
        return found
    wide = formula.bracket(replace(frame, noise=frame.noise.times(_CERTAIN))).ends
    return Bracket(found.value, found.ends.replaced(collapsed, wide))
