"""Carrying a table's facts across a change. Ranges only ever widen, which keeps them true."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.catalog.delta import GAIN, NET, NOW, Delta
from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, widened

# Added rows wear facts far less than removed ones, which leave ranges wider than they need be.
_WEAR_OF_ADDED = 0.2
_MOST_LOOKED_UP = 100_000  # rows, for the sake of a key that no synopsis rests on


def follow(delta: Delta, needed: Collection[frozenset[str]]) -> Facts:
    """`needed` are sets of columns that synopses take to be unique."""
    facts, change = delta.before, delta.change
    ranges, never_null = delta.extremes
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
        ranges=widened(facts.ranges, ranges),
        never_null=[name for name in facts.never_null if name in never_null],
        keys=sorted(key for key, count in repeats if not count),
        repeats=[(key, count) for key, count in repeats if count],
        domains=domains.adjust(delta.warehouse, facts, change.rows, GAIN) if facts.storage else [],
        life=0 if has_outgrown else facts.life - _WEAR_OF_ADDED * change.added - change.removed,
    )


def _is_cheap(delta: Delta, key: tuple[str, ...]) -> bool:
    is_small = delta.change.added <= _MOST_LOOKED_UP and not delta.change.is_remote
    return is_small or delta.is_apart(key) or key in delta.warehouse.declared_keys(delta.table)


def _more_repeats(delta: Delta, key: tuple[str, ...], repeats: int) -> int:
    """The rise in the number of rows that have the same key as an earlier one."""
    warehouse = delta.warehouse
    if not repeats and (not delta.change.added or key in warehouse.declared_keys(delta.table)):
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
