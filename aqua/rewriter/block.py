"""The normal form of a query: one SELECT over plain tables, or a union of such."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import TableName

BOUND_FUNCTIONS = ("lower_bound", "upper_bound")

Ref = tuple[str, str]  # a table's alias, and one of its columns


# Calls that stand for what an expression cannot hold. No function of a warehouse has such a name.
SUBQUERY = "$subquery"  # takes a key of Block.subqueries, then the outer columns that it reads
PER = "$per"  # takes a number in Block.per_values, then the columns that it reads
RANK = "$rank"  # takes sort keys on the groups' keys, and numbers the groups in that order
EITHER = "$either"  # takes an expression for each of Block.branches


@dataclass
class Block:
    """Every column is qualified by an alias of `tables`. The clauses apply in this order."""

    tables: dict[str, TableName] = field(default_factory=dict)
    optional: dict[str, list[exp.Expr]] = field(default_factory=dict)  # LEFT JOIN ... ON, by alias
    conditions: list[exp.Expr] = field(default_factory=list)  # of WHERE and of inner joins
    # The tables that belong to each branch, if the rows come from a UNION ALL.
    branches: list[set[str]] = field(default_factory=list)
    # A first grouping, such as by customer, whose groups are the rows of what follows.
    per: list[exp.Expr] = field(default_factory=list)
    per_values: list[exp.Expr] = field(default_factory=list)  # its aggregates
    per_conditions: list[exp.Expr] = field(default_factory=list)
    aggregated: bool = False
    keys: list[exp.Expr] = field(default_factory=list)
    sets: list[tuple[int, ...]] = field(default_factory=list)  # GROUPING SETS, as positions in keys
    having: list[exp.Expr] = field(default_factory=list)
    qualify: list[exp.Expr] = field(default_factory=list)  # tested after windows are computed
    outputs: list[exp.Expr] = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)  # by which an outer query sees outputs
    order: list[exp.Ordered] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0
    ceiling: int | None = None  # the block means what the query does only with no more groups
    labels: dict[str, list[exp.Expr]] = field(default_factory=dict)  # joins that must be to one
    must_be_sure: bool = False  # no row of the result may be uncertain
    subqueries: dict[str, Block] = field(default_factory=dict)  # those of the whole statement

    @property
    def of_groups(self) -> list[exp.Expr]:
        """The expressions that are computed for each group."""
        return [*self.outputs, *self.having, *self.qualify, *self.order]

    @property
    def aggregates(self) -> list[exp.Expr]:
        nodes = (node for tree in self.of_groups for node in tree.walk(prune=is_aggregate))
        return list(filter(is_aggregate, nodes))

    @property
    def joins(self) -> list[exp.Expr]:
        return [test for tests in self.optional.values() for test in tests]

    @property
    def expressions(self) -> list[exp.Expr]:
        first = [*self.per, *self.per_values, *self.per_conditions]
        return [*self.joins, *self.conditions, *first, *self.keys, *self.of_groups]

    @property
    def is_cut(self) -> bool:
        return self.limit is not None or self.offset > 0

    @property
    def has_windows(self) -> bool:
        return any(tree.find(exp.Window) for tree in self.of_groups)

    @property
    def inner(self) -> dict[str, Block]:
        """The subqueries that this block reads, at any depth."""
        found = {name: self.subqueries[name] for name in marked(SUBQUERY, *self.expressions)}
        return found | {name: one for inner in found.values() for name, one in inner.inner.items()}

    @property
    def used(self) -> set[Ref]:
        """The columns that it and its subqueries read."""
        return refs(*(tree for one in (self, *self.inner.values()) for tree in one.expressions))

    def copy(self) -> Block:
        """A deep one, but for the statement's subqueries."""
        return replace(deepcopy(replace(self, subqueries={})), subqueries=self.subqueries)

    def per_value(self, node: exp.Expr) -> exp.Expr | None:
        """What a node stands for, if it is a PER marker."""
        is_marker = function_name(node) == PER
        return self.per_values[int(node.expressions[0].name)] if is_marker else None

    @property
    def every_table(self) -> dict[str, TableName]:
        """With those of subqueries."""
        return {a: t for one in (self, *self.inner.values()) for a, t in one.tables.items()}


@dataclass
class Union:
    """UNION ALL. It is sorted by columns that are named for their positions, from 0."""

    branches: list[Block]
    order: list[exp.Ordered] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0


def marker(kind: str, name: str | int, columns: Iterable[Ref]) -> exp.Expr:
    read = (trees.column(column, alias) for alias, column in sorted(columns))
    return trees.call(kind, exp.convert(name), *read)


def marked(kind: str, *expressions: exp.Expr) -> list[str]:
    """The names in the markers of a kind."""
    calls = (node for tree in expressions for node in tree.find_all(exp.Anonymous))
    return [node.expressions[0].name for node in calls if node.name == kind]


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
    if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else None


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc | exp.Filter | exp.WithinGroup)


def has_aggregate(tree: exp.Expr) -> bool:
    """Or a window, which likewise depends on other rows."""
    return any(is_aggregate(node) or isinstance(node, exp.Window) for node in tree.walk())


def is_constant(tree: exp.Expr) -> bool:
    calls = {node.name for node in tree.find_all(exp.Anonymous)}
    return not (tree.find(exp.Column) or has_aggregate(tree) or calls & {PER, EITHER})
