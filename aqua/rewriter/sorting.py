"""Sorting groups by their keys in Python, which spares the warehouse a slow step of its plan."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from aqua import trees
from aqua.answer import Column, Row
from aqua.rewriter.knowledge import Knowledge


class PlainKey(NamedTuple):
    output: int
    is_descending: bool
    nulls_first: bool


def plain_keys(known: Knowledge, columns: Sequence[Column]) -> list[PlainKey]:
    """The block's ORDER BY, if it is on outputs that Python sorts as the warehouse does."""
    outputs, found = [*map(trees.bare, known.block.outputs)], []
    for item in known.block.order:
        value = trees.bare(item.this)
        if value not in outputs or known.may_be_collated(value):
            return []
        if not known.warehouse.sorts_plainly(columns[at := outputs.index(value)].type):
            return []
        found.append(PlainKey(at, bool(item.args.get("desc")), bool(item.args.get("nulls_first"))))
    return found


def sorted_rows(
    rows: list[Row], keys: Sequence[PlainKey], places: Sequence[int | None]
) -> list[Row]:
    """`places` says where each output is in a row."""
    for output, is_descending, nulls_first in reversed(keys):
        at = places[output]
        assert at is not None
        nulls = [row for row in rows if row[at] is None]
        rest = [row for row in rows if row[at] is not None]
        rest.sort(key=itemgetter(at), reverse=is_descending)
        rows = nulls + rest if nulls_first else rest + nulls
    return rows
