"""Drawing the rows of a Poisson sample.

A row's permanent number comes from a salted hash of its contents, so the same data and seed give
the same sample however the rows are stored.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import LEVEL
from aqua.warehouse.base import Warehouse
from synopses.levels import LEVELS_PER_HALVING

_LAST_LEVEL = 127


def draw(
    warehouse: Warehouse,
    table: exp.Table,
    columns: Mapping[str, str],
    seed: int,
    rate: float,
    key: Sequence[str] | None = None,
) -> exp.Select:
    """The sampled rows with their levels, under the names that `columns` gives."""
    identity = warehouse.hash([trees.column(name) for name in key or columns])
    outputs = [trees.named(trees.column(name), stored) for name, stored in columns.items()]

    def numbered(copy: exp.Expr, *conditions: exp.Expr) -> exp.Select:
        salts = [exp.cast(value, "BIGINT") for value in (trees.integer(seed), copy)]
        number = trees.named(warehouse.unit([identity, *salts]), "u")
        return trees.select([*outputs, number], table, where=conditions)

    rows: exp.Query = numbered(trees.integer(1))
    if key is None:
        # Identical rows would be kept or dropped together. Numbering the copies parts them.
        repeated = trees.select([identity], table, group_by=[identity]).having(trees.count() > 1)
        copies = warehouse.scratch(repeated)
        if warehouse.count(copies):
            is_copy = identity.isin(query=trees.select([exp.Star()], copies))
            position = exp.Window(this=exp.RowNumber(), partition_by=[identity.copy()])
            singles = numbered(trees.integer(1), is_copy.not_())
            rows = exp.union(singles, numbered(position, is_copy), distinct=False)

    u = trees.column("u")
    halvings = trees.call("log2", trees.real(rate) / trees.call("greatest", u, trees.real(1e-300)))
    level = trees.call(
        "least", exp.Floor(this=halvings * LEVELS_PER_HALVING), trees.integer(_LAST_LEVEL)
    )
    kept = [*map(trees.column, columns.values()), trees.named(exp.cast(level, "TINYINT"), LEVEL)]
    return trees.select(kept, trees.source(rows, "numbered"), where=[u < trees.real(rate)])
