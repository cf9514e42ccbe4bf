"""Carrying a table's facts across a change."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.catalog.delta import NET, NOW, Delta
from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, Range, widened
from aqua.catalog.profile import extremes, is_rising
from aqua.warehouse.change import GAIN

# Added rows wear facts far less than removed ones, which leave designs less apt.
_WEAR_OF_ADDED = 0.2
_FIRST_ROWS = 50_000
_MOST_LOOKED_UP = 100_000  # rows, for the sake of a key that no synopsis rests on


def follow(delta: Delta, needed: Collection[frozenset[str]]) -> Facts:
    """`needed` are sets of columns that synopses take to be unique."""
    facts, change = delta.before, delta.change
    ranges, never_null = _extremes(delta)
    repeats = [(key, 0) for key in facts.keys] + facts.repeats
    repeats = [
        (key, count + _more_repeats(delta, key, count))
        for key, count in repeats
        if any(columns.issuperset(key) for columns in needed) or _is_cheap(delta, key)
    ]
    # It can no longer be its own list of values.
    has_outgrown = facts.version.rows <= SMALL_TABLE_ROWS < change.version.rows
    return replace(
        facts,
        version=change.version,
        has_followed=True,
        ranges=ranges,
        never_null=never_null,
        keys=sorted(key for key, count in repeats if not count),
        repeats=[(key, count) for key, count in repeats if count],
        domains=domains.adjust(delta.warehouse, facts, change.rows) if facts.storage else [],
        life=0 if has_outgrown else facts.life - _WEAR_OF_ADDED * change.added - change.removed,
    )


def _extremes(delta: Delta) -> tuple[dict[str, Range], list[str]]:
    """A column is read again only if a removed row was at an end of its range, or NULL."""
    warehouse, table, (added, filled) = delta.warehouse, delta.table, delta.extremes
    ranges = widened(delta.before.ranges, added)
    never_null = {*delta.before.never_null} & {*filled}
    if delta.change.removed:
        # The oldest rows go all the time, and a range of ids or dates loses little by being wide.
        names = delta.fields.keys() - delta.before.clustered
        ends = _at_ends(ranges, names, *extremes(warehouse, table, delta.signed(-1), names))
        if ends:  # many ends, such as a quantity of 1, are common enough to show early
            first = trees.select([exp.Star()], warehouse.table(table)).limit(_FIRST_ROWS)
            ends -= _at_ends(ranges, names, *extremes(warehouse, table, first, names))
        if doubtful := {name for name, _ in ends}:
            found, filled = extremes(warehouse, table, only=doubtful)
            ranges = {name: one for name, one in ranges.items() if name not in doubtful} | found
            never_null |= {*filled}
    return ranges, [name for name in delta.fields if name in never_null]


def _at_ends(
    whole: dict[str, Range], names: set[str], ranges: dict[str, Range], filled: list[str]
) -> set[tuple[str, str]]:
    """The ends of columns' ranges that some rows reach, a NULL being one. As text, NaN is too."""
    return {(name, "null") for name in names.difference(filled)} | {
        (name, side)
        for name, ends in ranges.items()
        for side, end, limit in zip(Range._fields, ends, whole[name], strict=True)
        if repr(end) == repr(limit)
    }


def _is_cheap(delta: Delta, key: tuple[str, ...]) -> bool:
    is_small = delta.change.added <= _MOST_LOOKED_UP and not delta.change.is_remote
    return is_small or delta.is_apart(key) or key in delta.warehouse.declared_keys(delta.table)


def _more_repeats(delta: Delta, key: tuple[str, ...], repeats: int) -> int:
    """The rise in the number of rows that have the same key as an earlier one."""
    warehouse = delta.warehouse
    if not repeats and (not delta.change.added or key in warehouse.declared_keys(delta.table)):
        return 0
    if delta.is_apart(key[:1]) and is_rising(warehouse, delta.change.rows, key[0]):
        return 0
    present = [trees.is_null(trees.column(name)).not_() for name in key]
    touched = delta.net(key).where(*present)
    if not repeats:
        touched = touched.having(GAIN > 0)
    after, before = (trees.call("greatest", rows, trees.integer(1)) for rows in (NOW, NOW - NET))
    rise = trees.select(
        [exp.Sum(this=after - before)], trees.source(delta.counted(key, touched), "counted")
    )
    return int(warehouse.query(rise)[0][0] or 0)
