"""The rows of a UNION ALL as the source of one block.

    SELECT sum(x) FROM (SELECT a AS x FROM s WHERE paid UNION ALL SELECT b FROM t)
    SELECT sum($either(s.a, t.b)) FROM s | t WHERE $either(s.paid, true)

The block says what is computed for each group. Each branch of it is a plain block again.
"""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import EITHER, SUBQUERY, Block, Union, conjuncts, function_name, refs
from aqua.rewriter.decline import unsupported
from aqua.warehouse.base import Warehouse


def has_plain_rows(union: Union) -> bool:
    return not (union.limit is not None or union.offset or union.order) and not any(
        one.aggregated or one.is_cut or one.has_windows for one in union.branches
    )


def merged(union: Union, warehouse: Warehouse) -> Block:
    branches = [part for one in union.branches for part in split(one)]
    queries = [_bare_query(one, warehouse) for one in branches]
    whole = exp.union(*queries, distinct=False)
    common, *own = (warehouse.describe(warehouse.sql(query)) for query in (whole, *queries))
    outputs = []
    for at, column in enumerate(common):
        values = [
            one.outputs[at]
            if columns[at].type == column.type
            else exp.Cast(this=one.outputs[at].copy(), to=warehouse.data_type(column.type))
            for one, columns in zip(branches, own, strict=True)
        ]
        outputs.append(trees.call(EITHER, *values))
    tests = [trees.all_of(one.conditions or [exp.true()]) for one in branches]
    return Block(
        {alias: table for one in branches for alias, table in one.tables.items()},
        {alias: on for one in branches for alias, on in one.optional.items()},
        [trees.call(EITHER, *tests)],
        branches=[set(one.tables) for one in branches],
        outputs=outputs,
        names=branches[0].names,
        subqueries=branches[0].subqueries,
    )


def split(block: Block) -> list[Block]:
    """The block as it is for the rows of each branch. A plain block is its own only branch."""
    return [_branch(block, number) for number in range(len(block.branches))] or [block]


def picked(tree: exp.Expr, number: int) -> exp.Expr:
    """What an expression is on the rows of one branch."""
    return trees.rewritten(
        tree, lambda node: node.expressions[number] if function_name(node) == EITHER else None
    )


def _branch(block: Block, number: int) -> Block:
    others = set[str]().union(*block.branches) - block.branches[number]

    def each(expressions: list[exp.Expr]) -> list[exp.Expr]:
        return [picked(tree, number) for tree in expressions]

    tests = (part for test in each(block.conditions) for part in conjuncts(test))
    return replace(
        block,
        tables={alias: table for alias, table in block.tables.items() if alias not in others},
        optional={alias: each(on) for alias, on in block.optional.items() if alias not in others},
        conditions=[test for test in tests if test != exp.true()],
        branches=[],
        keys=[*map(trees.bare, each(block.keys))],
        having=each(block.having),
        qualify=each(block.qualify),
        outputs=each(block.outputs),
        order=[exp.Ordered(**one.args | {"this": picked(one.this, number)}) for one in block.order],
    )


def _bare_query(branch: Block, warehouse: Warehouse) -> exp.Select:
    """A query with the branch's column types."""
    fields = {
        (alias, one.name): one
        for alias, table in branch.tables.items()
        for one in warehouse.fields(table)
    }
    used, nodes = refs(*branch.outputs), [n for tree in branch.outputs for n in tree.walk()]
    if not used <= fields.keys() or any(function_name(node) == SUBQUERY for node in nodes):
        raise unsupported("a UNION ALL that selects a subquery or an outer column")
    # One branch's collation would apply to the rows of all.
    if any(isinstance(node, exp.Collate) for node in nodes) or any(
        fields[ref].is_collated for ref in used
    ):
        raise unsupported("a UNION ALL of collated text")
    sources = (trees.source(warehouse.table(t), alias) for alias, t in branch.tables.items())
    return trees.select(branch.outputs, *sources)
