"""Counting the rows behind each bit of a HyperLogLog, after which it can forget.

That takes some ten times the sketch's space, and so is for a table that dwarfs it, where filling a
cell anew would take long.
"""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import Delta
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.store import storage_name
from aqua.kinds.sketch import registers
from aqua.kinds.sketch.design import add_counts
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import GAIN

BITS_PER_REGISTER, BYTES_PER_BIT = 8, 4
ROWS_PER_BIT = 40  # the fewest for which they pay

_ROWS = trees.column("aqua rows")


def counted(
    warehouse: Warehouse,
    definition: Definition,
    precision: int,
    rows: exp.Table | exp.Query,
    count: exp.Expr,
) -> exp.Select:
    keys = registers.bit_keys(definition)
    placed = registers.placed(warehouse, definition, precision, rows, *count.find_all(exp.Column))
    query = trees.select(
        [*keys, trees.named(count, _ROWS.name)], trees.source(placed, "placed"), group_by=keys
    )
    return query.order_by(*keys)


def follow(synopsis: Synopsis, delta: Delta) -> Synopsis:
    warehouse, definition = delta.warehouse, synopsis.definition
    [tallies] = map(warehouse.own, synopsis.auxiliary)
    gains = counted(warehouse, definition, synopsis.layout["precision"], delta.change.rows, GAIN)
    add_counts(warehouse, tallies, gains)
    warehouse.create(
        storage := storage_name("hll"), registers.merged(warehouse, definition, tallies)
    )
    return replace(synopsis, storage=storage, rows=warehouse.count(warehouse.own(storage)))
