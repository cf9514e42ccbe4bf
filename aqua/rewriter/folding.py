"""Folding an outer query into the aggregate that it reads."""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import PER, Block, function_name, has_aggregate, is_aggregate, marker, refs
from aqua.rewriter.decline import unsupported


def filter_groups(block: Block, conditions: list[exp.Expr], *, after_windows: bool) -> None:
    """A condition on the keys alone can be tested on the rows instead."""
    for condition in conditions:
        if after_windows:
            block.qualify.append(condition)
        elif block.keys and not (block.sets or block.ceiling) and not has_aggregate(condition):
            (block.per_conditions if block.per else block.conditions).append(condition)
        else:
            block.having.append(condition)


def lift_limit(block: Block) -> None:
    """Take a LIMIT for a guard that cuts nothing off, which each answer must then confirm."""
    if block.offset or not block.limit:
        raise unsupported("a filter, sort or window over an OFFSET")
    block.ceiling, block.limit = min(block.limit, block.ceiling or block.limit), None


def totals_as_windows(query: exp.Select) -> None:
    """
    SELECT s / (SELECT sum(s) FROM v) FROM v
    SELECT s / sum(s) OVER () FROM v
    """
    source = query.args["from_"].this
    if query.args.get("where") or not isinstance(source, exp.Table):
        return
    for node in [node for item in query.expressions for node in item.find_all(exp.Subquery)]:
        inner = node.this
        parts = {part for part, value in inner.args.items() if value}
        if parts != {"expressions", "from_"} or inner.args["from_"].this != source:
            continue
        call = inner.expressions[0].unalias()
        if isinstance(call, exp.Sum | exp.Avg) and isinstance(call.this, exp.Column):
            node.replace(exp.Window(this=trees.call(call.sql_name(), call.this)))


def as_rows(inner: Block) -> Block:
    """An aggregate whose groups are the rows of an outer one, to be sampled whole.

    SELECT avg(n) FROM (SELECT count(*) AS n FROM sales GROUP BY customer)
    SELECT avg($per(0)) FROM sales, per customer
    """
    if (
        inner.per
        or inner.sets
        or inner.is_cut
        or inner.has_windows
        or inner.labels
        or inner.ceiling
        or not inner.keys
    ):
        raise unsupported("an aggregate of such aggregates")
    values: list[exp.Expr] = []

    def marked(node: exp.Expr) -> exp.Expr | None:
        if not is_aggregate(node):
            return None
        values.append(node.copy())
        return marker(PER, len(values) - 1, refs(node))

    return Block(
        inner.tables,
        inner.optional,
        inner.conditions,
        inner.branches,
        per=inner.keys,
        per_values=values,
        per_conditions=[trees.rewritten(test, marked) for test in inner.having],
        outputs=[trees.rewritten(tree, marked) for tree in inner.outputs],
        names=inner.names,
        subqueries=inner.subqueries,
    )


def as_windows(outer: Block, inner: Block) -> Block:
    """An aggregate of estimated groups, as windows over them. `outer` is bound to `as_rows`.

    SELECT year, avg(total) FROM (SELECT year, day, sum(x) AS total ...) GROUP BY year
    SELECT year, avg(sum(x)) OVER (PARTITION BY year) ... QUALIFY row_number() OVER (...) = 1
    """
    if outer.sets or outer.has_windows or outer.tables != inner.tables:
        raise unsupported("such an aggregate of aggregates")

    unmarked = outer.per_value

    def windowed(function: str, arguments: list[exp.Expr]) -> exp.Expr:
        call = trees.call(function, *(trees.rewritten(one, unmarked) for one in arguments))
        return exp.Window(
            this=call, partition_by=[trees.rewritten(k, unmarked) for k in outer.keys]
        )

    def substitute(node: exp.Expr) -> exp.Expr | None:
        if not is_aggregate(node):
            return unmarked(node)
        arguments = [part for part in node.iter_expressions() if not part.is_star]
        return windowed(function_name(node) or node.key, arguments)

    def each(expressions: list[exp.Expr]) -> list[exp.Expr]:
        return [trees.rewritten(tree, substitute) for tree in expressions]

    block = replace(
        inner,
        conditions=list(outer.conditions),
        having=[],
        qualify=[windowed("row_number", []).eq(1), *each(outer.having)],
        outputs=each(outer.outputs),
        names=outer.names,
        order=[exp.Ordered(**one.args | {"this": each([one.this])[0]}) for one in outer.order],
    )
    filter_groups(block, each(outer.per_conditions), after_windows=False)
    return block
