"""Answers and parameters as JSON, with nothing lost on the way back.

A value that JSON has no type for travels as text. Beside each column goes its *encoding*, which
tells a client what that text stands for: a name such as "decimal", or a list for nested values.
"""

import base64
import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any, cast
from uuid import UUID

from aqua.answer import Answer, Column, Parameters
from aqua.errors import NotSupportedError, ProgrammingError

Json = Any
Encoding = Json

_MICROSECOND = timedelta(microseconds=1)
_PLAIN = {type(None), bool, int, str}
_NOT_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def _float(value: float) -> Json:
    return float(value) if math.isfinite(value) else _NOT_FINITE.get(value, "NaN")


# A subclass comes before its base.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Json], Callable[[Json], Any]]] = {
    "float": (float, _float, float),
    "decimal": (Decimal, "{:f}".format, Decimal),
    "timestamp": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "microseconds": (timedelta, lambda v: v // _MICROSECOND, lambda v: v * _MICROSECOND),
    "uuid": (UUID, str, UUID),
    "base64": (
        bytes | bytearray | memoryview,
        lambda v: base64.b64encode(v).decode(),
        base64.b64decode,
    ),
}
_OTHER = "text"  # such as an address or a range, which stays text
_SEQUENCES = {"list": list, "tuple": tuple}
_COPIED = [
    field.name
    for field in dataclasses.fields(Answer)
    if field.name not in ("columns", "rows", "bounds")
]


def answer_to_json(answer: Answer) -> dict[str, Json]:
    """Reads the answer's rows."""
    rows = list(answer.rows)
    columns = [encode(values) for values in zip(*rows, strict=True)] or [([], None)] * len(
        answer.columns
    )
    bounds = [encode(pairs)[0] for pairs in zip(*answer.bounds, strict=True)]
    return {
        "columns": [
            {"name": name, "type": kind, "encoding": encoding}
            for (name, kind), (_, encoding) in zip(answer.columns, columns, strict=True)
        ],
        "rows": list(zip(*(values for values, _ in columns), strict=True)),
        "bounds": list(zip(*bounds, strict=True)),
    } | {name: getattr(answer, name) for name in _COPIED}


def answer_from_json(body: dict[str, Json]) -> Answer:
    encodings = [column["encoding"] for column in body["columns"]]
    columns = map(decode, zip(*body["rows"], strict=True), encodings)
    bounds = map(decode, zip(*body["bounds"], strict=True), (["tuple", one] for one in encodings))
    return Answer(
        [Column(column["name"], column["type"]) for column in body["columns"]],
        zip(*columns, strict=True),
        bounds=list(zip(*bounds, strict=True)),
        **{name: body[name] for name in _COPIED},
    )


def parameters_to_json(parameters: Parameters) -> dict[str, Json]:
    """The fields of a request that carry them."""
    values = parameters.values() if isinstance(parameters, dict) else parameters or ()
    singles = [encode([value]) for value in values]
    for value, (_, encoding) in zip(values, singles, strict=True):
        if encoding == _OTHER:
            raise NotSupportedError(
                f"a value of type {type(value).__name__} cannot be sent over HTTP"
            )
    params = _shaped_like(parameters, [value for (value,), _ in singles])
    return {"params": params, "param_encodings": [encoding for _, encoding in singles]}


def parameters_from_json(params: Json, encodings: list[Encoding] | None) -> Parameters:
    if not encodings:
        return cast(Parameters, params)
    try:
        pairs = zip(params.values() if isinstance(params, dict) else params, encodings, strict=True)
        return _shaped_like(params, [decode([value], encoding)[0] for value, encoding in pairs])
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ProgrammingError(f"params do not match param_encodings: {error!r}") from None


def _shaped_like(parameters: Parameters, values: list[Any]) -> Parameters:
    return dict(zip(parameters, values, strict=True)) if isinstance(parameters, dict) else values


def encode(values: Sequence[Any]) -> tuple[Sequence[Json], Encoding]:
    """A column as JSON values, and its encoding."""
    kinds = set(map(type, values))
    if kinds <= _PLAIN:
        return values, None
    present = [value for value in values if value is not None]
    encoded, encoding = _encode_present(present, kinds - {type(None)})
    return _with_nulls(values, encoded), encoding


def decode(values: Sequence[Json], encoding: Encoding) -> Sequence[Any]:
    if encoding is None:
        return values
    return _with_nulls(values, _decode_present([v for v in values if v is not None], encoding))


def _encode_present(values: list[Any], kinds: set[type]) -> tuple[Iterable[Json], Encoding]:
    if len(kinds) > 1:
        singles = [encode([value]) for value in values]
        return (value for (value,), _ in singles), ["each", [encoding for _, encoding in singles]]
    [kind] = kinds
    for name, (base, convert, _) in _SCALARS.items():
        if issubclass(kind, base):
            return map(convert, values), name
    if issubclass(kind, list | tuple):
        items, inner = encode(list(chain.from_iterable(values)))
        return _regrouped(items, values, list), ["list" if kind is list else "tuple", inner]
    if kind is dict:
        return _encode_dicts(values)
    return map(str, values), _OTHER


def _encode_dicts(values: list[dict[Any, Any]]) -> tuple[Iterable[Json], Encoding]:
    """As objects if all have the same names, and otherwise each as its keys and its values."""
    names = list(values[0])
    if names and all(type(n) is str for n in names) and all(list(v) == names for v in values):
        fields = [encode([value[name] for value in values]) for name in names]
        rows = zip(*(field for field, _ in fields), strict=True)
        return (dict(zip(names, row, strict=True)) for row in rows), [
            "struct",
            [e for _, e in fields],
        ]
    keys, of_keys = encode([list(value) for value in values])
    items, of_items = encode([list(value.values()) for value in values])
    return map(list, zip(keys, items, strict=True)), ["map", of_keys, of_items]


def _decode_present(values: list[Json], encoding: Encoding) -> Iterable[Any]:
    match encoding:
        case str() if encoding != _OTHER:
            return map(_SCALARS[encoding][2], values)
        case ["each", encodings]:
            return (decode([v], one)[0] for v, one in zip(values, encodings, strict=True))
        case ["struct", encodings] if values:
            names = list(values[0])
            fields = map(decode, ([value[name] for value in values] for name in names), encodings)
            return (dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True))
        case ["map", *encodings]:
            sides = map(decode, zip(*values, strict=True), encodings)
            return (dict(zip(*pair, strict=True)) for pair in zip(*sides, strict=True))
        case [kind, inner] if values:
            items = decode(list(chain.from_iterable(values)), inner)
            return _regrouped(items, values, _SEQUENCES[kind])
    return values


def _regrouped(items: Iterable[Any], like: list[Any], kind: Callable[[Any], Any]) -> list[Any]:
    rest = iter(items)
    return [kind(islice(rest, len(group))) for group in like]


def _with_nulls(values: Sequence[Any], converted: Iterable[Any]) -> list[Any]:
    rest = iter(converted)
    return [None if value is None else next(rest) for value in values]
