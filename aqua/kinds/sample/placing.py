"""The order in which a sample's rows are stored, so that a scan can skip most of them.

The smallest levels come first, together. The rest are cut into a few calendar periods, since most
filters name one. Within each part, small levels come first and then rows go by time.
"""

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import LEVEL
from aqua.warehouse.base import Warehouse
from synopses.levels import LEVELS_PER_HALVING

_PERIODS = ("day", "month", "quarter", "year")
_MOST_PERIODS, _PERIOD_ROWS = 12, 400_000
_FIRST_ROWS = 120_000  # about what the engine reads in one piece


def storage_order(warehouse: Warehouse, rows: exp.Table, time: str | None) -> list[exp.Expr]:
    halving = exp.Floor(this=trees.column(LEVEL) / LEVELS_PER_HALVING)
    if time is None:
        return [halving.desc()]
    order: list[exp.Expr] = [halving.desc(), trees.column(time)]
    size = warehouse.count(rows)
    if (most := min(size // _PERIOD_ROWS, _MOST_PERIODS)) < 2:
        return order
    periods = [trees.call("date_trunc", exp.convert(one), trees.column(time)) for one in _PERIODS]
    [counts] = warehouse.query(trees.select(map(trees.count_distinct, periods), rows))
    fitting = [period for period, count in zip(periods, counts, strict=True) if count <= most]
    is_large = halving < (size // _FIRST_ROWS).bit_length()
    return [*(exp.case().when(is_large, one).asc(nulls_first=True) for one in fitting[:1]), *order]
