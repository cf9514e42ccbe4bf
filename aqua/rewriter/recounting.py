"""Other ways to write a distinct count, which other synopses can answer."""

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import PER, as_ref, marked
from aqua.rewriter.distinct import counted, counted_columns
from aqua.rewriter.knowledge import Knowledge


def spellings(known: Knowledge) -> list[Knowledge]:
    """The block itself is among them. The first that can be planned is tried first."""
    found = _without_needless_distinct(known), _as_distinct_count(known), known
    return list(filter(None, found))


def _as_distinct_count(known: Knowledge) -> Knowledge | None:
    """
    SELECT k, count(*) FROM (SELECT DISTINCT k, x FROM t) GROUP BY k
    SELECT k, count(DISTINCT x) FROM t GROUP BY k
    """
    if not known.block.per:
        return None
    block = known.block.copy()
    rest = [key for key in block.per if key not in block.keys]
    reads_values = marked(PER, *block.per_conditions, *block.keys, *block.of_groups)
    if len(rest) != 1 or not (column := as_ref(rest[0])) or reads_values or block.sets:
        return None
    for node in block.aggregates:
        if not isinstance(node, exp.Count):
            return None
        counts_rows = node.this is None or node.this.is_star or node.this.is_int
        if not (known.never_null(column) if counts_rows else as_ref(node.this) == column):
            return None
        node.set("this", exp.Distinct(expressions=[trees.bare(rest[0]).copy()]))
    block.conditions += block.per_conditions
    block.per, block.per_values, block.per_conditions = [], [], []
    return known.of(block)


def _without_needless_distinct(known: Knowledge) -> Knowledge | None:
    """
    SELECT count(DISTINCT sale_id) FROM sales   -- where sale_id is a key
    SELECT count(sale_id) FROM sales
    """
    if known.block.per or known.block.branches or not any(counted_columns(known)):
        return None
    block, is_changed = known.block.copy(), False
    for node in block.aggregates:
        found = counted(node)
        alias, name = found.column if found else ("", "")
        if alias in block.tables and known.is_key(alias, {name}) and known.keeps_rows(alias):
            call, is_changed = node.this if isinstance(node, exp.Filter) else node, True
            call.set("this", call.this.expressions[0])
    return known.of(block) if is_changed else None
