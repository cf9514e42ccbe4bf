"""Finding the constants that a block's conditions hold a column to, as in `key IN (1, 2)`.

A sketch knows values by their hash in the column's type. So a constant is of use only if every
value that equals it is the one that it becomes when cast. Against the number 1, the texts '1' and
'01' are not.
"""

from datetime import date, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Block, Ref, as_ref
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import decimal_places
from aqua.rewriter.templates import MOST_LISTED, Zoned, constant_kind
from aqua.warehouse.model import Family

_DIGITS = 1e15  # that a double keeps


KEY = trees.column("key")


def equality(known: Knowledge, block: Block, column: Ref) -> tuple[exp.Expr, exp.Expr] | None:
    """A condition, and an item of FROM that has its constants as KEY.

    They are cast to the column's type, or to NULL where that fails.
    """
    cast = partial(known.warehouse.as_value_of, known.field(column))
    for test in block.conditions:
        constants = [one for one in map(trees.bare, _compared(test, column)) if one != exp.Null()]
        if len(constants) == 1 and _is_faithful_list(known, column, constants[0]):
            is_text = known.field(column).family is Family.TEXT  # which may arrive with no type
            listed = exp.cast(constants[0], "ARRAY<TEXT>") if is_text else constants[0]
            each = trees.select([trees.named(trees.call("unnest", listed), KEY.name)])
            rows = trees.select([trees.named(cast(KEY), KEY.name)], trees.source(each, "given"))
            return test, trees.source(rows, "constants")
        is_short = 0 < len(constants) <= MOST_LISTED
        if is_short and all(_is_faithful(known, column, one) for one in constants):
            return test, exp.values([(cast(one),) for one in constants], "constants", [KEY.name])
    return None


def _compared(test: exp.Expr, column: Ref) -> list[exp.Expr]:
    if isinstance(test, exp.In) and as_ref(test.this) == column:
        return test.expressions or list(filter(None, [test.args.get("field")]))
    if isinstance(test, exp.EQ) and column in (as_ref(test.left), as_ref(test.right)):
        other = test.right if as_ref(test.left) == column else test.left
        listed = trees.bare(other.this) if isinstance(other, exp.Any) else other
        return (
            listed.expressions
            if isinstance(listed, exp.Array) and listed is not other
            else [listed]
        )
    parts = [_compared(part, column) for part in test.flatten()] if isinstance(test, exp.Or) else []
    return [one for part in parts for one in part] if all(parts) else []


def _is_faithful_list(known: Knowledge, column: Ref, constant: exp.Expr) -> bool:
    """Unlike a lone text, a list of texts has its own type, which the column may be cast to."""
    field, kind = known.field(column), constant_kind(constant)
    is_text = kind == list[str] and field.family is Family.TEXT
    return is_text or (kind == list[int] and field.family is Family.INTEGER)


def _is_faithful(known: Knowledge, column: Ref, constant: exp.Expr) -> bool:
    field = known.field(column)
    own = known.warehouse.data_type(field.type)
    is_time = field.family.temporal
    if type(constant) is exp.Cast and constant_kind(constant.this):
        is_local = constant.to.is_type(exp.DType.DATE, exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ)
        return bool(constant.to == own or (is_time and is_local))
    kind = constant_kind(constant.this if isinstance(constant, exp.Neg) else constant)
    if kind is str:
        return True
    if is_time:
        return kind in (date, datetime) or (kind is Zoned and own.is_type(exp.DType.TIMESTAMPTZ))
    if field.family.numeric and kind in (float, Decimal) and not field.is_float:
        ends = known.range(column)  # the comparison may be made in doubles
        return bool(ends and ends.magnitude * 10 ** (decimal_places(own) or 0) < _DIGITS)
    if field.family.numeric:
        return kind in (int, float, Decimal)
    return (kind, field.type) in ((UUID, "UUID"), (bytes, "BLOB"), (bool, "BOOLEAN"))
