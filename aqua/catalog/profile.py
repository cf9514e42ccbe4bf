"""Establishing facts about a table by reading all of it."""

import math
from collections.abc import Collection, Sequence

from sqlglot import exp

from aqua import trees
from aqua.catalog.domains import build_domains
from aqua.catalog.model import Facts, Range
from aqua.catalog.survey import Survey
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Version
from aqua.warehouse.model import TableName

# A table is looked at afresh once so many times its rows have been removed, which keeps the cost of
# that in proportion to the change.
_LIFE, _SHORTEST_LIFE = 3, 20_000


def profile(survey: Survey, table: TableName, version: Version) -> Facts:
    """Call in the transaction in which the version was read."""
    warehouse = survey.warehouse
    ranges, never_null = extremes(warehouse, table)
    clustered, whole = survey.clustered(table), warehouse.table(table)
    keys = [
        key
        for key in survey.likely_keys(table)
        if key in warehouse.declared_keys(table)
        or (key[0] in clustered and is_rising(warehouse, whole, key[0]))
        or most_rows(warehouse, table, key) <= 1
    ]
    storage, domains = build_domains(survey, table)
    life = max(_LIFE * version.rows, _SHORTEST_LIFE)
    return Facts(table, version, ranges, never_null, keys, clustered, domains, storage, life=life)


def extremes(
    warehouse: Warehouse,
    table: TableName,
    some: exp.Query | None = None,
    only: Collection[str] | None = None,
) -> tuple[dict[str, Range], list[str]]:
    """The range of each numeric or temporal column that has values, and those that hold no NULL."""
    fields = [one for one in warehouse.fields(table) if only is None or one.name in only]
    outputs = [trees.count()]
    for field in fields:
        value = trees.column(field.name)
        outputs.append(trees.count(value))
        for end in (exp.Min(this=value.copy()), exp.Max(this=value.copy())):
            if field.family.numeric:
                outputs.append(trees.double(end))
            elif field.family.temporal:
                outputs.append(trees.double(trees.epoch(end)))
            else:
                outputs.append(exp.Null())
    source = trees.source(some or warehouse.table(table), "rows")
    [(rows, *found)] = warehouse.query(trees.select(outputs, source))
    ranges, never_null = {}, []
    for position, field in enumerate(fields):
        values, low, high = found[3 * position : 3 * position + 3]
        if low is not None and high is not None:
            ranges[field.name] = Range(low, high)
        elif values and field.family.temporal:  # an infinite date has no epoch
            ranges[field.name] = Range(-math.inf, math.inf)
        if values == rows:
            never_null.append(field.name)
    return ranges, never_null


def is_rising(warehouse: Warehouse, rows: exp.Table | exp.Query, column: str) -> bool:
    """Whether each value exceeds the one before, which shows quickly that no two are equal."""
    if not warehouse.traits.has_row_order:
        return False
    value = trees.column(column)
    is_higher = trees.named(value > exp.Window(this=trees.call("lag", value)), "is_higher")
    present = [trees.is_null(value).not_()]
    steps = trees.source(
        trees.select([is_higher], trees.source(rows, "rows"), where=present), "steps"
    )
    falls = trees.select([exp.true()], steps, where=[trees.column("is_higher").not_()])
    return not warehouse.query(falls.limit(1))


def most_rows(
    warehouse: Warehouse, table: TableName, key: Sequence[str], *, nulls: bool = False
) -> int:
    """The most rows that share values of these columns. An equality matches none that are NULL."""
    columns = [trees.column(name) for name in key]
    present = [] if nulls else [trees.is_null(column).not_() for column in columns]
    size = trees.named(trees.count(), "size")
    groups = trees.select([size], warehouse.table(table), where=present, group_by=columns)
    [(most,)] = warehouse.query(
        trees.select([exp.Max(this=trees.column("size"))], trees.source(groups, "g"))
    )
    return int(most or 0)
