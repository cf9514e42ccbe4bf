"""What is built on PostgreSQL's hash functions.

Those for bigint, timestamp and time fold a value to 32 bits first, and that for numeric ignores its
sign. But the seed of any has 64 bits and is mixed in well, so that is where whole numbers go.
"""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import Family, Field

BITS = 63
_SENT = {"TIMESTAMP": "timestamp_send", "TIMESTAMPTZ": "timestamptz_send", "TIME": "time_send"}


def hashable(field: Field, value: exp.Expr) -> exp.Expr:
    if field.family is Family.INTEGER:
        return value
    if field.family is Family.TEXT:
        return _of_text(value)
    if field.type.startswith("DECIMAL"):
        return _of_text(trees.call("trim_scale", value))
    if field.type in _SENT:
        value = trees.call(_SENT[field.type], value)
    return trees.call(
        "hash_array_extended", exp.Array(expressions=[value.copy()]), trees.integer(0)
    )


def mixed(values: Sequence[exp.Expr]) -> exp.Expr:
    parts = [
        trees.call("coalesce", _hashed(place, value), trees.integer(place))
        for place, value in enumerate(values, 1)
    ]
    top = trees.integer(2**BITS - 1)
    return exp.Paren(this=exp.BitwiseAnd(this=_hashed(0, _combined(parts)), expression=top))


def fingerprint(values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
    parts = [
        _of_text(value) if one.has_spellings else hashable(one, value)
        for one, value in values
        if not one.is_unsteady
    ]
    return mixed(parts or [trees.integer(0)])


def _hashed(place: int, number: exp.Expr) -> exp.Expr:
    return trees.call("hashint4extended", trees.integer(place), number)


def _combined(parts: Sequence[exp.Expr]) -> exp.Expr:
    """In halves, so that a wide table nests no deeper than it must."""
    if half := len(parts) // 2:
        both = exp.BitwiseXor(this=_combined(parts[:half]), expression=_combined(parts[half:]))
        return exp.Paren(this=both)
    return parts[0]


def _of_text(value: exp.Expr) -> exp.Expr:
    text = exp.Collate(this=exp.cast(value, "TEXT"), expression=trees.name("C"))
    return trees.call("hashtextextended", text, trees.integer(0))
