"""Writing answers to standard output."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import click

from aqua import wire
from aqua.answer import Answer

# Stored text must not be able to move the cursor or recolour the terminal.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def write_answer(answer: Answer, output_format: str) -> None:
    names = [column.name for column in answer.columns]
    if output_format == "json":
        write_json(wire.answer_to_json(answer))
    elif names and output_format == "csv":
        write_csv(names, answer.rows)
    elif names:
        rows = list(answer.rows)
        bounds = answer.bounds or [(None,) * len(names)] * len(rows)
        cells = [list(map(_cell, *pair)) for pair in zip(rows, bounds, strict=True)]
        columns = zip(*rows, strict=True)
        numeric = [any(type(value) in (int, float, Decimal) for value in one) for one in columns]
        write_table(names, cells, numeric)


def write_json(body: Any) -> None:
    click.echo(json.dumps(body))


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(names)
    writer.writerows(rows)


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
    if bounds is None:
        return "NULL" if value is None else str(value).translate(_ESCAPES)
    margin = max(bounds[1] - value, value - bounds[0])
    if isinstance(value, float):
        return f"{_significant(value, 6)} ± {_significant(margin, 2)}"
    return f"{value} ± {margin}"


def _significant(value: float, digits: int) -> str:
    return f"{Decimal(f'{value:.{digits}g}'):f}"
