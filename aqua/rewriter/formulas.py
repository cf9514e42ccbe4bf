"""Reading each output of a block as a function of totals.

    100 * sum(a) / count(*)   is   100 * T1 / T0,   where T0 sums 1 and T1 sums a

Smooth steps are linearised, which keeps what the totals have in common. After a step that is not
smooth, such as ROUND, plain interval arithmetic takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import BOUND_FUNCTIONS, function_name, has_aggregate, is_aggregate, refs
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import (
    ARITHMETIC,
    MONOTONE,
    capacity,
    decimal_places,
    is_indicator,
    is_numeric,
    never_null,
    value_range,
)
from synopses.estimates import Bracket, Estimate, Noise
from synopses.intervals import Array, Interval, Values

ROWS = 0  # the total that counts rows


class Term(NamedTuple):
    """What a total adds up for each row. NULL adds nothing."""

    value: exp.Expr
    range: Interval
    is_indicator: bool = False  # 0 or 1, and so its own square


_ONE = Term(trees.integer(1), Interval.point(1.0), is_indicator=True)


@dataclass(frozen=True, slots=True)
class Frame:
    """The numbers that formulas are evaluated on, with one element for each group."""

    totals: Mapping[int, Array]
    exact_values: Sequence[Array]
    noise: Noise
    bounds: Sequence[Interval] = ()  # of the arguments of lower_bound and upper_bound


_Item = TypeVar("_Item")
Value = Estimate | Bracket
Evaluator = Callable[[Frame], Value]


@dataclass
class Formula:
    evaluate: Evaluator
    totals: set[int]
    reads_bounds: bool

    def bracket(self, frame: Frame) -> Bracket:
        return _bracket(self.evaluate, frame)


class Ratio(NamedTuple):
    """An aggregate: one total, perhaps over another."""

    total: int
    over: int | None = None


@dataclass
class Formulas:
    """Compiles expressions, and collects what they need from the warehouse."""

    known: Knowledge
    terms: list[Term] = field(default_factory=lambda: [_ONE])
    exact_values: list[exp.Expr] = field(default_factory=list)  # functions of the keys
    bounded: list[exp.Expr] = field(default_factory=list)  # arguments of the bound functions
    _totals: set[int] = field(default_factory=set)

    def compile(self, tree: exp.Expr) -> Formula:
        self._totals = set()
        return Formula(self._compile(tree), self._totals, reads_bounds(tree))

    def aggregate(self, node: exp.Expr) -> Ratio:
        condition = None
        if isinstance(node, exp.Filter):
            node, condition = node.this, node.expression.this
        name = function_name(node) or node.key
        arguments = list(node.iter_expressions())
        if name not in ("count", "count_star", "count_if", "sum", "avg", "mean") or arguments[1:]:
            raise unsupported(name.upper())
        value = arguments[0] if arguments and not arguments[0].is_star else trees.integer(1)
        if isinstance(value, exp.Distinct | exp.Order):
            raise unsupported(f"{name.upper()} with {value.key.upper()}")
        if name == "count_if":
            value = exp.cast(exp.cast(value, "BOOLEAN"), "INT")
        if condition:
            value = exp.case().when(condition, value)
        if name in ("count", "count_star"):
            return Ratio(self._count(value))
        total = self._sum(value)
        return Ratio(total, self._count(value) if name in ("avg", "mean") else None)

    def _sum(self, value: exp.Expr) -> int:
        ends = value_range(value, self.known)
        if not ends.bounded:
            raise Decline(
                f"an aggregate of {self.known.spoken(refs(value))} has no known bound on what one "
                "row can add, so a sample could miss a huge one"
            )
        return self._term(Term(trees.bare(value), ends, is_indicator(value)))

    def _count(self, value: exp.Expr) -> int:
        if never_null(value, self.known):
            return ROWS
        present = exp.case().when(trees.is_null(value), trees.integer(0)).else_(trees.integer(1))
        return self._term(Term(present, Interval(0.0, 1.0), is_indicator=True))

    def _term(self, term: Term) -> int:
        values = [other.value for other in self.terms]
        if term.value not in values:
            self.terms.append(term)
        return position(values, term.value)

    def _compile(self, node: exp.Expr) -> Evaluator:
        node = trees.bare(node)
        if not has_aggregate(node):
            return self._exact(node)
        if is_aggregate(node):
            return self._total(self.aggregate(node))
        if (name := function_name(node)) in BOUND_FUNCTIONS:
            return self._bound(node, is_lower=name == BOUND_FUNCTIONS[0])
        if type(node) in ARITHMETIC:
            left, right = self._compile(node.this), self._compile(node.expression)
            return partial(_arithmetic, type(node), left, right)
        return self._wrapper(node)

    def _wrapper(self, node: exp.Expr) -> Evaluator:
        match node:
            case exp.Neg():
                return self._compile(trees.integer(0) - node.this)
            case exp.Coalesce() if has_aggregate(node.this):
                return self._compile(node.this)  # an estimate is never NULL
            case exp.Nullif():
                return partial(_unless, self._compile(node.this), self._compile(node.expression))
            case exp.Abs():
                inner = self._compile(node.this)
                return lambda frame: abs(_bracket(inner, frame))
            case exp.Cast() if is_numeric(node.to):
                inner, places = self._compile(node.this), decimal_places(node.to)
                fitted = partial(_within, capacity(node.to), rounded(inner, places))
                return inner if places is None else fitted
            case exp.Round() if (places := node.args.get("decimals")) is None or places.is_int:
                return rounded(self._compile(node.this), int(places.to_py()) if places else 0)
        if type(node) not in MONOTONE:
            raise unsupported(f"{(function_name(node) or node.key).upper()} of an aggregate")
        return partial(_through, MONOTONE[type(node)], self._compile(node.this))

    def _exact(self, node: exp.Expr) -> Evaluator:
        if isinstance(node, exp.Literal) and node.is_number:
            constant = Estimate.known(float(node.name))
            return lambda frame: constant
        index = position(self.exact_values, node)
        return lambda frame: Estimate.known(frame.exact_values[index])

    def _total(self, ratio: Ratio) -> Evaluator:
        self._totals |= {index for index in ratio if index is not None}
        total, count = ratio
        ends = self.terms[total].range
        if count is None:
            return lambda frame: Estimate.total(total, frame.totals[total], ends)
        return lambda frame: Estimate.mean(total, count, frame.totals, ends)

    def _bound(self, node: exp.Expr, *, is_lower: bool) -> Evaluator:
        if len(node.expressions) != 1 or reads_bounds(node.expressions[0]):
            raise unsupported("a bound of a bound")
        argument = trees.bare(node.expressions[0])
        index = position(self.bounded, argument)
        if is_lower:
            return lambda frame: Estimate.known(frame.bounds[index].low)
        return lambda frame: Estimate.known(frame.bounds[index].high)


def reads_bounds(tree: exp.Expr) -> bool:
    calls = (node for node in tree.walk() if function_name(node) in BOUND_FUNCTIONS)
    return any(map(has_aggregate, calls))


def rounded(inner: Evaluator, places: int | None) -> Evaluator:
    if places is None:
        return inner
    scale = 10.0 ** max(min(places, 300), -300)
    return partial(_through, lambda value: np.rint(value * scale) / scale, inner)


def position(items: list[_Item], item: _Item) -> int:
    """Where an item is in a list, to which it is added if new."""
    if item not in items:
        items.append(item)
    return items.index(item)


def _bracket(evaluate: Evaluator, frame: Frame) -> Bracket:
    value = evaluate(frame)
    return value if isinstance(value, Bracket) else value.bracket(frame.noise)


def _arithmetic(kind: type[exp.Expr], left: Evaluator, right: Evaluator, frame: Frame) -> Value:
    a, b = left(frame), right(frame)
    # A product of two estimates is far from linear when either is near zero.
    if (
        isinstance(a, Bracket)
        or isinstance(b, Bracket)
        or (kind is exp.Mul and a.gradient and b.gradient)
    ):
        a, b = (one if isinstance(one, Bracket) else one.bracket(frame.noise) for one in (a, b))
    result: Value = ARITHMETIC[kind](a, b)
    return result


def _through(monotone: Callable[[Values], Values], inner: Evaluator, frame: Frame) -> Value:
    return _bracket(inner, frame).through(monotone)


def _within(limits: Interval, inner: Evaluator, frame: Frame) -> Value:
    """A cast, which has an estimate only where it surely does not overflow."""
    found = _bracket(inner, frame)
    return found.only_where((found.ends.low > limits.low) & (found.ends.high < limits.high))


def _unless(inner: Evaluator, excluded: Evaluator, frame: Frame) -> Value:
    """NULLIF, which has an estimate only where it is surely not NULL."""
    value, other = inner(frame), excluded(frame)
    if isinstance(value, Estimate) and isinstance(other, Estimate):
        return value.given_nonzero(value - other)
    found = _bracket(inner, frame)
    return found.only_where((found - _bracket(excluded, frame)).ends.excludes(0.0))
