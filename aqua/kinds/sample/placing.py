"""The order in which a sample's rows are stored, so that a scan can skip most of them.

The smallest levels come first, together. The rest are cut into a few calendar periods, since most
filters name one. Within each part, small levels come first and then rows go by time.
"""

from sqlglot import exp

from aqua import trees
from aqua.catalog.store import storage_name
from aqua.kinds.sample import joins
from aqua.kinds.sample.layout import BOOST, CAPPED, LEVEL, Layout
from aqua.warehouse.base import Warehouse
from synopses.levels import LEVELS_PER_HALVING

_PERIODS = ("day", "month", "quarter", "year")
_MOST_PERIODS, _PERIOD_ROWS = 12, 400_000
_FIRST_ROWS = 120_000  # about what the engine reads in one piece
_LOOSE_SHARE, _LOOSE_ROWS = 0.2, 20_000


def store(warehouse: Warehouse, rows: exp.Table | exp.Select, layout: Layout) -> str:
    """Put joined rows in a new table. Columns that are constant so far are there for later rows."""
    constant = {joins.flag(role): exp.true() for role in layout.roles[1:] if not role.flag}
    outputs = [exp.Star(), *(trees.named(value, name) for name, value in constant.items())]
    stored = trees.select(outputs, trees.source(in_order(warehouse, rows, layout), "in_order"))
    warehouse.create(
        storage := storage_name("sample"), stored, [LEVEL, *filter(None, [_time(layout)])]
    )
    return storage


def in_order(warehouse: Warehouse, rows: exp.Table | exp.Select, layout: Layout) -> exp.Select:
    names = [*joins.stored_names(layout.roles), BOOST, *[CAPPED] * bool(layout.cap), LEVEL]
    query = trees.select(map(trees.column, names), trees.source(rows, "rows"))
    return query.order_by(*order(warehouse, rows, layout))


def disorder(added: int) -> int:
    """What rows that were added together count as. Being in order, many cost a scan little more."""
    return min(added, _LOOSE_ROWS // 2)


def is_disordered(rows: int, loose: int) -> bool:
    """Whether so many rows are out of place that answers would be noticeably slower."""
    return loose > max(_LOOSE_SHARE * rows, _LOOSE_ROWS)


def order(warehouse: Warehouse, rows: exp.Table | exp.Select, layout: Layout) -> list[exp.Expr]:
    time = _time(layout)
    halving = exp.Floor(this=trees.column(LEVEL) / LEVELS_PER_HALVING)
    if time is None:
        return [halving.desc()]
    within: list[exp.Expr] = [halving.desc(), trees.column(time)]
    size = warehouse.count(rows)
    if (most := min(size // _PERIOD_ROWS, _MOST_PERIODS)) < 2:
        return within
    periods = [trees.call("date_trunc", exp.convert(one), trees.column(time)) for one in _PERIODS]
    [counts] = warehouse.query(
        trees.select(map(trees.count_distinct, periods), trees.source(rows, "rows"))
    )
    fitting = [period for period, count in zip(periods, counts, strict=True) if count <= most]
    is_large = halving < (size // _FIRST_ROWS).bit_length()
    return [*(exp.case().when(is_large, one).asc(nulls_first=True) for one in fitting[:1]), *within]


def _time(layout: Layout) -> str | None:
    return layout.time if layout.time in joins.stored_names(layout.roles) else None
