"""The values that an expression can take on any row, from the ranges of its columns."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import reduce
from operator import add, mul, sub, truediv
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import EITHER, as_ref, function_name
from aqua.rewriter.knowledge import Knowledge
from aqua.warehouse.model import Family
from synopses.intervals import UNBOUNDED, ZERO, Interval, Values

ARITHMETIC: dict[type[exp.Expr], Callable[[Any, Any], Any]] = {
    exp.Add: add,
    exp.Sub: sub,
    exp.Mul: mul,
    exp.Div: truediv,
}
MONOTONE: dict[type[exp.Expr], Callable[[Values], Values]] = {
    exp.Sqrt: np.sqrt,
    exp.Ln: np.log,
    exp.Exp: np.exp,
    exp.Floor: np.floor,
    exp.Ceil: np.ceil,
    exp.Sign: np.sign,
}

_TRUTH = Interval(0.0, 1.0)
_PARTS = {"second": 60, "minute": 59, "hour": 24, "day": 31, "week": 53, "month": 12, "quarter": 4}
_PARTS |= {"dow": 6, "dayofweek": 7, "isodow": 7, "doy": 366, "dayofyear": 366}
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}


def decimal_places(kind: exp.DataType) -> int | None:
    """The places that a cast to a numeric type rounds to; None if it has no fixed scale."""
    if kind.is_type(*exp.DataType.INTEGER_TYPES):
        return 0
    if kind.is_type(*exp.DataType.FLOAT_TYPES) or not kind.expressions:
        return None
    return int(kind.expressions[1].name) if kind.expressions[1:] else 0


def capacity(kind: exp.DataType) -> Interval:
    """The values that a numeric type can hold."""
    if (places := decimal_places(kind)) is None:
        return UNBOUNDED
    if not kind.is_type(*exp.DataType.INTEGER_TYPES):
        most = 10.0 ** (int(kind.expressions[0].name) - places)
        return Interval(-most, most)
    name = kind.this.name
    most = 2.0 ** _BITS.get(name.removeprefix("U"), 128)
    return Interval(-1, most) if name.startswith("U") else Interval(-most / 2, most / 2)


def is_numeric(kind: exp.DataType) -> bool:
    return kind.is_type(*exp.DataType.NUMERIC_TYPES) and not kind.is_type(
        exp.DType.BIT, exp.DType.MONEY
    )


def value_range(node: exp.Expr, known: Knowledge) -> Interval:
    """Holds every value but NULL. Unbounded for whatever is not understood, or not a number."""
    with np.errstate(all="ignore"):
        return _range(node, known)


def never_null(node: exp.Expr, known: Knowledge) -> bool:
    if isinstance(node, exp.Column):
        return known.never_null((node.table, node.name))
    if isinstance(node, exp.Coalesce):
        return any(never_null(part, known) for part in node.iter_expressions())
    if isinstance(node, exp.Case | exp.If):
        return all(never_null(branch, known) for branch in outcomes(node))
    if type(node) is exp.Cast:
        return never_null(node.this, known)
    is_strict = isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Neg | exp.Paren | exp.Abs)
    if is_strict or function_name(node) == EITHER:
        return all(never_null(part, known) for part in node.iter_expressions())
    return isinstance(node, exp.Literal | exp.Boolean)


def is_indicator(node: exp.Expr) -> bool:
    """Whether it can only be 0, 1 or NULL."""
    node = trees.bare(node)
    if isinstance(node, exp.Case | exp.If):
        return all(map(is_indicator, outcomes(node)))
    if isinstance(node, exp.Cast):
        return node.to.is_type(exp.DType.BOOLEAN) or is_indicator(node.this)
    is_bit = isinstance(node, exp.Literal) and node.name in ("0", "1")
    return is_bit or isinstance(node, exp.Null | exp.Predicate)


def _range(node: exp.Expr, known: Knowledge) -> Interval:
    def of(part: exp.Expr) -> Interval:
        return _range(part, known)

    def any_of(parts: list[exp.Expr]) -> Interval:
        ranges = [of(part) for part in parts if not isinstance(part, exp.Null)]
        return reduce(Interval.hull, ranges) if ranges else ZERO

    if (days := _time_difference(node, known)) is not None:
        return days
    if type(node) in ARITHMETIC:
        result: Interval = ARITHMETIC[type(node)](of(node.this), of(node.expression))
        # The engine may divide whole numbers without a remainder.
        return result.hull(result.through(np.trunc)) if node.args.get("typed") else result
    if type(node) in MONOTONE:
        return of(node.this).through(MONOTONE[type(node)])
    match node:
        case exp.Anonymous() if value := known.block.per_value(node):
            return of(value)
        case exp.Anonymous() if node.name == EITHER:
            return any_of([one for i, one in enumerate(node.expressions) if i not in known.whole])
        case exp.Count() | exp.CountIf():
            return Interval(0.0, float(known.unit_rows))
        case exp.Sum():
            return of(node.this).hull(ZERO).scaled(known.unit_rows)
        case exp.Avg() | exp.Min() | exp.Max() | exp.Filter() if not node.expressions:
            return of(node.this)
        case exp.Column():
            return _column(node, known)
        case exp.Literal(is_string=False):
            return Interval.point(float(node.name))
        case exp.Paren() | exp.Nullif():
            return of(node.this)
        case exp.Neg():
            return -of(node.this)
        case exp.Abs():
            return abs(of(node.this))
        case exp.Case() | exp.If():
            return any_of(outcomes(node))
        case exp.Coalesce() | exp.Greatest() | exp.Least():
            return _choice(node, [of(part) for part in node.iter_expressions()], known)
        case exp.Exists() | exp.Predicate() | exp.Connector() | exp.Not() | exp.Boolean():
            return _TRUTH
        case exp.Cast() if node.to.is_type(exp.DType.BOOLEAN):
            return _TRUTH
        case exp.Cast() if is_numeric(node.to):
            return _rounded(of(node.this), decimal_places(node.to))
        case exp.Round() if (places := node.args.get("decimals")) is None or places.is_int:
            return _rounded(of(node.this), int(places.to_py()) if places else 0)
        case exp.IntDiv():
            return _rounded(of(node.this) / of(node.expression), 0)
        case exp.Mod():
            dividend, most = of(node.this), of(node.expression).magnitude
            return Interval(np.where(dividend.low >= 0, 0.0, -most), most)
        case exp.Pow() if node.expression.is_int and 0 < node.expression.to_py() < 10:
            return reduce(mul, [of(node.this)] * int(node.expression.to_py()))
    return _date_part(node, known)


def _column(node: exp.Column, known: Knowledge) -> Interval:
    ref = (node.table, node.name)
    field = known.field(ref)
    if field.type == "BOOLEAN":
        return _TRUTH
    return (known.range(ref) if field.family.numeric else None) or UNBOUNDED


def outcomes(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.If):
        return [node.args["true"], node.args.get("false") or exp.Null()]
    return [*(arm.args["true"] for arm in node.args["ifs"]), node.args.get("default") or exp.Null()]


def _choice(node: exp.Expr, ranges: list[Interval], known: Knowledge) -> Interval:
    """One of the arguments. LEAST and GREATEST skip NULLs, so only others can cap the result."""
    whole = reduce(Interval.hull, ranges)
    pairs = zip(node.iter_expressions(), ranges, strict=True)
    caps = [ends for part, ends in pairs if ends.bounded and never_null(part, known)]
    if caps and isinstance(node, exp.Least):
        return Interval(whole.low, reduce(np.minimum, (ends.high for ends in caps)))
    if caps and isinstance(node, exp.Greatest):
        return Interval(reduce(np.maximum, (ends.low for ends in caps)), whole.high)
    return whole


def _rounded(ends: Interval, places: int | None) -> Interval:
    if places is None:
        return ends
    step = np.power(10.0, -places)
    return Interval(np.floor(ends.low / step) * step, np.ceil(ends.high / step) * step)


def _instants(node: exp.Expr, known: Knowledge, *families: Family) -> Interval | None:
    if isinstance(node, exp.Cast) and node.to.is_type(exp.DType.DATE) and node.this.is_string:
        with suppress(ValueError):
            days = date.fromisoformat(node.name) - date(1970, 1, 1)
            return Interval.point(days.total_seconds())
    ref = as_ref(node)
    return known.range(ref) if ref and known.field(ref).family in families else None


def _time_difference(node: exp.Expr, known: Knowledge) -> Interval | None:
    if isinstance(node, exp.Sub):
        unit, families = _SECONDS["day"], [Family.DATE]
    elif isinstance(node, exp.DateDiff) and node.text("unit").lower() in _SECONDS:
        unit, families = _SECONDS[node.text("unit").lower()], [Family.DATE, Family.TIMESTAMP]
    else:
        return None
    end, start = (_instants(part, known, *families) for part in (node.this, node.expression))
    if end is None or start is None:
        return None
    slack = 1.0 if Family.TIMESTAMP in families else 0.0  # boundaries crossed, in any time zone
    return (end - start).scaled(1 / unit) + Interval(-slack, slack)


def _date_part(node: exp.Expr, known: Knowledge) -> Interval:
    extracted = isinstance(node, exp.Extract)
    most = _PARTS.get(node.name.lower() if extracted else function_name(node) or "")
    moment = node.expression if extracted else next(node.iter_expressions(), None)
    if most and moment and _instants(moment, known, Family.DATE, Family.TIMESTAMP):
        return Interval(0.0, float(most))
    return UNBOUNDED
