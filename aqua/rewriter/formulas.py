"""Compiling what a block computes for each group into functions that give it with an interval.

Smooth steps are linearised, which keeps what their totals have in common. After a step that is not
smooth, such as ROUND, plain interval arithmetic takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.reading import TRUNCATES
from aqua.rewriter import truths
from aqua.rewriter.aggregates import Aggregates, position
from aqua.rewriter.block import BOUND_FUNCTIONS, RANK, function_name, has_aggregate, is_aggregate
from aqua.rewriter.decline import unsupported
from aqua.rewriter.frames import Evaluator, Frame, Mask, Value, bracket
from aqua.rewriter.ranges import (
    ARITHMETIC,
    MONOTONE,
    capacity,
    decimal_places,
    is_numeric,
    never_null,
)
from aqua.rewriter.types import is_whole_division
from aqua.rewriter.windows import SortKey, Window
from synopses.estimates import Bracket, Estimate
from synopses.intervals import Interval, Values

_DOUBT = 1e-15
_LOGARITHMS = {"log": np.log10, "log10": np.log10, "log2": np.log2, "cbrt": np.cbrt}


@dataclass
class Formula:
    evaluate: Evaluator
    totals: set[int]
    windows: list[Window]  # it is NULL where one of these is
    whole_value: int | None  # where the warehouse gives it for groups that are whole
    is_strict: bool = True  # a NULL aggregate can only make it NULL

    def bracket(self, frame: Frame) -> Bracket:
        found = bracket(self.evaluate(frame), frame)
        found = Bracket(frame.spread(found.value), found.ends)
        if self.whole_value is None or not frame.whole_values:
            return found
        return found.replaced(frame.whole, Bracket.point(frame.whole_values[self.whole_value]))

    def may_be_null(self, frame: Frame) -> Mask:
        """Where the sample has no value for one of its totals."""
        blank = np.zeros(len(frame), bool)
        for index in self.totals & frame.blanks.keys():
            blank |= frame.blanks[index]
        return blank & ~frame.whole if self.whole_value is not None else blank | blank.any()

    def nulls(self, frame: Frame) -> Mask:
        return reduce(np.logical_or, (window.nulls(frame) for window in self.windows))


class Formulas:
    """Compiles expressions, and collects what they need from the warehouse."""

    def __init__(self, aggregates: Aggregates) -> None:
        self.aggregates = aggregates
        self.exact_values: list[exp.Expr] = []  # functions of the keys
        self.whole_values: list[exp.Expr] = []
        self.bounded: list[exp.Expr] = []  # arguments of the bound functions
        self.related: list[set[int]] = []  # the sets of totals whose covariances are needed
        self._windows: list[Window] = []

    def number(self, tree: exp.Expr) -> Formula:
        return self._formula(tree, self._compile)

    def condition(self, tree: exp.Expr) -> Formula:
        """Its value is one of `truths`."""
        return self._formula(tree, self._truth, truths.as_number)

    def sort_key(self, item: exp.Ordered) -> SortKey:
        if not has_aggregate(item):
            rank = Formula(self._rank([item]), set(), [], None)
            return SortKey(rank.bracket, rank.may_be_null, is_exact=True)
        is_descending, nulls_first = (bool(item.args.get(a)) for a in ("desc", "nulls_first"))
        nulls_first &= not (self.aggregates.known.block.keys and self._is_filled(item.this))
        key = self.number(item.this)
        return SortKey(
            key.bracket, key.may_be_null, False, is_descending, nulls_first, key.is_strict
        )

    def _is_filled(self, tree: exp.Expr) -> bool:
        """Whether it has a value for any group that has a row."""
        tree = trees.bare(tree)
        if isinstance(tree, exp.Sum | exp.Avg):
            return never_null(tree.this, self.aggregates.known)
        if (
            isinstance(tree, exp.Add | exp.Sub | exp.Mul | exp.Neg | exp.Round)
            or type(tree) is exp.Cast
        ):
            parts = (one for one in tree.iter_expressions() if not isinstance(one, exp.DataType))
            return all(map(self._is_filled, parts))
        call = tree.this if isinstance(tree, exp.Filter) else tree
        return isinstance(call, exp.Count | exp.Literal)

    def _formula(
        self,
        tree: exp.Expr,
        compile_: Callable[[exp.Expr], Evaluator],
        as_number: Callable[[exp.Expr], exp.Expr] = trees.bare,
    ) -> Formula:
        outer = self.aggregates.used, self._windows
        self.aggregates.used, self._windows = totals, windows = set[int](), list[Window]()
        evaluate = compile_(tree)
        self.aggregates.used, self._windows = outer
        self.related.append(totals)
        is_plain = not (tree.find(exp.Window) or reads_bounds(tree))
        whole = position(self.whole_values, as_number(tree)) if is_plain else None
        return Formula(evaluate, totals, windows, whole, not any(map(_sees_nulls, tree.walk())))

    def _compile(self, node: exp.Expr) -> Evaluator:
        node = trees.bare(node)
        if not has_aggregate(node):
            return self._exact(node)
        if is_aggregate(node):
            return self.aggregates.compile(node)
        if isinstance(node, exp.Window):
            return self._window(node)
        if (name := function_name(node)) in BOUND_FUNCTIONS:
            return self._bound(node, is_lower=name == BOUND_FUNCTIONS[0])
        if type(node) in ARITHMETIC:
            left, right = self._compile(node.this), self._compile(node.expression)
            result = partial(_arithmetic, type(node), left, right)
            is_whole = is_whole_division(node, self.aggregates.known)
            return partial(_through, np.trunc, result) if is_whole else result
        if isinstance(node, exp.Coalesce | exp.Case | exp.If | exp.Greatest | exp.Least):
            return self._shielded(self._choice, node)
        return self._wrapper(node)

    def _shielded(self, compile_: Callable[[exp.Expr], Evaluator], node: exp.Expr) -> Evaluator:
        """For a part in which a NULL window need not make the whole NULL."""
        windows = list(self._windows)
        evaluate, self._windows[:] = compile_(node), windows
        return evaluate

    def _wrapper(self, node: exp.Expr) -> Evaluator:
        match node:
            case exp.Neg():
                return self._compile(trees.integer(0) - node.this)
            case exp.Nullif():
                return partial(
                    _unless,
                    self._compile(node.this),
                    self._shielded(self._compile, node.expression),
                )
            case exp.Abs():
                inner = self._compile(node.this)
                return lambda frame: abs(bracket(inner(frame), frame))
            case exp.Cast() if is_numeric(node.to):
                inner, places = self._compile(node.this), decimal_places(node.to)
                cut = partial(_through, np.trunc, inner) if node.meta.get(TRUNCATES) else inner
                fitted = partial(_within, capacity(node.to), rounded(cut, places))
                return inner if places is None else fitted
            case exp.Round() if (places := node.args.get("decimals")) is None or places.is_int:
                return rounded(self._compile(node.this), int(places.to_py()) if places else 0)
            case exp.Pow() if node.expression.is_number:
                return partial(_power, float(node.expression.to_py()), self._compile(node.this))
            case exp.Anonymous(expressions=[argument]) if function_name(node) in _LOGARITHMS:
                return partial(_through, _LOGARITHMS[node.name.lower()], self._compile(argument))
        if type(node) not in MONOTONE:
            raise unsupported(f"{(function_name(node) or node.key).upper()} of an aggregate")
        return partial(_through, MONOTONE[type(node)], self._compile(node.this))

    def _choice(self, node: exp.Expr) -> Evaluator:
        if isinstance(node, exp.Greatest | exp.Least):
            pick = np.maximum if isinstance(node, exp.Greatest) else np.minimum
            return partial(_extreme, pick, [*map(self._compile, node.iter_expressions())])
        if isinstance(node, exp.Coalesce):
            first = self._compile(node.this)
            if has_aggregate(node.this) and node.expressions == [trees.integer(0)]:
                return first  # a sum of nothing is estimated as 0 in any case
            return partial(_unless, first, self._exact(trees.integer(0)))
        arms = node.args["ifs"] if isinstance(node, exp.Case) else [node]
        subject = node.this if isinstance(node, exp.Case) else None
        otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
        evaluate = self._compile(otherwise)
        for arm in reversed(arms):
            test = self._truth(trees.enclosed(subject.copy()).eq(arm.this) if subject else arm.this)
            evaluate = partial(truths.choose, test, self._compile(arm.args["true"]), evaluate)
        return evaluate

    def _truth(self, node: exp.Expr) -> Evaluator:
        node = trees.bare(node)
        if not has_aggregate(node):
            return self._exact(truths.as_number(node))
        match node:
            case exp.And() | exp.Or():
                pick = np.minimum if isinstance(node, exp.And) else np.maximum
                return partial(
                    truths.connect, pick, self._truth(node.left), self._truth(node.right)
                )
            case exp.Not():
                return partial(truths.negate, self._truth(node.this))
            case exp.Between() if not node.args.get("symmetric"):
                return self._truth(
                    (node.this >= node.args["low"]) & (node.this <= node.args["high"])
                )
            case exp.Is(expression=exp.Null()) if not node.args.get("negate"):
                return partial(truths.is_null, self._compile(node.this))
        if type(node) not in truths.COMPARISONS:
            raise unsupported(f"a test of an aggregate with {node.key.upper()}")
        return partial(truths.compare, type(node), self._compile(node.this - node.expression))

    def _exact(self, node: exp.Expr) -> Evaluator:
        if isinstance(node, exp.Null) or (isinstance(node, exp.Literal) and node.is_number):
            constant = Estimate.known(np.nan if isinstance(node, exp.Null) else float(node.name))
            return lambda frame: constant
        index = position(self.exact_values, node)
        return lambda frame: Estimate.known(frame.exact_values[index])

    def _rank(self, items: Sequence[exp.Expr]) -> Evaluator:
        """Numbers that sort as some expressions on the keys do, by the warehouse's rules."""
        return self._exact(trees.call(RANK, *items))

    def _window(self, node: exp.Window) -> Evaluator:
        if not isinstance(node.this, exp.Anonymous) or node.args.get("alias"):
            raise unsupported("a window with FILTER or IGNORE NULLS")
        parts, order = node.args.get("partition_by") or [], node.args.get("order")
        if any(map(has_aggregate, parts)):
            raise unsupported("a window that is partitioned by an aggregate")
        partition = self._rank(parts) if parts else self._exact(trees.integer(0))
        keys = [self.sort_key(item) for item in (order.expressions if order else ())]
        window = Window(node, partition, keys, partial(self._shielded, self._compile))
        self._windows.append(window)
        return window

    def _bound(self, node: exp.Expr, *, is_lower: bool) -> Evaluator:
        if len(node.expressions) != 1 or reads_bounds(node.expressions[0]):
            raise unsupported("a bound of a bound")
        index = position(self.bounded, trees.bare(node.expressions[0]))
        if is_lower:
            return lambda frame: Estimate.known(frame.bounds[index].low)
        return lambda frame: Estimate.known(frame.bounds[index].high)


