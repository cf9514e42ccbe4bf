"""Drawing the rows of a Poisson sample.

A row's permanent number comes from a salted hash of its contents, so the same data and seed give
the same sample however the rows are stored.
"""

from collections.abc import Sequence

from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import stored_value
from aqua.kinds.sample.bands import band
from aqua.kinds.sample.layout import BOOST, LEVEL, Layout
from aqua.warehouse.base import Field, Warehouse
from synopses.levels import LEVELS_PER_HALVING

_LAST_LEVEL = 127
_TABLE, _STRATA = "whole", "strata"


def draw(
    warehouse: Warehouse,
    table: exp.Table,
    layout: Layout,
    seed: int,
    key: Sequence[Field] | None = None,
) -> exp.Select:
    """The sampled rows, as the layout stores them, with their levels and boosts.

    Rows that have the same `key` are kept or dropped together.
    """
    columns = layout.roles[0].columns
    sources, boost = _boosted(warehouse, table, layout)
    outputs = [trees.named(trees.column(name, _TABLE), stored) for name, stored in columns.items()]
    outputs.append(trees.named(exp.cast(boost, "TINYINT"), BOOST))
    identity = warehouse.hash(
        [warehouse.hashable(one, trees.column(one.name, _TABLE)) for one in key]
        if key
        else [trees.column(n, _TABLE) for n in columns]
    )

    def numbered(copy: exp.Expr, *conditions: exp.Expr) -> exp.Select:
        salts = [exp.cast(value, "BIGINT") for value in (trees.integer(seed), copy)]
        number = trees.named(warehouse.unit([identity, *salts]), "u")
        return trees.select([*outputs, number], *sources, where=conditions)

    rows: exp.Query = numbered(trees.integer(1))
    if key is None:
        # Identical rows would be kept or dropped together. Numbering the copies parts them.
        repeated = trees.select([identity], sources[0], group_by=[identity])
        copies = warehouse.scratch(repeated.having(trees.count() > 1))
        if warehouse.count(copies):
            is_copy = identity.isin(query=trees.select([exp.Star()], copies))
            position = exp.Window(this=exp.RowNumber(), partition_by=[identity.copy()])
            singles = numbered(trees.integer(1), is_copy.not_())
            rows = exp.union(singles, numbered(position, is_copy), distinct=False)

    u, rate = trees.column("u"), trees.real(layout.rate) * doubled(trees.column(BOOST))
    halvings = trees.call("log2", rate / trees.call("greatest", u, trees.real(1e-200)))
    level = trees.call(
        "least", exp.Floor(this=halvings * LEVELS_PER_HALVING), trees.integer(_LAST_LEVEL)
    )
    kept: list[exp.Expr] = [*map(trees.column, [*columns.values(), BOOST])]
    kept.append(trees.named(exp.cast(level, "TINYINT"), LEVEL))
    return trees.select(kept, trees.source(rows, "numbered"), where=[u < rate])


def doubled(times: exp.Expr) -> exp.Expr:
    """Two to a power, which is quicker by a shift."""
    one = exp.cast(trees.integer(1), "BIGINT")
    return trees.double(exp.BitwiseLeftShift(this=one, expression=times.copy()))


def _boosted(
    warehouse: Warehouse, table: exp.Table, layout: Layout
) -> tuple[list[exp.Expr], exp.Expr]:
    """A FROM clause, and each row's boost in it."""
    sources, boost = [trees.source(table, _TABLE)], band(layout.thresholds, _TABLE)
    if layout.strata is None:
        return sources, boost
    steps = trees.column(stored_value(BOOST), _STRATA)
    strata = trees.source(warehouse.own(layout.strata.storage), _STRATA)
    same = trees.all_of(
        exp.NullSafeEQ(
            this=trees.column(name, _TABLE), expression=trees.column(stored_value(name), _STRATA)
        )
        for name in layout.strata.columns
    )
    sources.append(exp.Join(this=strata, on=same))
    return sources, boost + steps
