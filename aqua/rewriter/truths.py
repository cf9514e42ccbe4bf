"""Conditions on estimates.

False is 0, NULL a half and true 1, so that AND is the least and OR the greatest. A condition has
the truth of its estimates, and an interval of the truths it could have.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.rewriter.frames import Evaluator, Frame, Mask, Value, bracket
from synopses.estimates import Bracket
from synopses.intervals import Interval

_ROUNDING = 1e-9  # doubles may differ by this where the warehouse's decimals are equal

COMPARISONS: dict[type[exp.Expr], Callable[[Any, Any], Any]] = {
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
}


def as_number(condition: exp.Expr) -> exp.Expr:
    whole = exp.cast(exp.cast(condition, "BOOLEAN"), "INT")
    return trees.call("coalesce", whole, trees.real(0.5))


def surely(truth: Bracket) -> Mask:
    return np.asarray(truth.ends.low == 1)


def possibly(truth: Bracket) -> Mask:
    return ~np.asarray(truth.ends.high < 1)


def compare(kind: type[exp.Expr], difference: Evaluator, frame: Frame) -> Bracket:
    found = bracket(difference(frame), frame)
    low, high = found.ends.low, found.ends.high
    outcomes = np.array(
        [COMPARISONS[kind](x, 0) for x in (low, high, np.clip(0, low, high))], np.float64
    )
    ends = Interval(outcomes.min(axis=0), outcomes.max(axis=0))
    is_near = (found.value != 0) & (np.abs(found.value) < _ROUNDING) & (low == high)
    value = np.asarray(COMPARISONS[kind](found.value, 0), np.float64)
    return Bracket(value, ends.replaced(np.isnan(low + high) | is_near, Interval(0.0, 1.0)))


def is_null(inner: Evaluator, frame: Frame) -> Bracket:
    """What is estimated as 0 may be a sum of nothing."""
    found = bracket(inner(frame), frame)
    return Bracket(0.0, Interval(0.0, np.where(found.ends.excludes(0.0), 0.0, 1.0)))


def connect(pick: np.ufunc, left: Evaluator, right: Evaluator, frame: Frame) -> Bracket:
    one, other = (bracket(side(frame), frame) for side in (left, right))
    unknown = Bracket(0.0, Interval(0.0, 1.0))
    return Bracket.picked(pick, *(x.replaced(np.isnan(x.value), unknown) for x in (one, other)))


def negate(inner: Evaluator, frame: Frame) -> Bracket:
    return Bracket.point(1.0) - bracket(inner(frame), frame)


def choose(test: Evaluator, then: Evaluator, otherwise: Evaluator, frame: Frame) -> Value:
    """CASE, which has an estimate only where it is sure which way it goes."""
    truth = bracket(test(frame), frame)
    taken, open_ = surely(truth), possibly(truth)
    if taken.all() or not open_.any():
        return then(frame) if taken.all() else otherwise(frame)
    either = bracket(otherwise(frame), frame).replaced(taken, bracket(then(frame), frame))
    return either.only_where(taken | ~open_)
