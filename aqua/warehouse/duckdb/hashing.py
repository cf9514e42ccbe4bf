"""What is built on DuckDB's hash function."""

import hashlib
from collections.abc import Iterable, Sequence

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import Family, Field

_FOLDS = {"nocase": "lower", "noaccent": "strip_accents", "nfc": "nfc_normalize"}
_BINARY = ("binary", "c", "posix")


def hashable(field: Field, value: exp.Expr) -> exp.Expr:
    """DuckDB's hash heeds nocase and noaccent, but neither nfc nor a language's collation."""
    names = [name.lower() for name in reversed(field.collation)]
    if set(names) - {"nocase", "noaccent", *_BINARY}:
        for name in sorted(names, key=lambda name: name not in _FOLDS):
            value = (
                value if name in _BINARY else trees.call(_FOLDS.get(name, f"collate_{name}"), value)
            )
    return value if field.hashed_as == field.type else exp.cast(value, field.hashed_as)


def mixed(values: Sequence[exp.Expr]) -> exp.Expr:
    # The inner call folds its last argument in by XOR alone, so the result needs mixing.
    return trees.call("hash", trees.call("hash", *values))


def bit(position: exp.Expr) -> exp.Expr:
    one = exp.cast(trees.integer(1), exp.DType.UBIGINT)
    return exp.BitwiseLeftShift(this=one, expression=exp.cast(position, exp.DType.UBIGINT))


def fingerprint(values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
    steady = [part for one, value in values if not one.is_unsteady for part in _telling(one, value)]
    return mixed(steady or [exp.Null()])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()


def _telling(field: Field, value: exp.Expr) -> list[exp.Expr]:
    """What to hash so that any change to a column shows.

    Hashed as they are, these would collide: text under a collation, the two zeros, an empty list
    and NULL, a month and thirty days, and 0 and -1 in 128 bits.
    """
    if field.is_float:
        return [value, trees.call("signbit", value)]
    if field.is_wide or (field.family is Family.OTHER and field.type != "BLOB"):
        return [trees.call("encode", exp.cast(value, "TEXT"))]
    return [value]
