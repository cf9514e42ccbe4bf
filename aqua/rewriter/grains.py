"""How finely an expression looks at a timestamp."""

import math

from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import DAY, HOUR
from aqua.rewriter.block import Ref, function_name

_DAILY = {"day", "week", "month", "quarter", "year", "decade", "century", "isoyear", "yearweek"}
_DAILY |= {"dow", "isodow", "doy", "dayofweek", "dayofyear", "dayofmonth", "weekday", "weekofyear"}
_DAILY |= {"dayname", "monthname", "date", "last_day"}
_DAILY_FORMATS = set("aAwudbhBmyYGjUVWx%")
_HOURLY_FORMATS = set("HIp")


def coarsest_grain(tree: exp.Expr, column: Ref) -> float:
    """DAY or HOUR if the expression sees only the column's day or hour; 0 if it may see more."""
    uses = (node for node in tree.find_all(exp.Column) if (node.table, node.name) == column)
    return min((0 if node is tree else _grain(node) for node in uses), default=math.inf)


def _grain(node: exp.Expr) -> int:
    parent = node.parent
    match parent:
        case exp.Paren():
            return _grain(parent)
        case exp.Cast():
            return DAY if parent.to.is_type(exp.DType.DATE) else 0
        case exp.TimeToStr():
            return _format_grain(parent.args["format"])
        case exp.Extract():
            unit = parent.name
        case exp.TimestampTrunc() | exp.DateTrunc():
            unit = parent.text("unit")
        case exp.Anonymous() if function_name(parent) in ("date_part", "datepart"):
            first = trees.bare(parent.expressions[0])
            unit = first.name if first.is_string else ""
        case exp.Anonymous(expressions=[_]):
            unit = function_name(parent) or ""
        case _:
            return 0
    unit = unit.lower().removesuffix("s")
    return DAY if unit in _DAILY else HOUR if unit == "hour" else 0


def _format_grain(pattern: exp.Expr) -> int:
    if not pattern.is_string:
        return 0
    codes = {part.lstrip("-")[:1] for part in pattern.name.replace("%%", "").split("%")[1:]}
    return (
        DAY if codes <= _DAILY_FORMATS else HOUR if codes <= _DAILY_FORMATS | _HOURLY_FORMATS else 0
    )
