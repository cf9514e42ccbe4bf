"""How finely an expression looks at a timestamp."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time

from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import DAY, HOUR
from aqua.rewriter.block import Ref, function_name, is_constant

_DAILY = {"day", "week", "month", "quarter", "year", "decade", "century", "isoyear", "yearweek"}
_DAILY |= {"dow", "isodow", "doy", "dayofweek", "dayofyear", "dayofmonth", "weekday", "weekofyear"}
_DAILY |= {"dayname", "monthname", "date", "last_day"}
_DAILY_FORMATS = set("aAwudbhBmyYGjUVWx%")
_HOURLY_FORMATS = set("HIp")
_TIMESTAMPS = (exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ, exp.DType.TIMESTAMPTZ)


def coarsest_grain(tree: exp.Expr, column: Ref) -> float:
    """DAY or HOUR if the expression sees only the column's day or hour; 0 if it may see more."""
    return min(
        (0 if node is tree else _grain(node) for node in _uses(tree, column)), default=math.inf
    )


def zones(tree: exp.Expr, column: Ref) -> set[tuple[str, ...]]:
    """The conversions between time zones that come before each look at the column's day or hour."""

    def above(node: exp.Expr | None) -> Iterator[str]:
        while node := node and node.parent:
            if isinstance(node, exp.AtTimeZone) or function_name(node) == "timezone":
                yield node.sql()

    return {tuple(above(node)) for node in _uses(tree, column) if _grain(node)}


def _uses(tree: exp.Expr, column: Ref) -> Iterator[exp.Expr]:
    return (node for node in tree.find_all(exp.Column) if (node.table, node.name) == column)


def _grain(node: exp.Expr) -> int:
    parent = node.parent
    if parent is None:
        return 0
    others = [trees.bare(part) for part in parent.iter_expressions() if part is not node]
    fixed = others[0] if len(others) == 1 and is_constant(others[0]) else exp.Null()
    name = function_name(parent)
    match parent:
        case exp.Paren():
            return _grain(parent)
        case exp.Cast():
            return (
                DAY
                if parent.to.is_type(exp.DType.DATE)
                else _grain(parent) * parent.to.is_type(*_TIMESTAMPS)
            )
        case exp.AtTimeZone() | exp.Anonymous(this="timezone") if fixed.is_string:
            return _grain(parent)
        case exp.Add() | exp.Sub():
            return min(_grain(parent), _interval_grain(fixed))
        case exp.LT() | exp.GTE() if node is parent.this:
            return DAY * _is_midnight(fixed)
        case exp.TimeToStr():
            return _format_grain(parent.args["format"])
        case exp.Extract():
            unit = parent.name
        case exp.TimestampTrunc() | exp.DateTrunc() | exp.DateDiff():
            unit = parent.text("unit")
        case exp.Anonymous() if name == "time_bucket":
            return _interval_grain(fixed)
        case exp.Anonymous() if name in ("date_part", "datepart"):
            unit = fixed.name if fixed.is_string else ""
        case exp.Anonymous(expressions=[_]):
            unit = name or ""
        case _:
            return 0
    return _epoch_grain(parent) if unit.lower() == "epoch" else _unit_grain(unit)


def _unit_grain(unit: str) -> int:
    unit = unit.lower().removesuffix("s")
    return DAY if unit in _DAILY else HOUR if unit == "hour" else 0


def _interval_grain(node: exp.Expr) -> int:
    """For a whole number of one unit."""
    words = []
    if isinstance(node, exp.Interval):
        words = [trees.bare(node.this).name, node.text("unit")]
    elif isinstance(node, exp.Cast) and node.this.is_string:
        words = node.name.split()
    elif (function_name(node) or "").startswith("to_"):  # as a view's definition has it
        words = ["1", node.name[3:]]
    return _unit_grain(words[1]) if len(words) == 2 and words[0].lstrip("-").isdigit() else 0


def _epoch_grain(seconds: exp.Expr) -> int:
    """For floor(seconds / n)."""
    quotient = seconds.parent
    if not (isinstance(quotient, exp.Div) and quotient.expression.is_int):
        return 0
    outer = quotient.parent
    while isinstance(outer, exp.Paren):
        outer = outer.parent
    width = int(quotient.expression.to_py())
    return next((g for g in (DAY, HOUR) if isinstance(outer, exp.Floor) and width % g == 0), 0)


def _is_midnight(node: exp.Expr) -> bool:
    text = node.this if isinstance(node, exp.Cast) else node
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.name if text.is_string else "")
        return moment.tzinfo is None and moment.time() == time()
    return False


def _format_grain(pattern: exp.Expr) -> int:
    if not pattern.is_string:
        return 0
    codes = {part.lstrip("-")[:1] for part in pattern.name.replace("%%", "").split("%")[1:]}
    return (
        DAY if codes <= _DAILY_FORMATS else HOUR if codes <= _DAILY_FORMATS | _HOURLY_FORMATS else 0
    )
