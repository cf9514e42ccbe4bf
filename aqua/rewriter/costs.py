"""Rough times for a block. They depend on no clock, so the same query is always judged alike."""

from collections.abc import Iterable

from sqlglot import exp

from aqua.rewriter.aggregates import QUANTILES
from aqua.rewriter.block import Ref, as_ref, equated, function_name, is_constant, refs
from aqua.rewriter.knowledge import Knowledge

_CALLS = (exp.Anonymous, exp.TimestampTrunc, exp.DateTrunc, exp.TimeToStr, exp.Extract, exp.Like)
_PASSING = 0.3  # the share of rows that filters are taken to let through
_OWN_SECONDS = 1e-3
_FETCH_SECONDS = 1e-7  # to fetch and sort one value of a quantile
# A sampled row costs more than a table's: its squares are summed too, and fewer threads share it.
_SAMPLE_SLOWDOWN = 2.5


def exact_seconds(known: Knowledge) -> tuple[float, float]:
    """Reading the largest table, and all the rest."""
    block = known.block
    if block.branches:
        scans, rests = zip(*map(exact_seconds, known.branches), strict=True)
        return sum(scans), sum(rests)
    if not block.tables:
        return 0.0, known.warehouse.costs.statement
    *others, largest = sorted(block.tables, key=known.rows)
    scan = known.rows(largest) * _row_seconds(known, len(others) + 4 * bool(block.per))
    return scan, known.warehouse.costs.statement + _scan_seconds(
        known, [*others, *known.in_subqueries]
    )


def lookup_seconds(known: Knowledge, column: Ref) -> float:
    """To find that a column lacks a value."""
    (alias, name), costs, facts = column, known.warehouse.costs, known.facts(column[0])
    indexed = (name,) in known.warehouse.declared_keys(known.tables[alias])
    is_quick = indexed or (facts and name in facts.clustered)
    return costs.statement + (
        0 if is_quick else known.rows(alias) * (costs.row + _value_seconds(known, column))
    )


def fixed_seconds(known: Knowledge, sums: int, scanned: Iterable[str], partners: int) -> float:
    """What an estimate takes on even the smallest level."""
    block, costs = known.block, known.warehouse.costs
    planning = costs.statement * (
        2 + partners / 2 + bool(block.keys) + len(block.sets) / 2 + sums / 4
    )
    own = _OWN_SECONDS * (
        1 + 2 * block.has_windows + _quantiles(known) + bool(block.having or block.is_cut) / 2
    )
    return own + planning + _scan_seconds(known, scanned)


def sampled_row_seconds(known: Knowledge, joins: int, probes: int) -> float:
    costs = known.warehouse.costs
    read = _row_seconds(known, joins) + costs.value
    probing = probes * (costs.probe or 0) * _passing(known)
    return _SAMPLE_SLOWDOWN * read + probing + _FETCH_SECONDS * _quantiles(known)


def is_probed(known: Knowledge, alias: str) -> bool:
    """Whether a few rows find their partners in this table by an index, and so do not scan it."""
    if known.warehouse.costs.probe is None or known.is_small(alias):
        return False
    block, indexed = known.block, known.warehouse.indexed(known.tables[alias])
    inner = (test for one in block.subqueries.values() for test in one.conditions)
    ties = known.ties(alias, [*block.conditions, *block.joins, *inner])
    return any(other in block.tables and name in indexed for (other, _), (_, name) in ties)


def _row_seconds(known: Knowledge, joins: int) -> float:
    """For each row of the table that is aggregated."""
    block, costs = known.block, known.warehouse.costs
    values = sum(_value_seconds(known, ref) for ref in refs(*block.expressions))
    if not values:
        return costs.row  # a bare count
    aggregates = set(block.aggregates)
    crowded = sum(bool(one.find(exp.Distinct)) for one in aggregates) * (2 if block.keys else 1)
    crowded += any(_is_varied(known, ref) for ref in filter(None, map(as_ref, block.keys)))
    later = (
        len(aggregates) * costs.aggregate
        + _calls(block.keys) * costs.function
        + len(block.keys) * max(len(block.sets), 1) * costs.lookup
        + _quantiles(known) * costs.sort
        + crowded * costs.crowded
    )
    first = (
        costs.row + values + _calls(block.conditions) * costs.function + 2 * joins * costs.lookup
    )
    return first + later * _passing(known)


def _passing(known: Knowledge) -> float:
    return 1 if all(map(equated, known.block.conditions)) else _PASSING


def _value_seconds(known: Knowledge, column: Ref) -> float:
    costs, is_text = known.warehouse.costs, known.field(column).type == "VARCHAR"
    return costs.sort if is_text and _is_varied(known, column) else costs.value


def _is_varied(known: Knowledge, column: Ref) -> bool:
    """Whether it has too many values for the catalog to list."""
    facts = None if known.is_small(column[0]) else known.facts(column[0])
    return bool(facts and not any(column[1] in domain.columns for domain in facts.domains))


def _calls(expressions: Iterable[exp.Expr]) -> int:
    return sum(not is_constant(call) for tree in expressions for call in tree.find_all(*_CALLS))


def _quantiles(known: Knowledge) -> int:
    calls = {node for tree in known.block.of_groups for node in tree.find_all(exp.AggFunc)}
    return sum(function_name(call) in QUANTILES for call in calls)


def _scan_seconds(known: Knowledge, aliases: Iterable[str]) -> float:
    """To read other tables whole, and ready them for a join."""
    costs, used = known.warehouse.costs, known.block.used
    return sum(
        costs.statement / 2
        + known.rows(alias)
        * (costs.row + 2 * costs.lookup + costs.value * sum(ref[0] == alias for ref in used))
        for alias in aliases
    )
