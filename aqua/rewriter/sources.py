"""The clauses of a SELECT that are understood, and the items of its FROM."""

from collections.abc import Iterator

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Block, Union, as_ref, conjuncts, equated
from aqua.rewriter.decline import unsupported
from aqua.rewriter.scope import Scope

_SPOKEN = {"sample": "TABLESAMPLE", "pivots": "PIVOT", "laterals": "LATERAL", "on": "DISTINCT ON"}
_JOINS = {"", "INNER", "CROSS", "LEFT", "LEFT OUTER"}


def only(node: exp.Expr, parts: set[str]) -> None:
    for part, value in node.args.items():
        if value and part not in parts:
            raise unsupported(f"a query with {_SPOKEN.get(part, part.rstrip('_').upper())}")


def from_items(query: exp.Select) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    if query.args.get("from_"):
        yield from _chain(query.args["from_"].this, query.args.get("joins") or [])


def _chain(first: exp.Expr, joins: list[exp.Join]) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    joins = [*(first.args.get("joins") or ()), *joins]
    if _is_bracketed_join(first):
        only(first, {"this", "joins"})
        yield from _chain(first.this, joins)
        return
    yield first, None
    for join in joins:
        style = " ".join(filter(None, [join.method, join.side, join.kind]))
        if style not in _JOINS:
            raise unsupported(f"a query with {style} JOIN")
        only(join, {"this", "on", "using", "kind", "side"})
        if join.this.args.get("joins") or _is_bracketed_join(join.this):
            raise unsupported("a nested join")
        yield join.this, join


def _is_bracketed_join(item: exp.Expr) -> bool:
    inner = item.this if isinstance(item, exp.Subquery) else None
    if isinstance(inner, exp.Subquery):
        return bool(inner.args.get("joins")) or _is_bracketed_join(inner)
    return isinstance(inner, exp.Table)


def join_into(
    block: Block, scope: Scope, inner: Block, name: str | None, join: exp.Join | None
) -> list[exp.Expr]:
    """Bring an item of FROM into a block, and return the conditions that join it."""
    if inner.is_cut or inner.has_windows:
        raise unsupported("an aggregate over a LIMIT or a window")
    if inner.branches and block.branches:
        raise unsupported("a join of two unions")
    tests = [part for test in scope.add(name, inner, join) for part in conjuncts(test)]
    if join is not None and join.side == "LEFT":
        keys = [
            ref
            for pair in filter(None, map(equated, tests))
            for ref in pair
            if ref[0] in inner.tables
        ]
        if (
            len(inner.tables) != 1
            or inner.aggregated
            or inner.branches
            or not (keys or all(map(as_ref, inner.outputs)))
        ):
            raise unsupported("a LEFT JOIN to anything but one table")
        for alias, key in keys[:1]:
            scope.null_unless(trees.is_null(trees.column(key, alias)).not_(), len(inner.outputs))
        block.optional[next(iter(inner.tables))] = [*tests, *inner.conditions] or [exp.true()]
    else:
        block.optional |= inner.optional
        block.conditions += [*inner.conditions, *tests]
        block.branches += inner.branches
        block.per += inner.per
        block.per_values += inner.per_values
        block.per_conditions += inner.per_conditions
    block.tables |= inner.tables
    return tests


def inline_windows(query: exp.Select) -> None:
    """Write out the windows that a WINDOW clause names."""
    named = {window.name.lower(): window for window in query.args.get("windows") or ()}
    for window in query.find_all(exp.Window):
        for _ in named:  # one may build on another
            if window.parent_select is not query or not (base := named.get(window.alias.lower())):
                break
            window.set("alias", None)
            for part in ("partition_by", "order", "spec", "alias"):
                if not window.args.get(part):
                    window.set(part, base.copy().args.get(part))
    query.set("windows", None)


def cut(query: exp.Expr, block: Block | Union) -> None:
    """Apply the query's LIMIT and OFFSET after any that the block has."""
    limit, offset = (_row_count(query.args.get(part)) for part in ("limit", "offset"))
    if offset:
        block.offset += offset
        block.limit = block.limit and max(block.limit - offset, 0)
    if limit is not None:
        block.limit = limit if block.limit is None else min(block.limit, limit)


def _row_count(clause: exp.Expr | None) -> int | None:
    if clause is None:
        return None
    options = clause.args.get("limit_options")
    value = clause.args.get("count") if isinstance(clause, exp.Fetch) else clause.expression
    while isinstance(value, exp.Paren) or (
        isinstance(value, exp.Cast) and value.to.is_type(*exp.DataType.INTEGER_TYPES)
    ):
        value = value.this
    if value is None or value.sql().upper() in ("NULL", "ALL"):
        return None
    unusual = options and (options.args.get("percent") or options.args.get("with_ties"))
    if (
        unusual
        or clause.args.get("offset")
        or not (isinstance(value, exp.Literal) and value.is_int)
    ):
        raise unsupported("a LIMIT or OFFSET that is not a plain number")
    return int(value.name)
