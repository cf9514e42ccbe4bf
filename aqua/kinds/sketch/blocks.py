"""A Bloom filter's table, and keeping it across changes.

A row holds one block of the filter, and empty blocks are left out. A removed key keeps its bits,
which can only send a query to the table.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import NET, Delta
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.store import storage_name
from aqua.kinds.sketch.design import hashed
from aqua.warehouse.base import Warehouse
from synopses.bloom import SHIFTS, blocks_for

BLOCK = trees.column("aqua block")
WORDS = [trees.column(f"aqua word {number}") for number in range(len(SHIFTS))]

_HASH = trees.column("hash")
_SLACK = 1.15  # times the error that was asked for, which it may reach before it is filled anew
_HEADROOM = 1.25  # times its values, that it is then sized for
_MOST_REMOVED = 0.25


def fill(
    warehouse: Warehouse, definition: Definition, error: float, headroom: float = 1.0
) -> tuple[dict[str, Any], exp.Select]:
    """The layout, and the rows."""
    hashes = _hashes(warehouse, definition, warehouse.table(definition.table))
    values = warehouse.count(hashes)
    size = blocks_for(round(headroom * values), error)
    layout = {"blocks": size, "error": error, "values": values, "removed": 0}
    return layout, rows_for(warehouse, hashes, size).order_by(BLOCK)


def rows_for(warehouse: Warehouse, hashes: exp.Table, size: int) -> exp.Select:
    outputs = [trees.named(exp.cast(_HASH % size, "BIGINT"), BLOCK.name)]
    for mask, word in zip(_masks(warehouse, _HASH), WORDS, strict=True):
        outputs.append(trees.named(trees.call("bit_or", mask), word.name))
    return trees.select(outputs, hashes, group_by=[outputs[0].this])


def passes(warehouse: Warehouse, synopsis: Synopsis, first: exp.Expr) -> exp.Expr:
    """The filter's own test as SQL, for a value's hash."""
    pairs = zip(WORDS, _masks(warehouse, first), strict=True)
    tests = [trees.enclosed(trees.bit_or(word, mask)).eq(word) for word, mask in pairs]
    tests.append(BLOCK.eq(exp.cast(first % synopsis.layout["blocks"], "BIGINT")))
    return trees.exists(warehouse.own(synopsis.storage), *tests)


def follow(synopsis: Synopsis, delta: Delta) -> Synopsis:
    warehouse, definition, layout = delta.warehouse, synopsis.definition, dict(synopsis.layout)
    storage = warehouse.own(synopsis.storage)
    if delta.change.removed:
        net = trees.source(delta.net(definition.columns), "net")
        layout["removed"] += warehouse.count(trees.select([NET], net, where=[NET < 0]))
    if delta.change.added:
        hashes = _hashes(warehouse, definition, delta.signed(1))
        added = trees.source(rows_for(warehouse, hashes, layout["blocks"]), "new")
        # One that passed by chance is not counted, which the slack allows for.
        is_new = passes(warehouse, synopsis, _HASH).not_()
        layout["values"] += warehouse.count(trees.select([_HASH], hashes, where=[is_new]))
        old, new = trees.sides(one.name for one in (BLOCK, *WORDS))
        merged = {word.name: trees.bit_or(old[word.name], new[word.name]) for word in WORDS}
        on = [old[BLOCK.name].eq(new[BLOCK.name])]
        target = trees.source(storage, "old")
        warehouse.change(trees.merge(target, added, on, updated=merged, inserted=new))
    return replace(
        synopsis, rows=warehouse.count(storage), layout=layout, is_untidy=_is_full(layout)
    )


def tidy(warehouse: Warehouse, synopsis: Synopsis) -> Synopsis:
    layout, query = fill(warehouse, synopsis.definition, synopsis.layout["error"], _HEADROOM)
    warehouse.create(storage := storage_name("bloom"), query, [BLOCK.name])
    rows = warehouse.count(warehouse.own(storage))
    return replace(synopsis, storage=storage, rows=rows, layout=layout)


def _is_full(layout: Mapping[str, Any]) -> bool:
    error = min(_SLACK * layout["error"], (1 + layout["error"]) / 2)
    is_small = blocks_for(layout["values"], error) > layout["blocks"]
    return bool(is_small or layout["removed"] > _MOST_REMOVED * layout["values"])


def _hashes(warehouse: Warehouse, definition: Definition, rows: exp.Table | exp.Query) -> exp.Table:
    value = trees.column(definition.columns[0])
    hashes = [trees.named(hashed(warehouse, definition, value), _HASH.name)]
    present = [trees.is_null(value).not_()]
    return warehouse.scratch(
        trees.select(hashes, trees.source(rows, "rows"), where=present, distinct=True)
    )


def _masks(warehouse: Warehouse, first: exp.Expr) -> list[exp.Expr]:
    second = warehouse.hash([first])
    return [
        reduce(trees.bit_or, (warehouse.bit(trees.bits(second, at, 64)) for at in shifts))
        for shifts in SHIFTS
    ]
