"""Rough times for a block. They depend on no clock, so the same query is always judged alike."""

from collections.abc import Iterable

from aqua.rewriter.aggregates import QUANTILES
from aqua.rewriter.block import function_name, is_aggregate, refs
from aqua.rewriter.knowledge import Knowledge

_OWN_SECONDS = 5e-4
# A sampled row costs more than a table's: its squares are summed too, and fewer threads share it.
_SAMPLE_SLOWDOWN = 2.5


def exact_seconds(known: Knowledge) -> float:
    block = known.block
    *others, largest = sorted(block.tables, key=known.rows)
    whole = known.rows(largest) * _row_seconds(known, len(others) + 4 * bool(block.per))
    return (
        known.warehouse.costs.statement
        + whole
        + _scan_seconds(known, [*others, *known.in_subqueries])
    )


def fixed_seconds(known: Knowledge, sums: int, scanned: Iterable[str], partners: int) -> float:
    """What an estimate takes on even the smallest level."""
    costs = known.warehouse.costs
    planning = costs.statement * (2 + partners + bool(known.block.keys) + sums / 4)
    return _OWN_SECONDS * (1 + known.block.has_windows) + planning + _scan_seconds(known, scanned)


def sampled_row_seconds(known: Knowledge, joins: int) -> float:
    return _SAMPLE_SLOWDOWN * (_row_seconds(known, joins) + known.warehouse.costs.value)


def _row_seconds(known: Knowledge, joins: int) -> float:
    """For each row of the table that is aggregated."""
    block, costs = known.block, known.warehouse.costs
    values = len(refs(*block.expressions))
    if not values:
        return 0.0  # a bare count, which the engine has at hand
    aggregates = {node for tree in block.of_groups for node in tree.walk() if is_aggregate(node)}
    sorts = sum(function_name(node) in QUANTILES for node in aggregates)
    lookups = joins + len(block.keys) * max(len(block.sets), 1)
    return (
        values * costs.value
        + len(aggregates) * costs.aggregate
        + lookups * costs.lookup
        + sorts * costs.sort
    )


def _scan_seconds(known: Knowledge, aliases: Iterable[str]) -> float:
    """To read other tables whole, and ready them for a join."""
    costs, blocks = known.warehouse.costs, (known.block, *known.block.inner.values())
    used = refs(*(tree for block in blocks for tree in block.expressions))
    return sum(
        costs.statement / 2
        + known.rows(alias) * (costs.lookup + costs.value * sum(ref[0] == alias for ref in used))
        for alias in aliases
    )
