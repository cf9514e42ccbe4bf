"""The groups that a query could have.

The catalog lists the values that each column takes. Grouping those lists by the query's keys,
under whichever of its conditions they can test, gives *candidates*: every true group and perhaps
more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain

from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.rewriter.block import PER, SUBQUERY, Ref, as_ref, equated, marked, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.grains import coarsest_grain, zones
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.writing import with_subqueries
from aqua.warehouse.model import Family

_MOST_COMBINATIONS = 2_000_000  # that a proof may have to go through
_TOO_MANY = "the grouping has too many combinations to prove that none is missing"


class Effort(Enum):
    """How much is done to rule groups out."""

    KEYS = auto()
    FILTERS = auto()  # on the keys' tables, and on the filtered tables that they join
    JOINS = auto()


@dataclass(eq=False)
class Listing:
    """A relation that holds every combination of values of some columns of one table."""

    alias: str
    columns: set[str]
    rows: int
    relation: exp.Table | exp.Select
    grain: int = 0
    is_table: bool = False  # a small table is its own list
    conditions: list[exp.Expr] = field(default_factory=list)  # that it can test alone


class Candidates:
    def __init__(self, known: Knowledge, effort: Effort, first: Listing | None = None) -> None:
        """`first` is the list to use for its columns."""
        self._known, block = known, known.block
        filtered = effort is not Effort.KEYS
        conditions = [test for test in block.conditions if filtered and self._is_cheap(test)]
        if marked(PER, *block.keys) or marked(SUBQUERY, *block.keys):
            raise Decline(
                "the groups are made by an aggregate or a subquery, so none can be listed"
            )
        self._keys = known.block.keys
        self._filtered = refs(*conditions)
        self._lists: dict[Ref, Listing] = {}
        if first:
            self._lists = {(first.alias, name): first for name in sorted(first.columns)}
        self._joins: list[exp.Expr] = []

        wanted = refs(*self._keys)
        for ref in sorted(wanted):
            if ref not in self._lists and not self._add(ref, wanted):
                raise Decline(
                    f"the values of {known.spoken([ref])} are too many or too fine to prove that "
                    "no group is missing"
                )
        self._size = math.prod(one.rows for one in set(self._lists.values()))
        own = [aliases for test in conditions if len(aliases := {a for a, _ in refs(test)}) == 1]
        reach = set(block.tables) if effort is Effort.JOINS else set().union(*own)
        self._follow_joins([*conditions, *block.joins], reach)
        for condition in conditions:
            self._place(condition)
        self._left = {
            one: tests
            for alias, tests in block.optional.items()
            for one in set(self._lists.values())
            if filtered and one.alias == alias and self._can_left_join(one, tests)
        }

    def _is_cheap(self, test: exp.Expr) -> bool:
        """Whether any subqueries in it stand alone, and read only small tables."""
        inner = [self._known.block.subqueries[name] for name in marked(SUBQUERY, test)]
        alone = all(alias in one.tables for one in inner for alias, _ in refs(*one.expressions))
        return alone and all(self._known.is_small(a) for one in inner for a in one.every_table)

    def _can_left_join(self, one: Listing, tests: list[exp.Expr]) -> bool:
        used = refs(*tests)
        if not (one.is_table and used <= self._lists.keys()) or marked(SUBQUERY, *tests):
            return False
        lists = {self._lists[ref] for ref in used}
        return (
            any(map(equated, tests)) and len(lists) > 1 and not any(other.grain for other in lists)
        )

    def count(self) -> exp.Select:
        """One count for each independent set of lists. The candidates number their product."""
        return self._finished(trees.select(self._counts(self._components())))

    def values(self, keys: Sequence[exp.Expr]) -> exp.Select:
        """The candidates themselves. `keys` are the block's, and any constants."""
        if self._size > _MOST_COMBINATIONS:
            raise Decline(_TOO_MANY)
        names = {key: f"k{number}" for number, key in enumerate(self._keys)}
        sources = [
            trees.source(self._grouped(one, [trees.named(k, names[k]) for k in own]), f"set{i}")
            for i, one in enumerate(self._components())
            if (own := self._within(one, [*names]))
        ]
        outputs = [trees.column(names[key]) if key in names else key for key in keys]
        tests = [t for t in self._known.block.conditions if not (refs(t) or marked(SUBQUERY, t))]
        return self._finished(trees.select(outputs, *sources, where=tests))

    def least(self, column: exp.Expr) -> tuple[list[exp.Expr], exp.Select]:
        """The keys that bear on a listed column, and a query with a row for each of their values.

        A row has those values, the least that the column can be with them, and factors whose
        product is the number of candidates that have them.
        """
        components = self._components(column)
        [own] = (one for one in components if self._lists_of(column) <= one)
        keys = self._within(own, self._keys)
        query = self._grouped(own, [*keys, exp.Min(this=column.copy())])
        others = self._counts([one for one in components if one != own])
        return keys, self._finished(query.select(*others))

    def _finished(self, query: exp.Select) -> exp.Select:
        return with_subqueries(query, self._known.block, self._known.table)

    def _components(self, *others: exp.Expr) -> list[set[Listing]]:
        links = [self._lists_of(tree) for tree in (*self._keys, *self._joins, *others)]
        return _connected(links + [{one, *self._lists_of(*on)} for one, on in self._left.items()])

    def _within(self, component: set[Listing], some: Sequence[exp.Expr]) -> list[exp.Expr]:
        return [tree for tree in some if self._lists_of(tree) <= component]

    def _counts(self, components: list[set[Listing]]) -> list[exp.Expr]:
        keyed = (one for one in components if self._within(one, self._keys))
        groups = (trees.source(self._grouped(one, [trees.integer(1)]), "groups") for one in keyed)
        return [trees.select([trees.count()], source).subquery() for source in groups]

    def _grouped(self, component: set[Listing], outputs: list[exp.Expr]) -> exp.Select:
        keys, joins = self._within(component, self._keys), self._within(component, self._joins)
        crossed = {one for key in keys if len(lists := self._lists_of(key)) > 1 for one in lists}
        if math.prod(one.rows for one in crossed) > _MOST_COMBINATIONS:
            raise Decline(_TOO_MANY)
        ordered = [one for one in dict.fromkeys(self._lists.values()) if one in component]
        names = {one: f"list{i}" for i, one in enumerate(ordered)}
        left = {one: tests for one, tests in self._left.items() if one in component}
        needed = refs(*keys, *joins, *outputs, *chain(*left.values()))

        def on_lists(node: exp.Expr) -> exp.Expr | None:
            ref = as_ref(node)
            return trees.column(ref[1], names[self._lists[ref]]) if ref else None

        sources = {one: trees.source(self._read(one, needed), names[one]) for one in ordered}
        for one, tests in left.items():
            condition = trees.rewritten(trees.all_of(tests), on_lists)
            sources[one] = exp.Join(this=sources.pop(one), side="LEFT", on=condition)
        return trees.select(
            [trees.rewritten(output, on_lists) for output in outputs],
            *sources.values(),
            where=[trees.rewritten(join, on_lists) for join in joins],
            group_by=[trees.rewritten(key, on_lists) for key in keys],
        )

    def _lists_of(self, *some: exp.Expr) -> set[Listing]:
        return {self._lists[ref] for ref in refs(*some)}

    def _options(self, alias: str) -> Iterator[Listing]:
        warehouse = self._known.warehouse
        if self._known.is_small(alias):
            fields = self._known.fields(alias)
            names = {field.name for field in fields if field.family is not Family.OTHER}
            table = self._known.table(alias)
            yield Listing(alias, names, self._known.rows(alias), table, is_table=True)
        elif facts := self._known.facts(alias):
            for domain in facts.domains:
                ref = (alias, domain.columns[0])
                if self._resolves(domain.grain, ref, self._keys, self._keys):
                    values = domains.read(warehouse.own(str(facts.storage)), domain)
                    yield Listing(alias, set(domain.columns), domain.rows, values, domain.grain)

    def _resolves(self, grain: int, ref: Ref, some: list[exp.Expr], among: list[exp.Expr]) -> bool:
        """Whether the ends of a stretch of time show all that some expressions could make of it.

        Days that begin at two different instants could cut it in three.
        """
        is_aligned = not grain or len(set().union(*(zones(tree, ref) for tree in among))) <= 1
        return is_aligned and all(grain <= coarsest_grain(tree, ref) for tree in some)

    def _add(self, ref: Ref, wanted: set[Ref]) -> bool:
        """Take the list for a column that has the most of the other columns in play."""

        def merit(one: Listing) -> tuple[int, int, int]:
            held = {(one.alias, name) for name in one.columns}
            return len(held & wanted), len(held & self._filtered), -one.rows

        options = [one for one in self._options(ref[0]) if ref[1] in one.columns]
        if best := max(options, key=merit, default=None):
            for name in sorted(best.columns):
                self._lists.setdefault((best.alias, name), best)
        return best is not None

    def _follow_joins(self, conditions: list[exp.Expr], reach: set[str]) -> None:
        """Add lists along joins, so that a filter on one table can rule out keys of another."""
        pairs = [pair for condition in conditions if (pair := equated(condition))]
        size = -1
        while size != len(self._lists):
            size = len(self._lists)
            for near, far in (*pairs, *((b, a) for a, b in pairs)):
                if near in self._lists and far not in self._lists and far[0] in reach:
                    self._add(far, {far})

    def _place(self, condition: exp.Expr) -> None:
        """Use a condition if the lists can test it. Leaving one out only adds candidates."""
        used = refs(condition)
        if not used or not used <= self._lists.keys():
            return
        lists = self._lists_of(condition)
        among = [*self._keys, *self._known.block.conditions]
        exact = all(self._resolves(self._lists[ref].grain, ref, [condition], among) for ref in used)
        # A left join makes NULLs that its list lacks, so a test of those must come after it.
        if len(lists) == 1 and not any(ref[0] in self._known.block.optional for ref in used):
            [one] = lists
            tests = [trees.rewritten(condition, lambda node: _stored(node, one))] if exact else []
            one.conditions += tests or _overlaps(condition)
        elif exact and (equated(condition) or self._size <= _MOST_COMBINATIONS):
            few = math.prod(one.rows for one in lists) <= _MOST_COMBINATIONS
            if few or equated(condition):
                self._joins.append(condition)

    def _read(self, one: Listing, needed: set[Ref]) -> exp.Query:
        names = sorted(name for alias, name in needed if self._lists[alias, name] is one)
        outputs = [trees.named(_value(name, one), name) for name in names]
        source = trees.source(one.relation, "listed")
        fields = {field.name: field for field in self._known.fields(one.alias)}
        keys = [_value(name, one) for name in names]
        for name in fields.keys() & names:
            keys += domains.telling_apart(_value(name, one), fields[name])[1:]
        rows = trees.select(outputs, source, where=one.conditions, group_by=keys)
        if one.alias in self._known.block.optional and one not in self._left:
            return exp.union(rows, trees.select([exp.Null() for _ in names]), distinct=False)
        return rows


