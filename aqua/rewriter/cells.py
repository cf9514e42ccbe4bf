"""Intervals for the cells of a result, in the columns' own types, held against the target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Answer, Bounds, Column, Row
from aqua.rewriter.block import BOUND_FUNCTIONS, function_name, has_aggregate
from aqua.rewriter.decline import unsupported
from aqua.rewriter.formulas import Formula, Formulas, reads_bounds, rounded
from aqua.rewriter.frames import Frame, Positions
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import decimal_places, is_numeric
from aqua.rewriter.selection import Selection
from aqua.rewriter.types import exact_places
from synopses.estimates import Bracket
from synopses.intervals import Array

# Rounding can shrink an interval to a point, which would claim that the cell is known exactly.
# The claim stands only if it survives an interval three times as wide.
_CERTAIN = 3.0**2

_NONE = np.arange(0)
_DOUBLE = exp.DataType.build("DOUBLE")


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


class Measured(NamedTuple):
    selection: Selection
    brackets: list[Bracket]  # for every group of the selection's frame
    known: Array  # by cell and kept row: whether it is exact, or NULL
    errors: Array  # for each kept row, its widest half-width relative to the estimate
    omitted: Positions = _NONE  # small groups that were left out

    @property
    def error(self) -> float:
        """NaN, like infinity, meets no target."""
        return float(self.errors.max(initial=0.0))


class Cells:
    """The estimated columns of a block."""

    def __init__(self, known: Knowledge, formulas: Formulas, columns: Sequence[Column]) -> None:
        block, self._known, self._formulas, self._columns = known.block, known, formulas, columns
        self._estimates: list[_Cell] = []
        self._from_bounds: list[_Cell] = []  # columns computed from lower_bound and upper_bound
        kinds: dict[exp.Expr, exp.DataType] = {}
        shown: dict[exp.Expr, int] = {}
        for position, (tree, column) in enumerate(zip(block.outputs, columns, strict=True)):
            if not has_aggregate(tree):
                continue
            tree = trees.bare(tree)
            kind = known.warehouse.data_type(column.type)
            cell = self._cell(tree, kind, position)
            if not reads_bounds(tree):
                shown[tree] = len(self._estimates)
            elif function_name(tree) in BOUND_FUNCTIONS:
                kinds[trees.bare(tree.expressions[0])] = kind
            (self._from_bounds if reads_bounds(tree) else self._estimates).append(cell)

        for tree in formulas.bounded:
            if tree not in shown:
                shown[tree] = len(self._estimates)
                self._estimates.append(self._cell(tree, kinds.get(tree, _DOUBLE), None))
        self._bounded = [shown[tree] for tree in formulas.bounded]
        # Only a total needs as many rows as a count does; an average may do with far fewer.
        self.has_total = any(len(cell.formula.totals) == 1 for cell in self._estimates)

    def measure(self, selection: Selection) -> Measured:
        frame, kept = selection.frame, selection.kept
        if selection.contenders > len(kept) > 0:
            # Rows that were picked for their estimates err upwards more often than others. This
            # keeps the share that miss (Benjamini and Yekutieli 2005).
            doubt = (1 - frame.noise.confidence) * len(kept) / selection.contenders
            frame = replace(frame, noise=replace(frame.noise, confidence=1 - doubt))
        brackets = [_bracket(cell.formula, frame) for cell in self._estimates]
        shape = len(brackets), len(frame)
        known = np.array([_is_known(cell.formula, frame) for cell in self._estimates]).reshape(
            shape
        )
        errors = np.where(known, 0.0, np.array([one.error for one in brackets]).reshape(shape))
        return Measured(selection, brackets, known[:, kept], errors[:, kept].max(axis=0, initial=0))

    def answer(self, rows: list[Row], measured: Measured, names: Sequence[str]) -> Answer | None:
        """None if a column that is computed from bounds has no value.

        Given rows have a place for each output. Those of estimates are read only for a group of
        which every row was seen, where they hold the exact value.
        """
        if (finished := self._finish(rows, measured)) is None:
            return None
        return Answer(
            self._columns,
            iter(finished[0]),
            bounds=finished[1],
            exact=False,
            confidence=measured.selection.frame.noise.confidence,
            synopses=list(names),
            uncertain_rows=np.flatnonzero(measured.selection.uncertain).tolist(),
        )

    def _finish(self, rows: list[Row], measured: Measured) -> tuple[list[Row], list[Bounds]] | None:
        (frame, groups, kept, *_), brackets, known, *_ = measured
        if not len(kept):
            return [], []
        columns: list[Sequence[Any]] = list(zip(*(rows[at] for at in groups[kept]), strict=True))
        bounds: list[Sequence[Any]] = [[None] * len(kept)] * len(columns)
        for cell, one, is_known in zip(self._estimates, brackets, known.tolist(), strict=True):
            if cell.position is not None:
                numbers = np.array([one.value, one.ends.low, one.ends.high])[:, kept].tolist()
                pairs = map(cell.shown, is_known, columns[cell.position], *numbers)
                columns[cell.position], bounds[cell.position] = zip(*pairs, strict=True)

        for cell in self._from_bounds:
            ends = [brackets[i].ends for i in self._bounded]
            values = np.asarray(cell.formula.bracket(replace(frame, bounds=ends)).value)[kept]
            if cell.position is None or not np.isfinite(values).all():
                return None
            columns[cell.position] = list(map(cell.typed, values.tolist()))
        return list(zip(*columns, strict=True)), list(zip(*bounds, strict=True))

    def _cell(self, tree: exp.Expr, kind: exp.DataType, position: int | None) -> _Cell:
        formula = self._formulas.number(tree)
        if not is_numeric(kind):
            raise unsupported(f"an aggregate of type {kind.sql()}")
        is_open = kind.is_type(exp.DType.DECIMAL) and not kind.expressions
        places = exact_places(tree, self._known) if is_open else decimal_places(kind)
        formula.evaluate = rounded(formula.evaluate, places)
        if places is None:
            return _Cell(formula, position, _as_decimal if is_open else float)
        if kind.is_type(*exp.DataType.INTEGER_TYPES):
            return _Cell(formula, position, round)
        return _Cell(formula, position, lambda value: Decimal(f"{value:.{places}f}"))


def _as_decimal(value: float) -> Decimal:
    return Decimal(repr(value))


def _is_known(formula: Formula, frame: Frame) -> Any:
    if formula.windows:
        return formula.nulls(frame)
    return frame.whole if formula.whole_value is not None else np.zeros(len(frame), bool)


def _bracket(formula: Formula, frame: Frame) -> Bracket:
    found = formula.bracket(frame)
    low, high = frame.spread(found.ends.low), frame.spread(found.ends.high)
    ends = replace(found.ends, low=low, high=high)
    if (collapsed := (low == high) & ~frame.whole).any():
        ends = ends.replaced(collapsed, formula.bracket(frame.times(_CERTAIN)).ends)
    return Bracket(
        found.value, ends.only_where(~formula.may_be_null(frame)) if frame.blanks else ends
    )
