"""Writing answers to standard output."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import click

from aqua import wire
from aqua.answer import Answer

# Stored text must not be able to move the cursor or recolour the terminal.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(10), *range(11, 32), *range(127, 160))}
_QUOTED = frozenset(',"\r\n')


def write_answer(answer: Answer, output_format: str) -> None:
    names = [column.name for column in answer.columns]
    if output_format == "json":
        write_json(wire.answer_to_json(answer))
    elif names and output_format == "csv":
        write_csv(names, _with_json_as_text(answer))
    elif names:
        rows = list(_with_json_as_text(answer))
        bounds = answer.bounds or [(None,) * len(names)] * len(rows)
        cells = [list(map(_cell, *pair)) for pair in zip(rows, bounds, strict=True)]
        columns = zip(*rows, strict=True)
        numeric = [any(type(value) in (int, float, Decimal) for value in one) for one in columns]
        write_table(names, cells, numeric)


def _with_json_as_text(answer: Answer) -> Iterable[Sequence[Any]]:
    """Some drivers parse it."""
    are_json = [column.type.lower() in ("json", "jsonb") for column in answer.columns]

    def spelt(value: Any, is_json: bool) -> Any:
        is_parsed = is_json and isinstance(value, dict | list)
        return json.dumps(value, ensure_ascii=False) if is_parsed else value

    return ([*map(spelt, row, are_json)] for row in answer.rows) if any(are_json) else answer.rows


def write_json(body: Any) -> None:
    click.echo(json.dumps(body))


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """NULL is an empty field and the empty text is "", which Python 3.11's csv cannot write."""
    sys.stdout.writelines(",".join(map(_field, row)) + "\n" for row in chain([names], rows))


def _field(value: Any) -> str:
    if value is None:
        return ""
    text = _text(value)
    return text if text and _QUOTED.isdisjoint(text) else '"' + text.replace('"', '""') + '"'


def _text(value: Any) -> str:
    """A value as SQL shows it."""
    match value:
        case str():
            return value
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.decode("latin-1").encode("unicode_escape").decode()
        case list() | tuple():
            return f"[{', '.join(map(_text, value))}]"
        case dict():
            return "{" + ", ".join(f"{_text(k)}: {_text(v)}" for k, v in value.items()) + "}"
    return str(value)


def write_table(
    names: Sequence[str], cells: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> None:
    from tabulate import tabulate  # slow to import, and of no use to the other formats

    alignment = ["right" if is_number else "left" for is_number in numeric]
    headers = [name.translate(_ESCAPES) for name in names]
    click.echo(
        tabulate(
            cells, headers, colalign=alignment, disable_numparse=True, preserve_whitespace=True
        )
    )


def _cell(value: Any, bounds: tuple[Any, Any] | None) -> str:
    if bounds is None or bounds[0] == bounds[1]:
        return _text(value).translate(_ESCAPES)
    margin = max(bounds[1] - value, value - bounds[0])
    places = 0 if isinstance(value, int) else max(1 - math.floor(math.log10(margin)), 0)
    return f"{Decimal(value):.{places}f} ± {Decimal(margin):.{places}f}"