def reads_bounds(tree: exp.Expr) -> bool:
    calls = (node for node in tree.walk() if function_name(node) in BOUND_FUNCTIONS)
    return any(map(has_aggregate, calls))


def _sees_nulls(node: exp.Expr) -> bool:
    if isinstance(node, exp.Coalesce) and node.expressions == [trees.integer(0)]:
        return has_aggregate(node) and not is_aggregate(trees.bare(node.this))
    kinds = exp.Is | exp.Coalesce | exp.Case | exp.If | exp.Greatest | exp.Least | exp.Window
    return isinstance(node, kinds | exp.Nullif) and has_aggregate(node)


def rounded(inner: Evaluator, places: int | None) -> Evaluator:
    if places is None:
        return inner
    scale = 10.0 ** max(min(places, 300), -300)
    return partial(_through, lambda value: np.rint(value * scale) / scale, inner)


def _arithmetic(kind: type[exp.Expr], left: Evaluator, right: Evaluator, frame: Frame) -> Value:
    a, b = left(frame), right(frame)
    is_linear = isinstance(a, Estimate) and isinstance(b, Estimate)
    # A product of two estimates is far from linear when either is near zero.
    if not is_linear or (kind is exp.Mul and _is_uncertain(a) and _is_uncertain(b)):
        a, b = bracket(a, frame), bracket(b, frame)
    result: Value = ARITHMETIC[kind](a, b)
    return result


