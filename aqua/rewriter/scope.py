"""What the names in one SELECT stand for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import chain, combinations, islice, product
from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import (
    PER,
    SUBQUERY,
    Block,
    has_aggregate,
    is_aggregate,
    is_constant,
    marked,
)
from aqua.rewriter.decline import Decline, unsupported
from aqua.warehouse.base import Warehouse

# Substituting one alias into another, level upon level, can double an expression each time.
_MOST_NODES = 100_000
_MOST_SETS = 64

_OPAQUE = {
    exp.Lambda: "a lambda",
    exp.Comprehension: "a list comprehension",
    exp.Columns: "COLUMNS(...)",
    exp.Dot: "a struct field or chained call",
    exp.PositionalColumn: "a column named by position",
    exp.Explode: "UNNEST",
    exp.Unnest: "UNNEST",
}
_OPAQUE_KINDS = tuple(_OPAQUE)


class _Entry(NamedTuple):
    source: str | None
    name: str | None
    value: exp.Expr
    merged: bool = False  # by USING into the column to its left, which stands for both


class Scope:
    def __init__(
        self,
        warehouse: Warehouse,
        outer: Scope | None,
        subquery: Callable[[exp.Expr, Scope], exp.Expr],
    ) -> None:
        """`outer` is the scope that a subquery stands in, and `subquery` binds one in this."""
        self._outer, self._subquery = outer, subquery
        self._name = warehouse.normalise
        self._entries: list[_Entry] = []
        self._outputs: list[_Entry] = []
        self._nodes = 0

    def add(self, source: str | None, block: Block, join: exp.Join | None) -> list[exp.Expr]:
        """Bring in an item of FROM, and return the conditions that join it."""
        using = [self._name(part) for part in (join.args.get("using") or ())] if join else []
        left = [self._lookup(name, None) for name in using]
        for name, value in zip(block.names, block.outputs, strict=True):
            self._entries.append(_Entry(source, name, value, merged=name in using))
        right = dict(zip(block.names, block.outputs, strict=True))
        conditions: list[exp.Expr] = []
        for name, partner in zip(using, left, strict=True):
            if partner is None or name not in right:
                raise _unknown(name)
            conditions.append(trees.enclosed(partner.copy()).eq(trees.enclosed(right[name].copy())))
        if join and join.args.get("on"):
            conditions.append(self.bind(join.args["on"]))
        return conditions

    def null_unless(self, condition: exp.Expr, count: int) -> None:
        """Make what the last item of FROM computes NULL where a left join found no row of it."""
        for at in range(len(self._entries) - count, len(self._entries)):
            if not isinstance((entry := self._entries[at]).value, exp.Column):
                self._entries[at] = entry._replace(value=exp.case().when(condition, entry.value))

    def outputs(self, items: list[exp.Expr]) -> tuple[list[str | None], list[exp.Expr]]:
        for item in items:
            if item.is_star and isinstance(item, exp.Star | exp.Column):
                self._outputs += self._expand(item)
            else:
                label = item.args.get("alias") if isinstance(item, exp.Alias) else None
                label = label or (item.this if isinstance(item, exp.Column) else None)
                value = self.bind(item.unalias())
                self._outputs.append(_Entry(None, label and self._name(label), value))
        return [out.name for out in self._outputs], [out.value for out in self._outputs]

    def grouping_sets(self, group: exp.Group) -> list[list[exp.Expr]]:
        """A plain GROUP BY has one."""
        if group.args.get("all"):
            return [[out.value for out in self._outputs if not has_aggregate(out.value)]]
        choices = [self._sets(item) for item in group.iter_expressions()]
        if math.prod(map(len, choices)) > _MOST_SETS:
            raise unsupported(f"a query with over {_MOST_SETS} grouping sets")
        return [[*chain(*chosen)] for chosen in product(*choices)]

    def blurs(self, keys: list[exp.Expr]) -> bool:
        """Whether, once names are bound, some of these keys could not be told from another."""
        values = [trees.bare(entry.value) for entry in self._entries]
        nested = (
            key for key in keys if key in values and any(n in keys for n in [*key.walk()][1:])
        )
        return any(values.count(key) > 1 for key in keys) or any(nested)

    def _sets(self, item: exp.Expr) -> list[list[exp.Expr]]:
        if not isinstance(item, exp.Tuple | exp.Rollup | exp.Cube | exp.GroupingSets):
            return [[trees.bare(self._by_position(item) or self.bind(item))]]
        parts = [one for part in item.expressions for one in self._sets(part)]
        if isinstance(item, exp.GroupingSets):
            return parts
        if isinstance(item, exp.Tuple):
            return [[*chain(*parts)]]
        sizes = range(len(parts), -1, -1)
        if isinstance(item, exp.Rollup):
            return [[*chain(*parts[:size])] for size in sizes]
        subsets = chain.from_iterable(combinations(parts, size) for size in sizes)
        return [[*chain(*subset)] for subset in islice(subsets, _MOST_SETS + 1)]

    def order(self, clause: exp.Order) -> list[exp.Ordered]:
        found = []
        for item in clause.expressions:
            for value in self._sort_keys(trees.bare(item.this)):
                if not is_constant(value) or marked(SUBQUERY, value):
                    found.append(exp.Ordered(**item.args | {"this": value.copy()}))
        return found

    def bind(self, tree: exp.Expr, *, cautious: bool = False) -> exp.Expr:
        """Replace each name. A column comes before an alias; if `cautious`, a clash declines."""
        for node in tree.walk(prune=lambda node: isinstance(node, exp.Query)):
            if isinstance(node, _OPAQUE_KINDS):
                raise unsupported(next(_OPAQUE[kind] for kind in _OPAQUE if isinstance(node, kind)))
            if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                raise unsupported("* in an expression")

        def substitute(node: exp.Expr) -> exp.Expr | None:
            if isinstance(node, exp.Query):
                return self._subquery(node, self)
            if not isinstance(node, exp.Column):
                return None
            value = self._column(node, cautious=cautious and not _within_aggregate(node))
            self._nodes += sum(1 for _ in value.walk())
            if self._nodes > _MOST_NODES:
                raise unsupported("a query this large")
            return value

        return trees.rewritten(tree, substitute)

    def _column(self, node: exp.Column, *, cautious: bool) -> exp.Expr:
        name = self._name(node.this)
        source = self._name(node.args["table"]) if node.table else None
        outer = {self._name(node.args[part]) for part in ("db", "catalog") if node.args.get(part)}
        if outer and any(entry.source in outer or entry.name in outer for entry in self._entries):
            raise unsupported(_OPAQUE[exp.Dot])
        column = self._lookup(name, source)
        alias = None if source or (column and not cautious) else self._alias(name)
        if column and alias and column != alias:
            raise Decline(f"{name} is both a column and an alias")
        correlated = None if column else self._from_outside(name, source)
        if correlated and (alias or has_aggregate(correlated) or marked(PER, correlated)):
            raise unsupported(f"a subquery that reads {name} from outside")
        if (value := column or alias or correlated) is None:
            raise _unknown(node.sql())
        return value

    def _from_outside(self, name: str, source: str | None) -> exp.Expr | None:
        if self._outer is None or (source and any(e.source == source for e in self._entries)):
            return None
        return self._outer._lookup(name, source) or self._outer._from_outside(name, source)

    def _lookup(self, name: str, source: str | None) -> exp.Expr | None:
        return _single(
            name,
            [
                entry.value
                for entry in self._entries
                if entry.name == name and (entry.source == source if source else not entry.merged)
            ],
        )

    def _alias(self, name: str) -> exp.Expr | None:
        return _single(name, [out.value for out in self._outputs if out.name == name])

    def _by_position(self, item: exp.Expr) -> exp.Expr | None:
        item = trees.bare(item)
        if isinstance(item, exp.Neg) and is_constant(item):
            raise unsupported("a signed number as a grouping or sorting key")  # -(-1) is a position
        if not (isinstance(item, exp.Literal) and item.is_int):
            return None
        if not 1 <= int(item.name) <= len(self._outputs):
            raise Decline(f"there is no column {item.name}")
        return self._outputs[int(item.name) - 1].value

    def _sort_keys(self, item: exp.Expr) -> list[exp.Expr]:
        if isinstance(item, exp.Var) and item.name.upper() == "ALL":
            return [out.value for out in self._outputs]
        is_name = isinstance(item, exp.Column) and not item.table and not item.is_star
        output = self._alias(self._name(item.this)) if is_name else self._by_position(item)
        if isinstance(item, exp.Collate) and is_constant(item):
            raise unsupported("COLLATE on a column's position")
        return [output or self.bind(item, cautious=True)]

    def _expand(self, item: exp.Expr) -> Iterator[_Entry]:
        star = item.this if isinstance(item, exp.Column) else item
        excluded = star.args.get("except_") or []
        if any(value for part, value in star.args.items() if part != "except_") or any(
            one.table for one in excluded
        ):
            raise unsupported("* with REPLACE, RENAME or a qualified EXCLUDE")
        names = {self._name(one.this) for one in excluded}
        source = self._name(item.args["table"]) if item.args.get("table") else None
        found = [e for e in self._entries if (e.source == source if source else not e.merged)]
        if not found:
            raise _unknown(item.sql())
        yield from (entry for entry in found if entry.name not in names)


def _single(name: str, values: list[exp.Expr]) -> exp.Expr | None:
    if any(value != values[0] for value in values[1:]):
        raise Decline(f"the name {name} is ambiguous")
    return values[0] if values else None


def _within_aggregate(node: exp.Expr) -> bool:
    return node.parent is not None and (is_aggregate(node.parent) or _within_aggregate(node.parent))


def _unknown(name: str) -> Decline:
    return Decline(f"{name} is not a plain column")
