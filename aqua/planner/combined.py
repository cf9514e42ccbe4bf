"""Answering a block whose aggregates need different synopses.

    SELECT k, sum(x) / count(DISTINCT u) FROM t GROUP BY k
    SELECT k, sum(x) FROM t GROUP BY k ORDER BY k
    SELECT count(DISTINCT u) FROM t GROUP BY k ORDER BY k

Each part proves that it has every group, so their rows line up.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column
from aqua.kinds.base import Plan, Result
from aqua.planner.plans import together
from aqua.rewriter.assembly import Assembly, TooWide
from aqua.rewriter.block import Ref
from aqua.rewriter.costs import exact_seconds
from aqua.rewriter.decline import Decline, NotWorthwhile, unsupported
from aqua.rewriter.distinct import counted
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse

_MOST_EXACT = 1e12  # beyond this, a double may lack digits of a value that is known exactly
_ROOM = 0.9


class Combined(Plan):
    def __init__(
        self,
        known: Knowledge,
        columns: Sequence[Column],
        plan: Callable[[Knowledge, Sequence[Column]], Plan],
    ) -> None:
        block = known.block
        self._assembly = assembly = Assembly(known, columns)
        families: dict[Ref | None, list[exp.Expr]] = {}
        for node in assembly.aggregates:
            families.setdefault((found := counted(node)) and found.column, []).append(node)
        ties = [*block.keys, *([trees.call("grouping", *block.keys)] if block.sets else [])]
        order = [*assembly.order, *(exp.Ordered(this=key.copy()) for key in ties)]
        plain = replace(block, having=[], qualify=[], order=order, limit=None, offset=0)

        self._plans: list[Plan] = []
        self._places: dict[exp.Expr, tuple[int, int]] = {}
        seconds = []
        for number, nodes in enumerate(families.values()):
            values = [] if number else assembly.values
            self._places |= {node: (number, len(values) + at) for at, node in enumerate(nodes)}
            part = known.of(replace(plain, outputs=[*values, *nodes], must_be_sure=False))
            kinds = [Column("", "")] * len(values) + [Column("", "DOUBLE")] * len(nodes)
            try:
                self._plans.append(plan(part, kinds))
            except Decline as decline:
                if counted(nodes[0]):
                    raise
                raise Decline(f"for the aggregates beside the distinct count, {decline}") from None
            seconds.append(sum(exact_seconds(part)))
        # Each part may take an equal share of the time, however quick it would be by itself.
        self._shares = [len(seconds) * one / sum(exact_seconds(known)) for one in seconds]
        self.cost = (sum(one.cost[0] for one in self._plans),)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        try:
            return self._at(settings.error, warehouse, constants, settings)
        except _Short as short:
            with suppress(Decline, _Short):
                return self._at(short.target, warehouse, constants, settings)
            raise short.decline from None

    def _at(
        self, target: float, warehouse: Warehouse, constants: Constants, settings: Settings
    ) -> Result:
        try:
            parts = [
                plan.answer(
                    warehouse,
                    constants,
                    replace(settings, error=target, groups="all", min_gain=settings.min_gain * s),
                )
                for plan, s in zip(self._plans, self._shares, strict=True)
            ]
        except NotWorthwhile:
            raise NotWorthwhile(settings.min_gain) from None
        rows = [list(part.answer.rows) for part in parts]
        if len({*map(len, rows)}) > 1:
            raise unsupported("a query whose groups change while it runs")
        found = [
            [
                (row[at], *(ends[at] or (None, None)))
                for row, ends in zip(rows[part], parts[part].answer.bounds, strict=True)
            ]
            for part, at in map(self._places.__getitem__, self._assembly.aggregates)
        ]
        value, low, high = np.array(found, float).reshape(-1, 3).T
        if np.isnan(value).any() or (np.abs(value[low == high]) > _MOST_EXACT).any():
            raise unsupported("a NULL or very long number beside a distinct count")
        names = list(dict.fromkeys(name for part in parts for name in part.answer.synopses))
        try:
            return together(parts, self._assembly.answer(rows[0], found, settings, names))
        except TooWide as decline:
            if not decline.error < 1:
                raise
            worst = np.max((high - low)[value != 0] / 2 / np.abs(value[value != 0]), initial=0)
            raise _Short(decline, _ROOM * worst * settings.error / decline.error) from None


class _Short(Exception):  # noqa: N818 - an outcome, not an error
    """The parts' errors added up to too much. A tighter `target` for each should do."""

    def __init__(self, decline: TooWide, target: float) -> None:
        self.decline, self.target = decline, float(target)
