"""Keeping a sample of a column's values within its rows, however unlike the values' sizes are."""

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import BOOST, CAPPED, LEVEL, Layout
from aqua.warehouse.base import Warehouse
from synopses.levels import Levels


def capped(warehouse: Warehouse, rows: exp.Select, layout: Layout, cap: int) -> exp.Select:
    """A random few of each value's rows, with a flag on those of values that had more."""
    stored = layout.roles[0].columns
    columns = [trees.column(name) for name in (*stored.values(), BOOST, LEVEL)]
    unit, place = trees.column(stored[str(layout.unit)]), trees.column("place")
    shuffled = exp.Order(expressions=[warehouse.hash(columns).asc()])
    number = exp.Window(this=exp.RowNumber(), partition_by=[unit], order=shuffled)
    numbered = trees.select(
        [*columns, trees.named(number, place.name)], trees.source(rows, "drawn")
    )
    is_over = exp.Window(this=trees.count(), partition_by=[unit.copy()]) > cap
    flagged = trees.select(
        [*columns, place, trees.named(is_over, CAPPED)],
        trees.source(numbered, "numbered"),
        where=[place <= cap + 1],
    )
    outputs = [*columns, trees.column(CAPPED)]
    return trees.select(outputs, trees.source(flagged, "flagged"), where=[place <= cap])


def capped_values(warehouse: Warehouse, rows: exp.Table, layout: Layout) -> list[int]:
    """How many values lost rows, of those whose smallest level is each from 0."""
    unit, level = trees.column(layout.roles[0].columns[str(layout.unit)]), trees.column(LEVEL)
    outputs = [level, trees.count_distinct(unit)]
    query = trees.select(outputs, rows, where=[trees.column(CAPPED)], group_by=[level])
    found: dict[int, int] = dict(warehouse.query(query))
    return [found.get(at, 0) for at in range(max(found, default=-1) + 1)]


def within(
    warehouse: Warehouse, drawn: exp.Table, layout: Layout, room: float, flags: list[str]
) -> exp.Select:
    """Drop levels if more rows were drawn than there is room for."""
    level = trees.column(LEVEL)
    counts: dict[int, int] = dict(
        warehouse.query(trees.select([level, trees.count()], drawn, group_by=[level]))
    )
    dropped = 0
    while sum(rows for at, rows in counts.items() if at >= dropped) > room:
        dropped += 1
    layout.rate = Levels(layout.rate, layout.population).rate(dropped)
    lowered = trees.named(exp.cast(level - dropped, "TINYINT"), LEVEL)
    outputs = [*map(trees.column, [*layout.roles[0].columns.values(), BOOST, *flags]), lowered]
    return trees.select(outputs, drawn, where=[level >= dropped])
