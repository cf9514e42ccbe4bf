"""Simplifying left joins that cannot change the rows.

FROM sales LEFT JOIN stores USING (store)   -- where no column of stores is used
FROM sales

FROM sales LEFT JOIN stores USING (store)   -- where every sale has a store
FROM sales JOIN stores USING (store)
"""

from dataclasses import replace

from aqua.rewriter.block import Ref, refs
from aqua.rewriter.knowledge import Knowledge
from aqua.warehouse.model import Family


def simplify_left_joins(known: Knowledge) -> None:
    block = known.block
    for alias, tests in reversed(list(block.optional.items())):
        without = replace(block, optional=block.optional | {alias: []})
        is_used = alias in {owner for owner, _ in refs(*without.expressions)}
        if not is_used and known.is_key(alias, {key for _, (_, key) in known.ties(alias, tests)}):
            del block.optional[alias], block.tables[alias]
    for alias, tests in list(block.optional.items()):
        if len(tests) == 1 and any(_always_matches(known, *p) for p in known.ties(alias, tests)):
            block.conditions += block.optional.pop(alias)


def _always_matches(known: Knowledge, column: Ref, key: Ref) -> bool:
    """Whether the key takes every whole number that the column could."""
    whole = all(known.field(ref).family is Family.INTEGER for ref in (column, key))
    if not (whole and known.never_null(column) and known.is_key(key[0], {key[1]})):
        return False
    values, keys = known.range(column), known.range(key)
    if values is None or keys is None or not known.is_filled(key) or keys.magnitude > 2**53:
        return False
    is_dense = keys.high - keys.low + 1 == known.rows(key[0])
    return bool(is_dense and keys.low <= values.low and values.high <= keys.high)
