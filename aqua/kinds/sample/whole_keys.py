"""Keeping a sample of a column's values within its rows, however unlike the values' sizes are."""

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import BOOST, CAPPED, LEVEL, Layout
from aqua.warehouse.base import Warehouse


def unflagged(drawn: exp.Table | exp.Query) -> exp.Select:
    return trees.select(
        [exp.Star(), trees.named(exp.false(), CAPPED)], trees.source(drawn, "drawn")
    )


def capped(warehouse: Warehouse, rows: exp.Query, layout: Layout) -> exp.Select:
    """A random few of each value's rows, with a flag on those of values that have had more."""
    stored, cap = layout.roles[0].columns, layout.cap
    columns = [trees.column(name) for name in (*stored.values(), BOOST, LEVEL)]
    unit, place = trees.column(stored[str(layout.unit)]), trees.column("place")
    fields = warehouse.fields(layout.roles[0].table)
    contents = ((one, trees.column(stored[one.name])) for one in fields if one.name in stored)
    shuffled = exp.Order(expressions=[warehouse.fingerprint(contents).asc()])
    number = exp.Window(this=exp.RowNumber(), partition_by=[unit], order=shuffled)
    numbered = trees.select(
        [*columns, trees.column(CAPPED), trees.named(number, place.name)],
        trees.source(rows, "drawn"),
    )
    is_cut = trees.call("bool_or", exp.or_(place > cap, trees.column(CAPPED)))
    is_over = exp.Window(this=is_cut, partition_by=[unit.copy()])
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
