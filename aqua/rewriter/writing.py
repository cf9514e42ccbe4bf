"""Writing a block back as a query that gives its exact answer."""

from collections.abc import Callable, Iterable

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import (
    EITHER,
    PER,
    RANK,
    SUBQUERY,
    Block,
    function_name,
    has_aggregate,
    is_aggregate,
    refs,
)
from aqua.rewriter.decline import unsupported

Relation = Callable[[str], exp.Table | exp.Select]  # what to read for an alias


def as_query(block: Block, relation: Relation) -> exp.Select:
    if (
        block.per
        or block.sets
        or block.qualify
        or block.has_windows
        or block.ceiling
        or block.labels
    ):
        raise unsupported("a subquery with windows, grouping sets or aggregates of aggregates")
    if any(function_name(node) == EITHER for tree in block.expressions for node in tree.walk()):
        raise unsupported("a subquery on a UNION ALL")
    sources = joined(block, block.tables, relation)
    query = trees.select(block.outputs, *sources, where=block.conditions, group_by=block.keys)
    # With no keys, and no aggregate left among its outputs, it must still give one row.
    is_total = block.aggregated and not (block.keys or any(map(has_aggregate, block.outputs)))
    if having := [*block.having, *[trees.count() >= 0] * is_total]:
        query.set("having", exp.Having(this=trees.all_of(having)))
    if block.order:
        query.set("order", exp.Order(expressions=[item.copy() for item in block.order]))
    query = query if block.limit is None else query.limit(block.limit)
    return with_subqueries(query.offset(block.offset) if block.offset else query, block, relation)


def joined(block: Block, aliases: Iterable[str], relation: Relation) -> list[exp.Expr]:
    """Items of FROM. Those that are left joined come last, since they may look at any other."""
    items = {alias: trees.source(relation(alias), alias) for alias in aliases}
    return [item for alias, item in items.items() if alias not in block.optional] + [
        exp.Join(this=items[alias], side="LEFT", on=trees.all_of(tests))
        for alias, tests in block.optional.items()
        if alias in items
    ]


def with_subqueries(
    query: exp.Select,
    block: Block,
    relation: Relation,
    adapt: Callable[[exp.Expr], exp.Expr] = trees.bare,
) -> exp.Select:
    """Write out a query's subqueries and ranks, in place, and `adapt` each subquery."""
    for node in list(query.find_all(exp.Anonymous)):
        if function_name(node) == SUBQUERY:
            inner = adapt(as_query(block.subqueries[node.expressions[0].name], relation))
            node.replace(inner if isinstance(node.parent, exp.Exists) else exp.Subquery(this=inner))
    for node in list(query.find_all(exp.Anonymous)):
        if node.name == RANK:
            node.replace(trees.rank(node.expressions))
    return query


def key(index: int) -> exp.Column:
    return trees.column(f"k{index}")


def named_keys(block: Block) -> list[exp.Expr]:
    return [trees.named(one, key(index).name) for index, one in enumerate(block.keys)]


def on_keys(
    block: Block, tree: exp.Expr, aggregate: Callable[[exp.Expr], exp.Expr] = trees.bare
) -> exp.Expr:
    """An expression for each group, as one on rows that have a column for each `key`."""

    def substitute(node: exp.Expr) -> exp.Expr | None:
        if node in block.keys:
            return key(block.keys.index(node))
        if function_name(node) == SUBQUERY and refs(node):
            raise unsupported("a subquery on the keys")
        if is_aggregate(node):
            return aggregate(node)
        if isinstance(node, exp.Column) or function_name(node) == PER:
            raise unsupported("a column that is spelt unlike its key")
        return None

    return trees.rewritten(tree, substitute)


def by_keys(block: Block, outputs: Iterable[exp.Expr], rows: exp.Query) -> exp.Select:
    """Such rows, grouped as the block's are."""
    sets = [exp.Tuple(expressions=[*map(key, one)]) for one in block.sets]
    keys = [exp.GroupingSets(expressions=sets)] if sets else map(key, range(len(block.keys)))
    return trees.select(outputs, trees.source(rows, "sampled"), group_by=keys)
