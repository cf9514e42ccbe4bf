"""Numbering identical rows, which would otherwise be kept or dropped together.

The copies of a row count from 1. A new one takes the next number, and one that is removed is the
last, so a sample depends on its table's rows alone and not on their history.
"""

from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import Delta
from aqua.kinds.sample.layout import Layout
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import SIGN

IDENTITY, EARLIER = trees.column("aqua identity"), trees.column("aqua earlier")


class Copies(NamedTuple):
    """How to number some rows."""

    listed: exp.Table | None  # each IDENTITY that needs numbering, with its EARLIER copies
    start: int = 0  # is added to every number


def identity(warehouse: Warehouse, layout: Layout, alias: str | None = None) -> exp.Expr:
    fields = {field.name: field for field in warehouse.fields(layout.roles[0].table)}
    names = layout.roles[0].columns
    return warehouse.fingerprint((fields[name], trees.column(name, alias)) for name in names)


def among(warehouse: Warehouse, rows: exp.Table | exp.Query, layout: Layout) -> Copies:
    """For rows that no others are copies of."""
    own = identity(warehouse, layout)
    outputs = [trees.named(own, IDENTITY.name), trees.named(trees.integer(0), EARLIER.name)]
    repeated = trees.select(outputs, trees.source(rows, "rows"), group_by=[own])
    return _listed(warehouse, repeated.having(trees.count() > 1))


def around(delta: Delta, layout: Layout) -> dict[int, Copies]:
    """For the added rows and for the removed, by their sign."""
    warehouse, change = delta.warehouse, delta.change
    if delta.is_apart([*layout.roles[0].columns]):
        return {1: among(warehouse, change.rows, layout)}
    if change.is_remote:  # numbers that no earlier row can have are as good, if not as canonical
        return {1: among(warehouse, change.rows, layout)._replace(start=delta.before.version.rows)}

    own, sign = trees.named(identity(warehouse, layout), IDENTITY.name), trees.column(SIGN)
    locators = [trees.column(name) for name in layout.locators if delta.is_filled(name)]
    changed = warehouse.scratch(trees.select([own, sign, *locators], delta.rows))
    near = [one.isin(query=trees.select([one], changed)) for one in locators]
    whole = trees.select([own], warehouse.table(delta.table), where=near)
    is_changed = IDENTITY.isin(query=trees.select([IDENTITY], changed))
    present = trees.select(
        [IDENTITY, trees.integer(0)], trees.source(whole, "w"), where=[is_changed]
    )
    both = exp.union(trees.select([IDENTITY, sign], changed), present, distinct=False)

    now, added, removed = (trees.total(exp.cast(sign.eq(one), "INT")) for one in (0, 1, -1))
    sides = {1: (added, now - added + removed), -1: (removed, now)}
    outputs = [
        trees.named(value, f"{label} {one}")
        for one, pair in sides.items()
        for label, value in zip(("rows", "earlier"), pair, strict=True)
    ]
    counts = trees.select([IDENTITY, *outputs], trees.source(both, "both"), group_by=[IDENTITY])
    repeated = warehouse.scratch(counts.having(now + removed > 1))
    return {
        one: _listed(
            warehouse,
            trees.select(
                [IDENTITY, trees.named(trees.column(f"earlier {one}"), EARLIER.name)],
                repeated,
                where=[trees.column(f"rows {one}") > 0],
            ),
        )
        for one, rows in ((1, change.added), (-1, change.removed))
        if rows
    }


def _listed(warehouse: Warehouse, query: exp.Select) -> Copies:
    kept = warehouse.scratch(query)
    return Copies(kept if warehouse.count(kept) else None)
