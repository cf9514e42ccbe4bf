"""Recording the values that a table's grouping columns take.

A sample cannot show that a group is absent. These lists can: they bound the groups that a query
could have. All of a table's domains share one table, where each fills only its own columns.
"""

from collections.abc import Iterator

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import SMALL_TABLE_ROWS, Domain
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Survey
from aqua.warehouse.base import Family, Field, TableName, Warehouse

HOUR, DAY = 3600, 86_400
_NUMBER = "domain"

# Columns with more values than these make groups too small for any sample to estimate.
_MOST_GLIMPSED = 8_000
_MOST_ROWS = 100_000


def stored_value(column: str) -> str:
    return f"value_{column}"


def stored_first(column: str) -> str:
    return f"first_{column}"


def stored_last(column: str) -> str:
    return f"last_{column}"


def build_domains(survey: Survey, table: TableName) -> tuple[str | None, list[Domain]]:
    """Store a table's domains, and return the name they are under. A small table is its own."""
    warehouse = survey.warehouse
    wanted = list(_wanted(survey, table)) if survey.rows(table) > SMALL_TABLE_ROWS else []
    if not wanted:
        return None, []
    storage, source = storage_name("domains"), warehouse.table(table)
    layout = {
        stored(name): name
        for columns, grain in wanted
        for name in columns
        for stored in ([stored_first, stored_last] if grain else [stored_value])
    }
    outputs = [trees.named(trees.column(name), stored) for stored, name in layout.items()]
    warehouse.create(
        storage, trees.select([trees.named(trees.integer(0), _NUMBER), *outputs], source).limit(0)
    )

    domains = []
    for number, (columns, grain) in enumerate(wanted):
        values = (
            _stretches(source, columns[0], grain)
            if grain
            else _combinations(warehouse, table, columns)
        )
        names = [_NUMBER, *values.named_selects]
        kept = warehouse.scratch(values.limit(_MOST_ROWS + 1))
        if (rows := warehouse.count(kept)) <= _MOST_ROWS:
            numbered = trees.select([trees.integer(number), exp.Star()], kept)
            numbered = numbered.order_by(*map(trees.column, names[1:]))  # to compress well
            target = exp.Schema(this=warehouse.own(storage), expressions=[*map(trees.name, names)])
            warehouse.query(exp.Insert(this=target, expression=numbered))
            domains.append(Domain(number, columns, rows, grain))
    return storage, domains


def _wanted(survey: Survey, table: TableName) -> Iterator[tuple[tuple[str, ...], int]]:
    """Sets of columns to list, each with its grain.

    Columns are listed together while their combinations stay few, since only then can a filter on
    one rule out values of another. Labels go first: they are what people group and filter by.
    """
    glimpse = survey.glimpse(table)
    most = min(_MOST_GLIMPSED, survey.rows(table) // 200)
    listable = []
    for name, seen in glimpse.columns.items():
        if seen.field.family is Family.TIMESTAMP and seen.distinct > most:
            yield from (((name,), grain) for grain in (DAY, HOUR))
        elif seen.field.family is not Family.OTHER and seen.distinct <= _MOST_GLIMPSED:
            listable.append(seen)

    together: tuple[str, ...] = ()
    for seen in sorted(listable, key=lambda seen: (seen.field.family.numeric, seen.distinct)):
        wider = (*together, seen.field.name)
        if not together or survey.combinations(table, wider) <= most:
            together = wider
        else:
            yield (seen.field.name,), 0
    if together:
        yield together, 0


def _combinations(warehouse: Warehouse, table: TableName, columns: tuple[str, ...]) -> exp.Select:
    fields = {field.name: field for field in warehouse.fields(table)}
    outputs = [trees.named(trees.column(name), stored_value(name)) for name in columns]
    keys = [key for name in columns for key in telling_apart(trees.column(name), fields[name])]
    return trees.select(outputs, warehouse.table(table), group_by=keys)


def telling_apart(value: exp.Expr, field: Field) -> list[exp.Expr]:
    """Keys that part any values which an expression could: 0.0 equals -0.0, but not as text."""
    zero = exp.case().when(value.eq(0), exp.cast(value, "TEXT"))
    return [value, zero] if field.is_float else [value]


def _stretches(source: exp.Table, name: str, grain: int) -> exp.Select:
    """The first and the last instant of each stretch of time."""
    value = trees.column(name)
    stretch = exp.Floor(this=trees.epoch(value) / trees.real(grain))
    ends = [
        trees.named(exp.Min(this=value), stored_first(name)),
        trees.named(exp.Max(this=value), stored_last(name)),
    ]
    # Infinite timestamps have no epoch either.
    return trees.select(ends, source, group_by=[stretch, trees.is_null(value)])


def read(storage: exp.Table, domain: Domain) -> exp.Select:
    """A domain's rows. A stretch of time gives two, whose values are its ends.

    Days and hours begin at different instants in different time zones, but a stretch no longer
    than one of them touches two at most, and so its ends show both.
    """
    chosen = [trees.column(_NUMBER).eq(domain.number)]
    if not domain.grain:
        return trees.select([exp.Star()], storage, where=chosen)
    [name] = domain.columns
    first, last = trees.column(stored_first(name)), trees.column(stored_last(name))
    sides = exp.values([(True,), (False,)], "sides", ["is_first"])
    either = exp.case().when(trees.column("is_first"), first).else_(last)
    outputs = [trees.named(either, stored_value(name)), first, last]
    return trees.select(outputs, storage, sides, where=chosen)
