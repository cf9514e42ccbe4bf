"""How DuckDB compares a column with a value of another type."""

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import Field

_WHOLE = {"FLOAT": 10**6, "DOUBLE": 10**15}  # below these, no two whole numbers become one


def failure(message: exp.Expr) -> exp.Expr:
    return exp.cast(trees.call("error", message), "BOOLEAN")


def may_convert(field: Field, value: exp.Expr) -> exp.Expr:
    kind = trees.call("typeof", value)
    message = exp.convert("might_contain takes one value; for a list, select it FROM unnest(list)")
    return exp.case().when(kind.like("%]"), failure(message)).else_(_converts(field, value, kind))


def _converts(field: Field, value: exp.Expr, kind: exp.Expr) -> exp.Expr:
    if field.type == "VARCHAR":
        return exp.and_(kind.neq("VARCHAR"), kind.like("ENUM%").not_())
    if not field.family.numeric or field.is_float:
        return exp.false()
    size = exp.Abs(this=exp.TryCast(this=value.copy(), to=exp.DataType.build("DOUBLE")))
    size = size * 10 ** (field.places or 0)
    return exp.or_(*(exp.and_(kind.eq(name), size >= most) for name, most in _WHOLE.items()))
