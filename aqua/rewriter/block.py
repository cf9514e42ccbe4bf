"""The normal form of a query: one SELECT over plain tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from aqua import trees
from aqua.warehouse.base import TableName

BOUND_FUNCTIONS = ("lower_bound", "upper_bound")

Ref = tuple[str, str]  # a table's alias, and one of its columns


@dataclass
class Block:
    """Every column is qualified by an alias of `tables`, and no expression holds a query."""

    tables: dict[str, TableName] = field(default_factory=dict)
    conditions: list[exp.Expr] = field(default_factory=list)  # of WHERE and of inner joins
    outputs: list[exp.Expr] = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)  # by which an outer query sees outputs
    aggregated: bool = False
    keys: list[exp.Expr] = field(default_factory=list)
    having: list[exp.Expr] = field(default_factory=list)
    order: list[exp.Ordered] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0

    @property
    def expressions(self) -> list[exp.Expr]:
        return [*self.conditions, *self.outputs, *self.keys, *self.having, *self.order]

    @property
    def is_cut(self) -> bool:
        return self.limit is not None or self.offset > 0


def refs(*expressions: exp.Expr) -> set[Ref]:
    columns = (column for tree in expressions for column in tree.find_all(exp.Column))
    return {(column.table, column.name) for column in columns}


def as_ref(node: exp.Expr) -> Ref | None:
    node = trees.bare(node)
    return (node.table, node.name) if isinstance(node, exp.Column) else None


def equated(condition: exp.Expr) -> tuple[Ref, Ref] | None:
    """The two columns of `a = b`."""
    if isinstance(condition, exp.EQ):
        left, right = as_ref(condition.left), as_ref(condition.right)
        if left and right:
            return left, right
    return None


def conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    """The parts of an AND, with those that every branch of an OR shares drawn out too."""
    pending = [condition]
    while pending:
        node = trees.bare(pending.pop())
        if isinstance(node, exp.And):
            pending += node.right, node.left
            continue
        if isinstance(node, exp.Or):
            first, *others = (list(conjuncts(branch)) for branch in node.flatten())
            yield from (part.copy() for part in first if all(part in other for other in others))
        yield node.copy()


def function_name(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else None


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc | exp.Filter) or function_name(node) in (
        "mean",
        "count_star",
    )


def has_aggregate(tree: exp.Expr) -> bool:
    return any(is_aggregate(node) for node in tree.walk())


def is_constant(tree: exp.Expr) -> bool:
    return not tree.find(exp.Column) and not has_aggregate(tree)
