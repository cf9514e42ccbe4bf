"""Bringing a query into normal form: names are bound, and derived tables, CTEs and views dissolved.

    SELECT y, sum(v) FROM (SELECT year(day) AS y, price * n AS v FROM sales) GROUP BY 1
    SELECT year(r0.day), sum(r0.price * r0.n) FROM sales AS r0 GROUP BY year(r0.day)

Only what is understood in full gets through. Where engines could bind a name in two ways, the
query is declined.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from sqlglot import exp

from aqua import trees
from aqua.rewriter import branches, folding, semijoins
from aqua.rewriter.block import (
    SUBQUERY,
    Block,
    Union,
    conjuncts,
    has_aggregate,
    is_aggregate,
    is_constant,
    marker,
    refs,
)
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.functions import is_repeatable, mark_aggregates
from aqua.rewriter.scope import Scope
from aqua.rewriter.sources import cut, from_items, inline_windows, join_into, only
from aqua.rewriter.templates import parsed
from aqua.warehouse.base import Warehouse

_CLAUSES = {"with_", "order", "limit", "offset"}
_SELECT_PARTS = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "distinct"}
_MOST_TABLES = 64

_Input = tuple[Block, str | None, exp.Join | None]  # an item of FROM, its name, and its join


@dataclass(frozen=True)
class _Place:
    """What can be named where a query stands."""

    ctes: Mapping[str, tuple[exp.CTE, _Place]] = field(default_factory=dict)
    outer: Scope | None = None
    in_view: bool = False


class Normaliser:
    def __init__(self, warehouse: Warehouse, *, whole_keys: bool) -> None:
        """`whole_keys` chooses between the two readings of an aggregate of aggregates."""
        self.is_repeatable = True  # as far as views go
        self.met_choice = False
        self._whole_keys = whole_keys
        self._warehouse = warehouse
        self._numbers = count()
        self._subqueries: dict[str, Block] = {}

    def normalise(self, tree: exp.Expr) -> Block | Union:
        mark_aggregates(tree := tree.copy(), self._warehouse)
        return self._query(tree, _Place())

    def _query(self, query: exp.Expr, place: _Place) -> Block | Union:
        if isinstance(query, exp.Subquery):
            only(query, {"this", "alias", "joins"})
            found = self._query(query.this, place)
            return self._as_rows(found)  # a union in brackets has its own types
        if isinstance(query, exp.Union) and not query.args.get("distinct"):
            only(query, _CLAUSES | {"this", "expression"})
            return self._union(query, self._with(query, place))
        if not isinstance(query, exp.Select):
            raise unsupported(f"a query with {query.key.upper()}")
        inline_windows(query := query.copy())
        only(query, _CLAUSES | _SELECT_PARTS)
        place = self._with(query, place)
        items = [(*self._source(item, place), join) for item, join in from_items(query)]
        inputs = [(inner, name, join) for inner, name, join in items if isinstance(inner, Block)]
        if not items:
            return self._constants(query, place)
        if isinstance(union := items[0][0], Union) and len(items) == 1:
            return self._over_union(query, place, union, items[0][1])
        if len(inputs) < len(items):
            raise unsupported("a join with a UNION ALL that is aggregated, sorted or cut")
        block = self._select(query, place, inputs)
        cut(query, block)
        return block

    def _constants(self, query: exp.Select, place: _Place) -> Block:
        only(query, {"expressions", "with_"})
        if _aggregates(query) or _has(query, exp.Window):
            raise Decline("the query reads no table")
        names, outputs = self._scope(place).outputs(query.expressions)
        return Block(outputs=outputs, names=names, subqueries=self._subqueries)

    def _select(
        self,
        query: exp.Select,
        place: _Place,
        inputs: list[_Input],
    ) -> Block:
        first = inputs[0][0]
        if first.aggregated and not _aggregates(query):
            return self._over_groups(query, place, inputs)
        if first.aggregated and len(inputs) == 1:
            self.met_choice = True
            block = self._over_rows(query, place, [(folding.as_rows(first), *inputs[0][1:])])
            return block if self._whole_keys else folding.as_windows(block, first)
        return self._over_rows(query, place, inputs)

    def _over_rows(
        self,
        query: exp.Select,
        place: _Place,
        inputs: list[_Input],
    ) -> Block:
        scope, block, joined = self._scope(place), Block(subqueries=self._subqueries), {}
        for inner, name, join in inputs:
            is_left = join is not None and join.side == "LEFT"
            if inner.aggregated and not is_left:
                joined[label := f"q{next(self._numbers)}"] = inner
                inner = Block(outputs=semijoins.stand_ins(label, inner), names=inner.names)
            join_into(block, scope, inner, name, join)

        block.names, block.outputs = scope.outputs(query.expressions)
        filters = _bound(scope, query, "where")
        (block.per_conditions if block.per else block.conditions).extend(filters)
        block.order = scope.order(query.args["order"]) if query.args.get("order") else []
        self._group(query, block, scope)
        for label, inner in joined.items():
            semijoins.dissolve(block, label, inner, self._warehouse)
        if not block.tables:
            raise unsupported("a join of aggregates")
        return block

    def _group(self, query: exp.Select, block: Block, scope: Scope) -> None:
        group = query.args.get("group")
        block.aggregated = _aggregates(query)
        if distinct := query.args.get("distinct"):
            only(distinct, set())
            if any(map(has_aggregate, block.outputs)) or group:
                raise unsupported("DISTINCT over aggregates")
        if group or distinct:
            sets = scope.grouping_sets(group) if group else [[*map(trees.bare, block.outputs)]]
            keys = list(dict.fromkeys(key for one in sets for key in one))
            block.keys = [key for key in keys if len(sets) > 1 or not is_constant(key)]
            if len(sets) > 1:
                block.sets = [tuple(sorted({*map(keys.index, one)})) for one in sets]
            is_repeated = len({*block.sets}) < len(block.sets) or (block.sets and scope.blurs(keys))
            if is_repeated or any(map(is_constant, block.keys)):
                raise unsupported("a grouping set that is repeated or constant")
            if keys and not block.keys:  # with no rows there would be no group
                block.having.append(trees.count() > 0)
        folding.filter_groups(block, _bound(scope, query, "having"), after_windows=False)
        folding.filter_groups(block, _bound(scope, query, "qualify"), after_windows=True)

    def _over_groups(self, query: exp.Select, place: _Place, inputs: list[_Input]) -> Block:
        """An outer query that only renames, labels, computes, filters or sorts folds inwards."""
        (inner, name, _), *others = inputs
        scope, block = self._scope(place), inner.copy()
        scope.add(name, inner, None)
        for other in others:
            tests = join_into(block, scope, *other)
            is_plain = inner.keys and not (
                inner.per or inner.sets or inner.has_windows or inner.is_cut or inner.ceiling
            )
            if (
                not is_plain
                or other[0].aggregated
                or other[0].branches
                or len(other[0].tables) != 1
                or any(map(has_aggregate, tests))
            ):
                raise unsupported("a join with an aggregate, but for one on its keys,")
            block.labels[next(iter(other[0].tables))] = tests
        if not others:
            folding.totals_as_windows(query)
        block.names, block.outputs = scope.outputs(query.expressions)
        filters, later = _bound(scope, query, "where"), _bound(scope, query, "qualify")
        order = scope.order(query.args["order"]) if query.args.get("order") else []
        adds_windows = _has(query, exp.Window)
        if inner.is_cut and (filters or adds_windows or (order and order != inner.order)):
            folding.lift_limit(block)
        if adds_windows and (inner.qualify or (filters and inner.has_windows)):
            raise unsupported("a window over a filtered window")
        folding.filter_groups(block, filters, after_windows=inner.has_windows)
        folding.filter_groups(block, later, after_windows=True)
        block.order = order or block.order
        labelled = {
            ref
            for ref in refs(*block.of_groups)
            if ref[0] in block.labels.keys() - inner.labels.keys()
        }
        block.keys += [trees.column(column, alias) for alias, column in sorted(labelled)]
        return block

    def _union(self, query: exp.Union, place: _Place) -> Union:
        union = Union([])
        for side in (self._query(query.this, place), self._query(query.expression, place)):
            if isinstance(side, Union) and (side.limit is not None or side.offset):
                raise unsupported("a LIMIT on part of a UNION ALL")
            union.branches += side.branches if isinstance(side, Union) else [side]
        return self._sorted(query, place, union)

    def _over_union(
        self, query: exp.Select, place: _Place, inner: Union, name: str | None
    ) -> Union:
        """An outer query applies to each branch, and then sorts and cuts them together."""
        if _aggregates(query) or _has(query, exp.Window) or inner.limit is not None or inner.offset:
            raise unsupported("an aggregate, a window or a LIMIT over such a UNION ALL")
        tested = [*query.expressions, query.args.get("where") or exp.Null()]
        # The union gives a column one type, which a branch's own expression need not have.
        if not all(isinstance(one.unalias(), exp.Column | exp.Star | exp.Null) for one in tested):
            raise unsupported("a computation or filter over a UNION ALL")
        plain = query.copy()
        plain.set("order", None)
        names = inner.branches[0].names
        folded = [
            self._select(plain, place, [(replace(one, names=names), name, None)])
            for one in inner.branches
        ]
        is_same = folded[0].outputs == inner.branches[0].outputs
        if inner.order and not is_same and not query.args.get("order"):
            raise unsupported("a query over a sorted UNION ALL")
        return self._sorted(query, place, Union(folded, inner.order))

    def _sorted(self, query: exp.Expr, place: _Place, union: Union) -> Union:
        if order := query.args.get("order"):
            scope, names = self._scope(place), union.branches[0].names
            columns: list[exp.Expr] = [trees.column(str(i), "union") for i in range(len(names))]
            scope.add(None, Block(outputs=columns, names=names), None)
            scope.outputs([exp.Star()])
            union.order = scope.order(order)
            if not all(item.this in columns for item in union.order):
                raise unsupported("a UNION ALL that is sorted by an expression")
        cut(query, union)
        return union

    def _scope(self, place: _Place) -> Scope:
        return Scope(self._warehouse, place.outer, partial(self._subquery, place))

    def _subquery(self, place: _Place, query: exp.Expr, outer: Scope) -> exp.Expr:
        if not (query.find(exp.Table, exp.Column, exp.Window) or has_aggregate(query)):
            return query  # a constant, or a list of them
        inner = self._query(query, replace(place, outer=outer))
        if isinstance(inner, Union):
            raise unsupported("a UNION ALL in a subquery")
        if isinstance(query.parent, exp.Exists) and not inner.aggregated:
            inner.outputs = [trees.integer(1)]
        self._subqueries[name := f"q{next(self._numbers)}"] = inner
        outside = {ref for ref in refs(*inner.expressions) if ref[0] not in inner.tables}
        return marker(SUBQUERY, name, outside)

    def _with(self, query: exp.Expr, place: _Place) -> _Place:
        if clause := query.args.get("with_"):
            only(clause, {"expressions"})
            for cte in clause.expressions:
                name = self._warehouse.normalise(cte.args["alias"].this)
                place = replace(place, ctes={**place.ctes, name: (cte, place)})
        return place

    def _source(self, item: exp.Expr, place: _Place) -> tuple[Block | Union, str | None]:
        """An item of FROM in normal form, and the name it goes by."""
        alias = item.args.get("alias")
        label = alias.this if alias else None
        if isinstance(item, exp.Subquery):
            found = self._query(item, place)
        elif isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier):
            only(item, {"this", "db", "catalog", "alias", "joins"})
            label = label or item.this
            named = None if item.db else place.ctes.get(self._warehouse.normalise(item.this))
            if named:
                found = self._query(named[0].this, named[1])
                self._rename(found, named[0].args["alias"].columns)
            else:
                found = self._relation(item, place)
        else:
            raise unsupported("a query that reads from a function or a list of values")
        found = self._as_rows(found)
        self._rename(found, alias.columns if alias else [])
        return found, label and self._warehouse.normalise(label)

    def _as_rows(self, found: Block | Union) -> Block | Union:
        if isinstance(found, Union) and branches.has_plain_rows(found):
            return branches.merged(found, self._warehouse)
        return found

    def _rename(self, found: Block | Union, columns: list[exp.Identifier]) -> None:
        block = found.branches[0] if isinstance(found, Union) else found
        names = [self._warehouse.normalise(name) for name in columns]
        block.names = [*names, *block.names[len(names) :]][: len(block.names)]

    def _relation(self, item: exp.Table, place: _Place) -> Block | Union:
        warehouse, number = self._warehouse, next(self._numbers)
        if number >= _MOST_TABLES:
            raise unsupported(f"a query on more than {_MOST_TABLES} tables")
        if table := warehouse.resolve(item, in_view=place.in_view):
            names = [field.name for field in warehouse.fields(table)]
            outputs: list[exp.Expr] = [trees.column(name, f"r{number}") for name in names]
            return Block({f"r{number}": table}, outputs=outputs, names=list(names))
        if (definition := warehouse.view(item, in_view=place.in_view)) is None:
            problem = f"{item.name} is not a stored table or view of this warehouse"
            raise Decline(warehouse.obstacle(item) or problem)
        tokens = warehouse.dialect.tokenize(definition)
        self.is_repeatable &= is_repeatable(tokens, warehouse)
        view = parsed(tokens, definition, warehouse)
        if not isinstance(view, exp.Create):
            raise Decline(f"Aqua cannot parse the view {item.name}")
        mark_aggregates(view, warehouse)
        found = self._query(view.expression, _Place(in_view=True))
        self._rename(found, view.this.expressions)
        return found


def _has(query: exp.Select, *kinds: type[exp.Expr]) -> bool:
    """Whether the query itself, apart from its subqueries, has such a node."""
    return any(node.parent_select is query for node in query.find_all(*kinds))


def _aggregates(query: exp.Select) -> bool:
    clauses = (query.args.get(part) for part in ("group", "having", "distinct"))
    return any(clauses) or any(is_aggregate(n) and n.parent_select is query for n in query.walk())


def _bound(scope: Scope, query: exp.Select, part: str) -> list[exp.Expr]:
    clause = query.args.get(part)
    return list(conjuncts(scope.bind(clause.this, cautious=part != "where"))) if clause else []
