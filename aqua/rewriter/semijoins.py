"""Joins to an aggregate that only choose rows.

FROM sales JOIN (SELECT region AS r, sum(x) FROM sales GROUP BY 1 ... LIMIT 5) ON region = r
FROM sales WHERE region IN (SELECT region FROM sales GROUP BY 1 ... LIMIT 5)
"""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import comparable
from aqua.rewriter.block import SUBQUERY, Block, as_ref, marker, refs
from aqua.rewriter.decline import unsupported
from aqua.warehouse.base import Warehouse


def stand_ins(name: str, inner: Block) -> list[exp.Expr]:
    """What the columns of a joined aggregate are bound to."""
    if inner.keys or inner.having or inner.qualify or inner.is_cut or inner.sets:
        return [trees.column(str(position), name) for position in range(len(inner.outputs))]
    found = []
    for position, output in enumerate(inner.outputs):  # of the one row that there is
        inner.subqueries[f"{name}_{position}"] = replace(inner, outputs=[output])
        found.append(marker(SUBQUERY, f"{name}_{position}", []))
    return found


def dissolve(block: Block, name: str, inner: Block, warehouse: Warehouse) -> None:
    """Turn the join to `name` into a condition. It must be on the aggregate's only key."""
    if not inner.keys and not (inner.having or inner.qualify or inner.is_cut or inner.sets):
        return
    tests = [test for test in block.conditions if name in {alias for alias, _ in refs(test)}]
    matched = _matched(tests[0], name) if len(tests) == len(inner.keys) == 1 else None
    if (
        matched is None
        or inner.sets
        or block.sets
        or trees.bare(inner.outputs[matched[1]]) != inner.keys[0]
    ):
        raise unsupported("a join with an aggregate, but for one on its only key,")
    operand, position, null_safe = matched
    inner.subqueries[name] = replace(inner, outputs=inner.keys)
    test: exp.Expr = exp.In(this=trees.enclosed(operand.copy()), query=marker(SUBQUERY, name, []))
    if null_safe:
        inner.subqueries[f"{name}_null"] = replace(inner, outputs=[trees.is_null(inner.keys[0])])
        has_null = exp.In(this=exp.true(), query=marker(SUBQUERY, f"{name}_null", []))
        test = exp.or_(test, exp.and_(trees.is_null(operand), has_null))
    block.conditions[block.conditions.index(tests[0])] = test

    def same(node: exp.Expr) -> exp.Expr | None:
        return operand if as_ref(node) == (name, str(position)) and is_alike else None

    pair = as_ref(operand), as_ref(inner.keys[0])
    tables = block.tables | inner.tables
    fields = [
        one
        for ref in pair
        if ref and ref[0] in tables
        for one in warehouse.fields(tables[ref[0]])
        if one.name == ref[1]
    ]
    if len(fields) == 2 and not comparable(*fields):
        raise unsupported("a join with an aggregate on a key of another type")
    is_alike = len({ref and (tables.get(ref[0]), ref[1]) for ref in pair}) == 1 and all(pair)
    block.outputs = [trees.rewritten(tree, same) for tree in block.outputs]
    block.keys = list(dict.fromkeys(trees.rewritten(tree, same) for tree in block.keys))
    for item in block.order:
        item.set("this", trees.rewritten(item.this, same))
    if name in {alias for alias, _ in refs(*block.expressions)}:
        raise unsupported("a join that reads the values of an aggregate")


def _matched(test: exp.Expr, name: str) -> tuple[exp.Expr, int, bool] | None:
    """What a join compares with which of the aggregate's columns, and whether NULLs match."""
    null_safe = isinstance(test, exp.NullSafeEQ)
    if isinstance(test, exp.Or):  # a = b OR (a IS NULL AND b IS NULL)
        test, both = map(trees.bare, (test.left, test.right))
        if not (isinstance(test, exp.EQ) and isinstance(both, exp.And)):
            return None
        nulls = {trees.is_null(trees.bare(side)) for side in (test.left, test.right)}
        if not (null_safe := nulls == {trees.bare(both.left), trees.bare(both.right)}):
            return None
    if isinstance(test, exp.EQ | exp.NullSafeEQ):
        for one, other in ((test.left, test.right), (test.right, test.left)):
            ref = as_ref(other)
            if ref and ref[0] == name and name not in {alias for alias, _ in refs(one)}:
                return trees.bare(one), int(ref[1]), null_safe
    return None
