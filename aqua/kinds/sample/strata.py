"""Keeping a sample's strata as their rows come and go.

A boost can be lowered without reading the table, and not raised. So a new stratum is boosted as far
as its size then asks, and any stratum loses a step whenever its share of the table has doubled.
"""

from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.catalog.delta import NET, NOW, Delta
from aqua.catalog.domains import stored_value
from aqua.catalog.model import Facts
from aqua.catalog.store import storage_name
from aqua.kinds.sample.drawing import doubled
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout, Stratification
from aqua.warehouse.change import GAIN, SIGN
from synopses.allocation import MOST_BOOST, RARE
from synopses.levels import LEVELS_PER_HALVING

STEPS = stored_value(BOOST)
# A stratum's rows, and the share of the table that they would be if each counted 2**boost times.
ROWS, SHARE = "rows", "share"


def extend(delta: Delta, layout: Layout, facts: Facts) -> None:
    """Divide the strata by any other label that has gained a rare value."""
    warehouse, sizes = delta.warehouse, {one.number: one.rows for one in delta.before.domains}
    for domain in (one for one in facts.domains if one.rows > sizes[one.number] and not one.grain):
        for label in (name for name in layout.labels if name in domain.columns):
            columns = [*(layout.strata.columns if layout.strata else []), label]
            if label in columns[:-1] or not {*columns} <= {*domain.columns}:
                continue
            now = domains.counts(warehouse.own(str(facts.storage)), domain, columns)
            keys = [*map(trees.column, columns)]
            gone = trees.select([*keys, -trees.column(SIGN)], delta.rows)
            earlier = trees.source(exp.union(now, gone, distinct=False), "earlier")
            if _has_new_rarity(delta, label, now):
                counted = trees.select([*keys, trees.named(GAIN, NET.name)], earlier, group_by=keys)
                layout.strata = _divided(delta, layout.strata, columns, counted.having(GAIN > 0))


def _has_new_rarity(delta: Delta, label: str, counts: exp.Select) -> bool:
    value = trees.column(label)
    sizes = trees.select(
        [value, trees.named(GAIN, NOW.name)], trees.source(counts, "c"), group_by=[value]
    )
    usual = delta.change.version.rows / delta.warehouse.count(sizes)
    join = exp.Join(
        this=trees.source(sizes, "sizes"), on=trees.all_of(delta.matching([label], "net", "sizes"))
    )
    tests = [NOW.eq(NET), trees.real(usual / RARE) > NOW]
    return bool(
        delta.warehouse.count(
            trees.select([NOW], trees.source(delta.net([label]), "net"), join, where=tests)
        )
    )


def _divided(
    delta: Delta, strata: Stratification | None, columns: list[str], counts: exp.Select
) -> Stratification:
    """Each part keeps the boost of the stratum that it was in."""
    warehouse, sources, steps = delta.warehouse, [trees.source(counts, "counts")], trees.integer(0)
    if strata:
        same = (
            trees.same(trees.column(n, "counts"), trees.column(stored_value(n), "strata"))
            for n in strata.columns
        )
        sources.append(
            exp.Join(
                this=trees.source(warehouse.own(strata.storage), "strata"), on=trees.all_of(same)
            )
        )
        steps = trees.column(STEPS, "strata")
    values = [trees.named(trees.column(name, "counts"), stored_value(name)) for name in columns]
    outputs = [*values, *sized(steps, NET, delta.before.version.rows)]
    warehouse.create(storage := storage_name("strata"), trees.select(outputs, *sources))
    if strata:
        warehouse.drop(warehouse.own(strata.storage))
    return Stratification(columns, storage, warehouse.count(warehouse.own(storage)))


def sized(steps: exp.Expr, rows: exp.Expr, table_rows: float) -> list[exp.Expr]:
    """A stratum's columns, after its values."""
    share = rows * doubled(steps) / trees.real(max(table_rows, 1))
    stored = {STEPS: exp.cast(steps, "TINYINT"), ROWS: rows, SHARE: share}
    return [trees.named(value, name) for name, value in stored.items()]


def follow(delta: Delta, layout: Layout, strata: Stratification, sample: exp.Table) -> None:
    """Call before the changed rows are drawn."""
    warehouse, total = delta.warehouse, max(delta.change.version.rows, 1)
    stored = trees.source(warehouse.own(strata.storage), "strata")
    # Even a row that came and went again must find its stratum.
    touched = trees.source(delta.touched(strata.columns), "touched")
    values = {stored_value(name): trees.column(name, "touched") for name in strata.columns}
    even = trees.real(0.5**0.5 / max(strata.rows, 1))  # the factor rounds a boost to the nearest
    warehouse.change(trees.delete(stored, trees.column(ROWS).eq(0)))  # emptied by the last change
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
    steps = exp.Ceil(this=trees.log2(trees.call("greatest", wanted, trees.real(1))))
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
