"""The clauses of a SELECT that are understood, and the items of its FROM."""

from collections.abc import Iterator

from sqlglot import exp

from aqua.rewriter.block import Block, Union
from aqua.rewriter.decline import Decline, unsupported

_SPOKEN = {"sample": "TABLESAMPLE", "pivots": "PIVOT", "laterals": "LATERAL", "on": "DISTINCT ON"}
_JOINS = {"", "INNER", "CROSS", "LEFT", "LEFT OUTER"}


def only(node: exp.Expr, parts: set[str]) -> None:
    for part, value in node.args.items():
        if value and part not in parts:
            raise unsupported(f"a query with {_SPOKEN.get(part, part.rstrip('_').upper())}")


def from_items(query: exp.Select) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    if not query.args.get("from_"):
        raise Decline("the query reads no table")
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
    unusual = options and (options.args.get("percent") or options.args.get("with_ties"))
    if (
        unusual
        or clause.args.get("offset")
        or not isinstance(value, exp.Literal)
        or not value.is_int
    ):
        raise unsupported("a LIMIT or OFFSET that is not a plain number")
    return int(value.name)
