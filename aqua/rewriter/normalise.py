"""Bringing a query into normal form: names are bound, and derived tables and CTEs dissolved.

    SELECT y, sum(v) FROM (SELECT year(day) AS y, price * n AS v FROM sales) GROUP BY 1
    SELECT year(r0.day), sum(r0.price * r0.n) FROM sales AS r0 GROUP BY year(r0.day)

Only what is understood in full gets through. Where engines could bind a name in two ways, the
query is declined.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Block, conjuncts, has_aggregate, is_constant
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.scope import Scope
from aqua.warehouse.base import Warehouse

_SELECT_PARTS = {"expressions", "with_", "from_", "joins", "where", "group", "having"}
_SELECT_PARTS |= {"order", "limit", "offset"}
_SPOKEN = {"sample": "TABLESAMPLE", "pivots": "PIVOT", "laterals": "LATERAL", "windows": "WINDOW"}
_MOST_TABLES = 64


@dataclass(frozen=True)
class _Named:
    """A CTE, with those that were visible where it was written."""

    definition: exp.CTE
    visible: Mapping[str, _Named]


def normalise(tree: exp.Expr, warehouse: Warehouse) -> Block:
    if not has_aggregate(tree):
        raise Decline("the query has no aggregate to estimate")
    return _Normaliser(warehouse).block(tree, {})


def _only(node: exp.Expr, parts: set[str]) -> None:
    for part, value in node.args.items():
        if value and part not in parts:
            raise unsupported(f"a query with {_SPOKEN.get(part, part.rstrip('_').upper())}")


class _Normaliser:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._numbers = count()

    def block(self, query: exp.Expr, ctes: Mapping[str, _Named]) -> Block:
        if isinstance(query, exp.Subquery):
            _only(query, {"this", "alias"})
            return self.block(query.this, ctes)
        if not isinstance(query, exp.Select):
            raise unsupported(f"a query with {query.key.upper()}")
        _only(query, _SELECT_PARTS)
        ctes = self._with(query, ctes)
        scope = Scope(self._warehouse)
        inputs, join_conditions = [], []
        for item, join in _from_items(query):
            inner, name = self._source(item, ctes)
            inputs.append(inner)
            join_conditions += scope.add(name, inner, join)

        block = _merged(inputs)
        block.names, block.outputs = scope.outputs(query.expressions)
        if where := query.args.get("where"):
            join_conditions.append(scope.bind(where.this))
        filters = [part for condition in join_conditions for part in conjuncts(condition)]
        order = scope.order(query.args["order"]) if query.args.get("order") else []
        if block.aggregated:
            self._over_aggregate(query, block, filters, order)
        else:
            block.conditions += filters
            block.order = order
            self._group(query, block, scope)
        _cut(query, block)
        return block

    def _with(self, query: exp.Select, ctes: Mapping[str, _Named]) -> Mapping[str, _Named]:
        if clause := query.args.get("with_"):
            _only(clause, {"expressions"})
            for cte in clause.expressions:
                name = self._warehouse.normalise(cte.args["alias"].this)
                ctes = ChainMap({name: _Named(cte, ctes)}, dict(ctes))
        return ctes

    def _source(self, item: exp.Expr, ctes: Mapping[str, _Named]) -> tuple[Block, str | None]:
        """An item of FROM as a block, and the name it goes by."""
        alias = item.args.get("alias")
        label = alias.this if alias else None
        if isinstance(item, exp.Subquery):
            block = self.block(item, ctes)
        elif isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier):
            _only(item, {"this", "db", "catalog", "alias", "joins"})
            label = label or item.this
            named = None if item.db else ctes.get(self._warehouse.normalise(item.this))
            if named:
                block = self.block(named.definition.this, named.visible)
                self._rename(block, named.definition.args["alias"])
            else:
                block = self._table(item)
        else:
            raise unsupported("a query that reads from a function or a list of values")
        self._rename(block, alias)
        return block, label and self._warehouse.normalise(label)

    def _rename(self, block: Block, alias: exp.TableAlias | None) -> None:
        names = [self._warehouse.normalise(name) for name in alias.columns] if alias else []
        block.names[: len(names)] = names[: len(block.names)]

    def _table(self, item: exp.Table) -> Block:
        table = self._warehouse.resolve(item)
        if table is None:
            raise Decline(f"{item.name} is a view, or is not stored in this warehouse")
        number = next(self._numbers)
        if number >= _MOST_TABLES:
            raise unsupported(f"a join of more than {_MOST_TABLES} tables")
        names = [field.name for field in self._warehouse.fields(table)]
        outputs: list[exp.Expr] = [trees.column(name, f"r{number}") for name in names]
        return Block({f"r{number}": table}, outputs=outputs, names=list(names))

    def _group(self, query: exp.Select, block: Block, scope: Scope) -> None:
        group, having = query.args.get("group"), query.args.get("having")
        block.aggregated = bool(group or having) or any(map(has_aggregate, block.expressions))
        if group:
            _only(group, {"expressions", "all"})
            block.keys = [key for key in scope.keys(group) if not is_constant(key)]
        if having:
            _filter_groups(block, list(conjuncts(scope.bind(having.this, cautious=True))))

    def _over_aggregate(
        self, query: exp.Select, block: Block, filters: list[exp.Expr], order: list[exp.Ordered]
    ) -> None:
        """An outer query that only renames, computes, filters or sorts folds into the inner."""
        parts = [*query.expressions, query.args.get("order") or exp.Null()]
        if query.args.get("group") or query.args.get("having") or any(map(has_aggregate, parts)):
            raise unsupported("an aggregate of aggregates")
        if block.is_cut and (filters or (order and order != block.order)):
            raise unsupported("a filter or sort over a LIMIT")
        _filter_groups(block, filters)
        block.order = order or block.order


def _from_items(query: exp.Select) -> Iterator[tuple[exp.Expr, exp.Join | None]]:
    if not query.args.get("from_"):
        raise Decline("the query reads no table")
    first = query.args["from_"].this
    yield first, None
    for join in (*(first.args.get("joins") or ()), *(query.args.get("joins") or ())):
        style = " ".join(filter(None, [join.method, join.side, join.kind]))
        if style not in ("", "INNER", "CROSS"):
            raise unsupported(f"a query with {style} JOIN")
        _only(join, {"this", "on", "using", "kind"})
        if join.this.args.get("joins"):
            raise unsupported("a nested join")
        yield join.this, join


def _merged(inputs: list[Block]) -> Block:
    if len(inputs) == 1 and inputs[0].aggregated:
        return replace(inputs[0])
    block = Block()
    for inner in inputs:
        if inner.aggregated:
            raise unsupported("a join with an aggregate")
        if inner.is_cut:
            raise unsupported("an aggregate over a LIMIT")
        block.tables |= inner.tables
        block.conditions += inner.conditions
    return block


def _filter_groups(block: Block, conditions: list[exp.Expr]) -> None:
    """A condition on the keys alone can be tested on the rows instead."""
    for condition in conditions:
        on_keys = bool(block.keys) and not has_aggregate(condition)
        (block.conditions if on_keys else block.having).append(condition)


def _cut(query: exp.Select, block: Block) -> None:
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
