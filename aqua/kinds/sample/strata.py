"""Keeping a sample's strata as their rows come and go.

A boost can be lowered without reading the table, and not raised. So a new stratum is boosted as far
as its size then asks, and any stratum loses a step whenever its share of the table has doubled.
"""

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import NET, Delta
from aqua.catalog.domains import stored_value
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout, Stratification
from synopses.allocation import MOST_BOOST
from synopses.levels import LEVELS_PER_HALVING

STEPS = stored_value(BOOST)
# A stratum's rows, and the share of the table that they would be if each counted 2**boost times.
ROWS, SHARE = "rows", "share"


def follow(delta: Delta, layout: Layout, strata: Stratification, sample: exp.Table) -> None:
    """Call before the changed rows are drawn."""
    warehouse, total = delta.warehouse, max(delta.change.version.rows, 1)
    stored = trees.source(warehouse.own(strata.storage), "strata")
    # Even a row that came and went again must find its stratum.
    touched = trees.source(delta.touched(strata.columns), "touched")
    values = {stored_value(name): trees.column(name, "touched") for name in strata.columns}
    even = trees.real(0.5**0.5 / max(strata.rows, 1))  # the factor rounds a boost to the nearest
    warehouse.change(
        trees.merge(
            stored,
            touched,
            [trees.same(trees.column(name, "strata"), value) for name, value in values.items()],
            updated={ROWS: trees.column(ROWS, "strata") + NET},
            inserted=values | {STEPS: _boost(even, NET, total), ROWS: NET, SHARE: even},
        )
    )
    layout.strata = strata._replace(rows=warehouse.count(warehouse.own(strata.storage)))

    due = _boost(trees.column(SHARE), trees.column(ROWS), total)
    is_over = trees.column(STEPS) > due
    fall = trees.named(trees.column(STEPS) - due, "fall")
    over = trees.select([*map(trees.column, values), fall], stored, where=[is_over])
    if warehouse.count(over):
        _thin(delta, layout, trees.source(over, "over"), sample)
        warehouse.change(trees.update(warehouse.own(strata.storage), {STEPS: due}, is_over))


def _boost(share: exp.Expr, rows: exp.Expr, total: int) -> exp.Expr:
    wanted = share * trees.real(total) / trees.call("greatest", rows, trees.integer(1))
    steps = exp.Ceil(this=trees.call("log2", trees.call("greatest", wanted, trees.real(1))))
    return exp.cast(trees.call("least", steps, trees.integer(MOST_BOOST)), "INT")


def _thin(delta: Delta, layout: Layout, over: exp.Expr, sample: exp.Table) -> None:
    assert layout.strata is not None
    own, fall = layout.roles[0].columns, trees.column("fall", "over")
    same = [
        trees.same(trees.column(own[name], "sample"), trees.column(stored_value(name), "over"))
        for name in layout.strata.columns
    ]
    target, level = trees.source(sample, "sample"), trees.column(LEVEL, "sample")
    lowered = level - fall * LEVELS_PER_HALVING
    layout.loose += delta.warehouse.change(trees.delete(target, *same, lowered < 0, using=over))
    values = {LEVEL: lowered, BOOST: trees.column(BOOST, "sample") - fall}
    layout.loose += delta.warehouse.change(trees.update(target, values, *same, using=over))
