"""Reading each aggregate as a function of totals, or of a distribution.

avg(a)       is  T1 / T0,               where T0 sums 1 and T1 sums a
var_pop(a)   is  T2 / T0 - (T1 / T0)^2,  where T2 sums a * a
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import function_name, refs
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.frames import Evaluator, Frame
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import is_indicator, never_null, value_range
from synopses.estimates import Bracket, Estimate
from synopses.intervals import Interval

ROWS = 0  # the total that counts rows

_Item = TypeVar("_Item")
_Smooth = Callable[[Frame], Estimate]

_COUNTS = {"count", "count_star"}
_SUMS = {"sum", "fsum", "sumkahan", "kahan_sum", "count_if", "countif"}
MEANS = {"avg", "mean", "favg"}
_SPREADS = {"variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop", "std"}
_RELATIONS = {"covar_samp", "covar_pop", "corr", "regr_slope"}
QUANTILES = {"median", "quantile", "quantile_cont", "quantile_disc"}
QUANTILES |= {"percentile", "percentile_cont", "percentile_disc"}
TOTALS = _COUNTS | _SUMS
ESTIMATED = TOTALS | MEANS | _SPREADS | _RELATIONS | QUANTILES


class Term(NamedTuple):
    """What a total adds up for each row. NULL adds nothing."""

    value: exp.Expr
    range: Interval
    is_indicator: bool = False  # 0 or 1, and so its own square


class Aggregates:
    """Compiles aggregates, and collects what they need from the warehouse."""

    def __init__(self, known: Knowledge) -> None:
        self.terms = [Term(trees.integer(1), Interval.point(1.0), is_indicator=True)]
        self.ordered: list[exp.Expr] = []  # the values whose distributions are needed
        self.used: set[int] = set()  # the totals read since the caller last replaced this
        self.known = known

    def compile(self, node: exp.Expr) -> Evaluator:
        name, arguments = name_and_arguments(node)
        match arguments:
            case [value] if name in _COUNTS:
                return self._total(self._count(value))
            case [value] if name in _SUMS:
                return self._total(self._sum(value))
            case [value] if name in MEANS:
                return self._mean(self._sum(value), self._count(value))
            case [value] if name in _SPREADS:
                variance = self._covariance(value, value, is_sample=not name.endswith("_pop"))
                return variance if name.startswith("var") else lambda frame: variance(frame).root()
            case [x, y] if name in _RELATIONS:
                return self._relation(name, x, y)
            case [value, exp.Literal(is_string=False) as share] if name in QUANTILES:
                return self._quantile(value, float(share.name))
        raise unsupported(name.upper())

    def _sum(self, value: exp.Expr, ends: Interval | None = None) -> int:
        ends = ends or value_range(value, self.known)
        if not ends.bounded:
            raise Decline(
                f"an aggregate of {self.known.spoken(refs(value))} has no known bound on what "
                "one row can add, so a sample could miss a huge one"
            )
        return self._term(Term(trees.bare(value), ends, is_indicator(value)))

    def _count(self, value: exp.Expr) -> int:
        if never_null(value, self.known):
            return self._term(self.terms[ROWS])
        present = exp.case().when(trees.is_null(value), trees.integer(0)).else_(trees.integer(1))
        return self._term(Term(present, Interval(0.0, 1.0), is_indicator=True))

    def _term(self, term: Term) -> int:
        index = position([other.value for other in self.terms], term.value)
        if index == len(self.terms):
            self.terms.append(term)
        self.used.add(index)
        return index

    def _total(self, index: int) -> _Smooth:
        ends = self.terms[index].range
        return lambda frame: Estimate.total(index, frame.totals, ends, frame.noise)

    def _mean(self, total: int, count: int) -> _Smooth:
        ends = self.terms[total].range
        return lambda frame: Estimate.mean(total, count, frame.totals, ends, frame.noise)

    def _relation(self, name: str, y: exp.Expr, x: exp.Expr) -> _Smooth:
        if not (never_null(x, self.known) and never_null(y, self.known)):
            x, y = (_only(trees.is_null(b).not_(), a) for a, b in ((x, y), (y, x)))
        both = self._covariance(x, y, is_sample=name == "covar_samp")
        if name.startswith("covar"):
            return both
        of_x = self._covariance(x, x)
        if name == "regr_slope":
            return lambda frame: both(frame) / of_x(frame)
        of_y = self._covariance(y, y)
        return lambda frame: both(frame) / of_x(frame).root() / of_y(frame).root()

    def _covariance(self, x: exp.Expr, y: exp.Expr, *, is_sample: bool = False) -> _Smooth:
        """The two are NULL on the same rows."""
        count = self._count(min(x, y, key=repr))
        (a, of_a), (b, of_b) = self._centred(x), self._centred(y)
        first, second = (self._mean(self._sum(*term), count) for term in ((a, of_a), (b, of_b)))
        product = self._mean(self._sum(a * b, of_a * of_b), count)

        def evaluate(frame: Frame) -> Estimate:
            mean_a, mean_b, rows = first(frame), second(frame), frame.totals[count]
            found = product(frame) - mean_a * mean_b
            off_a, off_b = of_a - Interval.point(mean_a.value), of_b - Interval.point(mean_b.value)
            added = abs(off_a) * abs(off_b) if x == y else off_a * off_b
            effect = (added - Interval.point(found.value)).scaled(1 / rows)
            found = replace(found, reach=frame.noise.unseen(effect))
            return found * Estimate.known(rows / (rows - 1)) if is_sample else found

        return evaluate

    def _centred(self, value: exp.Expr) -> tuple[exp.Expr, Interval]:
        """Moved near zero, so that squares keep the digits in which values differ."""
        ends = value_range(value, self.known)
        shift = float(np.nan_to_num(np.clip(0, np.min(ends.low), np.max(ends.high))))
        moved = (
            trees.double(value) - trees.enclosed(trees.real(shift))
            if shift
            else trees.double(value)
        )
        return moved, ends - Interval.point(shift)

    def _quantile(self, value: exp.Expr, share: float) -> Evaluator:
        if not 0 < share < 1:
            raise unsupported("a least or greatest value")
        return partial(_quantile, position(self.ordered, value), share)


def position(items: list[_Item], item: _Item) -> int:
    """Where an item is in a list, to which it is added if new."""
    if item not in items:
        items.append(item)
    return items.index(item)


def name_and_arguments(node: exp.Expr) -> tuple[str, list[exp.Expr]]:
    """The first argument is NULL where a FILTER rejects a row."""
    if isinstance(node, exp.Filter):
        name, (first, *rest) = name_and_arguments(node.this)
        return name, [_only(node.expression.this, first), *rest]
    if isinstance(node, exp.WithinGroup):
        (name, shares), [item, *more] = name_and_arguments(node.this), node.expression.expressions
        if more or item.args.get("desc") or name not in QUANTILES:
            raise unsupported(f"{name.upper()} WITHIN GROUP")
        return name, [item.this, *shares]
    name = function_name(node) or node.key
    arguments = [one for one in node.iter_expressions() if not one.is_star] or [trees.integer(1)]
    if modifier := next((a for a in arguments if isinstance(a, exp.Distinct | exp.Order)), None):
        raise unsupported(f"{name.upper()} with {modifier.key.upper()}")
    if name in ("count_if", "countif"):
        return name, [exp.cast(exp.cast(arguments[0], "BOOLEAN"), "INT")]
    return name, [*arguments, exp.Literal.number(0.5)] if name == "median" else arguments


def _only(condition: exp.Expr, value: exp.Expr) -> exp.Expr:
    return exp.case().when(condition, value)


def _quantile(index: int, share: float, frame: Frame) -> Bracket:
    noise = frame.noise
    groups = zip(
        frame.distributions[index], noise.excess_weights[0], frame.spread(noise.scale), strict=True
    )
    found = [one.quantile(share, excess, scale, noise.confidence) for one, excess, scale in groups]
    value, low, high = np.array(found).T
    return Bracket(value, Interval(low, high))
