"""Making a block's answer from an interval for each of its aggregates.

The outputs, windows and cut-offs are evaluated as for a sample. Nothing is known of how the
aggregates' errors are related, so they are taken to add up.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sqlglot import exp

from aqua.answer import Answer, Column, Row
from aqua.rewriter.aggregates import Aggregates, position
from aqua.rewriter.block import has_aggregate
from aqua.rewriter.cells import Cells
from aqua.rewriter.decline import Decline, spoken_error, unsupported
from aqua.rewriter.formulas import Formulas
from aqua.rewriter.frames import Evaluator, Frame, as_numbers
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.selection import Selector
from aqua.settings import Settings
from synopses.estimates import Bracket, Noise, multipliers
from synopses.intervals import Array, Interval


class TooWide(Decline):
    def __init__(self, names: Sequence[str], error: float, target: float) -> None:
        reach = spoken_error(error)
        super().__init__(f"{' with '.join(names)} would give {reach}, not {100 * target:g}%")
        self.error = error


class _Given(Aggregates):
    def __init__(self, known: Knowledge) -> None:
        super().__init__(known)
        self.nodes: list[exp.Expr] = []

    def compile(self, node: exp.Expr) -> Evaluator:
        return partial(_widened, position(self.nodes, node))


class Assembly:
    def __init__(self, known: Knowledge, columns: Sequence[Column]) -> None:
        self._block = known.block
        if self._block.per or self._block.branches:
            raise unsupported("such an aggregate of aggregates or of a UNION ALL")
        formulas = Formulas(given := _Given(known))
        self._cells = Cells(known, formulas, columns)
        self.selector = Selector(self._block, formulas, is_sorted=True)
        self.aggregates = given.nodes
        self.order = [] if self.selector.sorts else self._block.order  # for the groups to come in
        self.values = list(formulas.exact_values)  # functions of the keys
        self._numbers = len(self.values)
        self._outputs = [
            None if has_aggregate(tree) else position(self.values, tree)
            for tree in self._block.outputs
        ]

    def answer(
        self,
        rows: Sequence[Row],
        intervals: ArrayLike,
        settings: Settings,
        names: Sequence[str],
        unseen: ArrayLike | None = None,
    ) -> Answer:
        """Each group's row begins with its `values`.

        `intervals` has, by aggregate and group, the estimate and the two ends. `unseen` has them
        for any group that is not among the rows, if there may be one.
        """
        with np.errstate(all="ignore"):
            frame = self._frame(as_numbers(rows, self._numbers), intervals, settings)
            nothing = np.full((self._numbers, 1), np.nan)
            other = None if unseen is None else self._frame(nothing, unseen, settings)
            selection = self.selector.select(frame, other, settings.error)
            if selection is None:
                raise Decline(f"{' with '.join(names)} cannot settle which groups belong")
            measured = self._cells.measure(selection)
            shown = [tuple(None if at is None else row[at] for at in self._outputs) for row in rows]
            is_met = measured.error <= settings.error
            if is_met and (answer := self._cells.answer(shown, measured, names)):
                return answer
        raise TooWide(names, measured.error, settings.error)

    def _frame(self, numbers: Array, intervals: ArrayLike, settings: Settings) -> Frame:
        groups, errors = numbers.shape[1], multipliers(settings.confidence)[0]
        each = np.reshape(np.array(intervals, float), (len(self.aggregates), groups, 3))
        given = [
            Bracket(value, Interval((low - value) / errors, (high - value) / errors))
            for value, low, high in each.swapaxes(1, 2)
        ]
        noise = Noise({}, np.zeros((1, groups)), settings.confidence)
        return Frame({}, {}, [], list(numbers), noise, np.zeros(groups, bool), given=given)


def _widened(index: int, frame: Frame) -> Bracket:
    """For the caution or the confidence that the frame asks for."""
    given, noise = frame.given[index], frame.noise
    reach = given.ends.scaled(multipliers(noise.confidence)[0] * np.sqrt(noise.scale))
    return Bracket(given.value, Interval.point(given.value) + reach)
