"""Carrying a table's facts across a change. Ranges only ever widen, which keeps them true."""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.catalog.delta import GAIN, NET, NOW, Delta
from aqua.catalog.model import SMALL_TABLE_ROWS, Facts, widened


def follow(delta: Delta) -> Facts:
    facts, change = delta.before, delta.change
    ranges, never_null = delta.extremes
    repeats = [(key, 0) for key in facts.keys] + facts.repeats
    repeats = [(key, count + _more_repeats(delta, key, count)) for key, count in repeats]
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
        life=0 if has_outgrown else facts.life - change.added - change.removed,
    )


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
