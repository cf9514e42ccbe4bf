"""Storing a sample anew: in order, and within its room."""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Facts, Synopsis
from aqua.catalog.profile import most_rows
from aqua.kinds.sample import placing, whole_keys
from aqua.kinds.sample.layout import LEVEL, Layout
from aqua.warehouse.base import Warehouse
from synopses.levels import Levels

# Once ordinary rows have lost this much of their part of the room, the boosts no longer suit.
_LEAST_KEPT = 0.6


def tidy(warehouse: Warehouse, synopsis: Synopsis, facts: Facts) -> Synopsis:
    layout, rows = Layout.from_json(synopsis.layout), facts.version.rows
    room = synopsis.definition.room(rows)
    if layout.is_vague:
        largest = most_rows(warehouse, facts.table, layout.key, nulls=True)
        layout.unit_rows = layout.counted_rows = max(largest, 1)
        if synopsis.rows <= room and not placing.is_disordered(synopsis.rows, layout.loose):
            return replace(synopsis, layout=layout.to_json())
    kept = within(warehouse, warehouse.own(synopsis.storage), layout, room)
    storage = placing.store(warehouse, kept, layout)
    if layout.cap:
        layout.capped = whole_keys.capped_values(warehouse, warehouse.own(storage), layout)
    is_worn = layout.rate < 1 and layout.rate * rows < _LEAST_KEPT * layout.ordinary * room
    return replace(
        synopsis,
        storage=storage,
        rows=warehouse.count(warehouse.own(storage)),
        layout=replace(layout, loose=0).to_json(),
        is_worn=synopsis.is_worn or is_worn,
    )


def within(warehouse: Warehouse, drawn: exp.Table, layout: Layout, room: float) -> exp.Select:
    """Drop levels if there are more rows than there is room for."""
    level = trees.column(LEVEL)
    counts: dict[int, int] = dict(
        warehouse.query(trees.select([level, trees.count()], drawn, group_by=[level]))
    )
    dropped = 0
    while sum(rows for at, rows in counts.items() if at >= dropped) > room:
        dropped += 1
    layout.rate = Levels(layout.rate, layout.population).rate(dropped)
    lowered = trees.named(exp.cast(level - dropped, "SMALLINT"), LEVEL)
    others = warehouse.describe(warehouse.sql(trees.select([exp.Star()], drawn)))
    outputs = [trees.column(name) for name, _ in others if name != LEVEL]
    return trees.select([*outputs, lowered], drawn, where=[level >= dropped])