def _value(name: str, one: Listing) -> exp.Expr:
    return trees.column(name if one.is_table else domains.stored_value(name))


def _stored(node: exp.Expr, one: Listing) -> exp.Expr | None:
    return _value(node.name, one) if isinstance(node, exp.Column) else None


def _overlaps(condition: exp.Expr) -> list[exp.Expr]:
    """Tests that pass for each stretch of time in which some instant might meet a comparison."""
    if isinstance(condition, exp.Between) and not condition.args.get("symmetric"):
        column, low, high = condition.this, condition.args["low"], condition.args["high"]
        return _overlaps(column >= low) + _overlaps(column <= high)
    if not isinstance(condition, exp.GT | exp.GTE | exp.LT | exp.LTE):
        return []
    for side, other in (("this", "expression"), ("expression", "this")):
        if (ref := as_ref(condition.args[side])) and not refs(condition.args[other]):
            is_floor = isinstance(condition, exp.GT | exp.GTE) == (side == "this")
            test = condition.copy()
            end = domains.stored_last if is_floor else domains.stored_first
            test.set(side, trees.column(end(ref[1])))
            return [test]
    return []


def _connected(links: list[set[Listing]]) -> list[set[Listing]]:
    components: list[set[Listing]] = []
    for link in links:
        touching = [component for component in components if component & link]
        components = [component for component in components if not component & link]
        components.append(link.union(*touching))
    return components
