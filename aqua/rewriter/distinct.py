"""Reading COUNT(DISTINCT ...)."""

from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Block, Ref, as_ref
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


def tested(block: Block) -> list[exp.Expr]:
    """What a block of distinct counts computes on each row, besides the values that it counts."""
    calls = filter(None, map(counted, block.aggregates))
    return [*block.joins, *block.conditions, *block.keys, *(t for c in calls for t in c.conditions)]
