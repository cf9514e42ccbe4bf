"""Reading COUNT(DISTINCT ...), and dropping a DISTINCT that changes nothing.

SELECT count(DISTINCT sale_id) FROM sales   -- where sale_id is a key
SELECT count(sale_id) FROM sales
"""

from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Ref, as_ref
from aqua.rewriter.knowledge import Knowledge


class Counted(NamedTuple):
    """The values of a column, on the rows that meet all the conditions."""

    column: Ref
    conditions: list[exp.Expr]


def counted(aggregate: exp.Expr) -> Counted | None:
    """What an aggregate counts, if it counts the distinct values of a column."""
    conditions = []
    if isinstance(aggregate, exp.Filter):
        conditions, aggregate = [aggregate.expression.this], aggregate.this
    if not (isinstance(aggregate, exp.Count) and isinstance(aggregate.this, exp.Distinct)):
        return None
    value, *others = map(trees.bare, aggregate.this.expressions)
    otherwise = value.args.get("default") or value.args.get("false") or exp.Null()
    if isinstance(value, exp.Case) and not value.this and len(value.args["ifs"]) == 1:
        value = value.args["ifs"][0]
    if isinstance(value, exp.If) and isinstance(otherwise, exp.Null):
        conditions, value = [*conditions, value.this], value.args["true"]
    column = as_ref(value)
    return Counted(column, conditions) if column and not others else None


def counted_columns(known: Knowledge) -> set[Ref | None]:
    """With None for any other aggregate."""
    return {found and found.column for found in map(counted, known.block.aggregates)}


def without_needless_distinct(known: Knowledge) -> Knowledge | None:
    """None if there is no such DISTINCT."""
    block, is_changed = known.block.copy(), False
    for node in () if block.per or block.branches else block.aggregates:
        found = counted(node)
        alias, name = found.column if found else ("", "")
        if alias in block.tables and known.is_key(alias, {name}) and known.keeps_rows(alias):
            call, is_changed = node.this if isinstance(node, exp.Filter) else node, True
            call.set("this", call.this.expressions[0])
    return known.of(block) if is_changed else None
