"""Rough times for a block. They depend on no clock, so the same query is always judged alike."""

from collections.abc import Iterable

from aqua.rewriter.block import is_aggregate, refs
from aqua.rewriter.knowledge import Knowledge


def seconds_per_row(known: Knowledge, *, joins: int, sampled: bool = False) -> float:
    """For each row of the table that is aggregated."""
    block, costs = known.block, known.warehouse.costs
    values = len(refs(*block.expressions)) + sampled
    aggregates = {node for tree in block.outputs for node in tree.walk() if is_aggregate(node)}
    if not values:
        return 0.0  # a bare count, which the engine has at hand
    lookups = joins + len(block.keys)
    return values * costs.value + len(aggregates) * costs.aggregate + lookups * costs.lookup


def scan_seconds(known: Knowledge, aliases: Iterable[str]) -> float:
    """To read other tables whole, and ready them for a join."""
    costs, used = known.warehouse.costs, refs(*known.block.expressions)
    return sum(
        costs.statement / 2
        + known.rows(alias) * (costs.lookup + costs.value * sum(ref[0] == alias for ref in used))
        for alias in aliases
    )
