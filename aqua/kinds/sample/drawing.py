"""Drawing the rows of a Poisson sample.

A row's permanent number comes from a salted hash of its contents, so the same data and seed give
the same sample however the rows are stored.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import stored_value
from aqua.kinds.sample import copies
from aqua.kinds.sample.bands import band
from aqua.kinds.sample.copies import EARLIER, IDENTITY, Copies
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout
from aqua.warehouse.base import Warehouse
from synopses.levels import LEVELS_PER_HALVING

_TABLE, _STRATA = "whole", "strata"


def draw(
    warehouse: Warehouse, rows: exp.Table | exp.Query, layout: Layout, numbering: Copies | None
) -> exp.Select:
    """Those of a table's rows that are sampled, as they are stored, with their levels and boosts.

    With no `numbering`, rows that are identical, or have the same key, go together.
    """
    columns, (listed, start) = layout.roles[0].columns, numbering or Copies(None)
    sources, boost = _boosted(warehouse, rows, layout)
    outputs = [trees.named(trees.column(name, _TABLE), stored) for name, stored in columns.items()]
    outputs.append(trees.named(exp.cast(boost, "TINYINT"), BOOST))
    identity = _identity(warehouse, layout)

    def numbered(copy: exp.Expr, more: Sequence[exp.Expr], *conditions: exp.Expr) -> exp.Select:
        salts = [exp.cast(value, "BIGINT") for value in (trees.integer(layout.seed), copy)]
        number = trees.named(warehouse.unit([identity, *salts]), "u")
        return trees.select([*outputs, number], *sources, *more, where=conditions)

    first = trees.integer(start + 1)
    drawn: exp.Query = numbered(first, [])
    if listed:
        is_copy = trees.exists(listed, identity.eq(IDENTITY))
        position = exp.Window(this=exp.RowNumber(), partition_by=[IDENTITY.copy()])
        join = exp.Join(this=listed.copy(), on=identity.eq(IDENTITY))
        repeated = numbered(position + EARLIER + start, [join])
        drawn = exp.union(numbered(first, [], is_copy.not_()), repeated, distinct=False)

    u, rate = trees.column("u"), trees.real(layout.rate) * doubled(trees.column(BOOST))
    halvings = trees.log2(rate / trees.call("greatest", u, trees.real(1e-200)))
    level = exp.Floor(this=halvings * LEVELS_PER_HALVING)
    kept: list[exp.Expr] = [*map(trees.column, [*columns.values(), BOOST])]
    kept.append(trees.named(exp.cast(level, "SMALLINT"), LEVEL))
    return trees.select(kept, trees.source(drawn, "numbered"), where=[u < rate])


def draw_unkeyed(warehouse: Warehouse, rows: exp.Table, layout: Layout) -> exp.Query:
    """For a key that has stopped being one. Rows that it does not tell apart go by contents."""
    keys = [*map(trees.column, layout.key)]
    is_shared = exp.Window(this=trees.count(), partition_by=keys) > 1
    is_odd = exp.or_(is_shared, *map(trees.is_null, keys))
    plain, odd = (
        trees.passing(trees.select([exp.Star()], rows), test) for test in (is_odd.not_(), is_odd)
    )
    keyless = replace(layout, key=[])
    by_contents = draw(warehouse, odd, keyless, copies.among(warehouse, odd, keyless))
    return exp.union(draw(warehouse, plain, layout, None), by_contents, distinct=False)


def doubled(times: exp.Expr) -> exp.Expr:
    """Two to a power, which is quicker by a shift."""
    one = exp.cast(trees.integer(1), "BIGINT")
    return trees.double(exp.BitwiseLeftShift(this=one, expression=times.copy()))


def _identity(warehouse: Warehouse, layout: Layout) -> exp.Expr:
    if not layout.key:
        return copies.identity(warehouse, layout, _TABLE)
    fields = {field.name: field for field in warehouse.fields(layout.roles[0].table)}
    return warehouse.hash(
        [warehouse.hashable(fields[n], trees.column(n, _TABLE)) for n in layout.key]
    )


def _boosted(
    warehouse: Warehouse, table: exp.Table | exp.Query, layout: Layout
) -> tuple[list[exp.Expr], exp.Expr]:
    """A FROM clause, and each row's boost in it."""
    sources, boost = [trees.source(table, _TABLE)], band(layout.thresholds, _TABLE)
    if layout.strata is None:
        return sources, boost
    steps = trees.column(stored_value(BOOST), _STRATA)
    strata = trees.source(warehouse.own(layout.strata.storage), _STRATA)
    same = trees.all_of(
        trees.same(trees.column(name, _TABLE), trees.column(stored_value(name), _STRATA))
        for name in layout.strata.columns
    )
    sources.append(exp.Join(this=strata, on=same))
    return sources, boost + steps
