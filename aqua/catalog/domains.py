"""Recording the values that a table's grouping columns take.

A sample cannot show that a group is absent. These lists can: they bound the groups that a query
could have. All of a table's domains share one table, where each fills only its own columns.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import SMALL_TABLE_ROWS, Domain, Facts
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Survey
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import GAIN, SIGN
from aqua.warehouse.model import Family, Field, TableName

HOUR, DAY = 3600, 86_400
_NUMBER, _ROWS = "domain", "rows"  # the second shows when a delete has taken a value's last row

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
    counts = [trees.named(exp.cast(trees.integer(0), "BIGINT"), one) for one in (_NUMBER, _ROWS)]
    warehouse.create(storage, trees.select([*counts, *outputs], source).limit(0), [_NUMBER])

    domains = []
    for number, (columns, grain) in enumerate(wanted):
        domain = Domain(number, columns, 0, grain)
        values = _listed(warehouse, table, domain, source, trees.count())
        kept = warehouse.scratch(values.limit(_MOST_ROWS + 1))
        if (rows := warehouse.count(kept)) <= _MOST_ROWS:
            names = [*map(trees.column, values.named_selects)]
            in_order = trees.select(names, kept).order_by(*names)  # to compress well
            warehouse.change(trees.insert(warehouse.own(storage), in_order))
            domains.append(domain._replace(rows=rows))
    return storage, domains


def adjust(warehouse: Warehouse, facts: Facts, changed: exp.Query) -> list[Domain]:
    """Take in changed rows."""
    storage = warehouse.own(str(facts.storage))
    fields = {field.name: field for field in warehouse.fields(facts.table)}
    for domain in facts.domains:
        values = _listed(warehouse, facts.table, domain, changed, GAIN)
        old, new = trees.sides(values.named_selects)
        updated: dict[str, exp.Expr] = {_ROWS: old[_ROWS] + new[_ROWS]}
        on: list[exp.Expr] = [old[_NUMBER].eq(domain.number)]
        for name in domain.columns:
            stored = stored_first(name) if domain.grain else stored_value(name)
            keys = (_keys(side[stored], fields[name], domain.grain) for side in (old, new))
            on += map(trees.same, *keys)
            if domain.grain:
                for end, pick in ((stored_first(name), "least"), (stored_last(name), "greatest")):
                    updated[end] = trees.call(pick, old[end], new[end])
        # A value that came and went is left out. A stretch may have new ends with as many rows.
        is_wanted = exp.true() if domain.grain else GAIN.neq(0)
        warehouse.change(
            trees.merge(
                trees.source(storage, "old"),
                trees.source(values.having(is_wanted), "new"),
                on,
                updated=updated,
                inserted=new,
            )
        )
    number = trees.column(_NUMBER)
    warehouse.change(trees.delete(storage, trees.column(_ROWS).eq(0)))
    sizes: dict[int, int] = dict(
        warehouse.query(trees.select([number, trees.count()], storage, group_by=[number]))
    )
    if outgrown := [one for one, rows in sizes.items() if rows > _MOST_ROWS]:
        warehouse.change(trees.delete(storage, number.isin(*outgrown)))
    kept = (one for one in facts.domains if one.number not in outgrown)
    return [one._replace(rows=sizes.get(one.number, 0)) for one in kept]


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


def _listed(
    warehouse: Warehouse,
    table: TableName,
    domain: Domain,
    rows: exp.Table | exp.Query,
    count: exp.Expr,
) -> exp.Select:
    """Each combination of values, or the first and the last instant of each stretch of time."""
    fields = {field.name: field for field in warehouse.fields(table)}
    outputs, keys = [trees.named(trees.integer(domain.number), _NUMBER)], []
    for name in domain.columns:
        keys += _keys(value := trees.column(name), fields[name], domain.grain)
        if domain.grain:
            outputs.append(trees.named(exp.Min(this=value.copy()), stored_first(name)))
            outputs.append(trees.named(exp.Max(this=value.copy()), stored_last(name)))
        else:
            outputs.append(trees.named(value, stored_value(name)))
    outputs.append(trees.named(count, _ROWS))
    return trees.select(outputs, trees.source(rows, "listed"), group_by=keys)


def _keys(value: exp.Expr, field: Field, grain: int) -> list[exp.Expr]:
    if not grain:
        return telling_apart(value, field)
    # Infinite timestamps have no epoch either.
    return [exp.Floor(this=trees.epoch(value) / trees.real(grain)), trees.is_null(value)]


def telling_apart(value: exp.Expr, field: Field) -> list[exp.Expr]:
    """Keys that part any values which an expression could: 0.0 and -0.0, or 1.0 and 1.00."""
    text = exp.cast(value, "TEXT")
    if field.type == "DECIMAL":
        return [value, text]
    return [value, exp.case().when(value.eq(0), text)] if field.is_float else [value]


def counts(storage: exp.Table, domain: Domain, columns: Sequence[str]) -> exp.Select:
    """Each of a domain's rows, as some of its columns and how many of the table's it stands for."""
    values = [trees.named(trees.column(stored_value(name)), name) for name in columns]
    chosen = [trees.column(_NUMBER).eq(domain.number)]
    return trees.select([*values, trees.named(trees.column(_ROWS), SIGN)], storage, where=chosen)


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