def _is_uncertain(value: Value) -> bool:
    return isinstance(value, Bracket) or bool(value.gradient)


def _through(monotone: Callable[[Values], Values], inner: Evaluator, frame: Frame) -> Value:
    found = bracket(inner(frame), frame)
    # The warehouse's decimals may fall on the other side of a step than these doubles do.
    slack = _DOUBT * np.abs(found.value)
    return Bracket(found.value, Interval(found.ends.low - slack, found.ends.high + slack)).through(
        monotone
    )


def _power(exponent: float, inner: Evaluator, frame: Frame) -> Value:
    found = bracket(inner(frame), frame)
    return found.through(lambda x: np.power(x, exponent)).only_where(found.ends.excludes(0.0))


def _extreme(pick: np.ufunc, arguments: list[Evaluator], frame: Frame) -> Value:
    return reduce(partial(Bracket.picked, pick), (bracket(one(frame), frame) for one in arguments))


def _within(limits: Interval, inner: Evaluator, frame: Frame) -> Value:
    """A cast, which has an estimate only where it surely does not overflow."""
    found = bracket(inner(frame), frame)
    return found.only_where((found.ends.low > limits.low) & (found.ends.high < limits.high))


def _unless(inner: Evaluator, excluded: Evaluator, frame: Frame) -> Value:
    """NULLIF, which has an estimate only where it is surely not NULL."""
    value, other = inner(frame), excluded(frame)
    if isinstance(value, Estimate) and isinstance(other, Estimate) and _is_uncertain(value - other):
        return value.given_nonzero(value - other)
    found = bracket(value, frame)
    return found.only_where((found - bracket(other, frame)).ends.excludes(0.0))
