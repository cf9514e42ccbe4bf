"""What is built on xxhash64, which passes over NULLs and hashes each width of integer apart."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import Family, Field

BITS = 63
_NULL = trees.integer(-0x61C8864680B583EB)


def hashable(field: Field, value: exp.Expr) -> exp.Expr:
    return value if field.family is Family.INTEGER else trees.call("xxhash64", value)


def mixed(values: Sequence[exp.Expr]) -> exp.Expr:
    parts = (trees.call("coalesce", exp.cast(value, "BIGINT"), _NULL) for value in values)
    top = trees.integer(2**BITS - 1)
    return exp.Paren(this=exp.BitwiseAnd(this=trees.call("xxhash64", *parts), expression=top))


def fingerprint(values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
    return mixed(
        [
            hashable(one, exp.cast(value, "TEXT") if one.has_spellings else value)
            for one, value in values
        ]
    )
