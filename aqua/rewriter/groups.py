"""Proving that a result has every group.

The catalog lists the values that each column takes. Grouping those lists by the query's keys,
under whichever of its conditions they can test, gives *candidates*: every true group and perhaps
more. A sample's groups are true groups. So when it has as many as there are candidates, it has
them all.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from cachetools import LRUCache
from sqlglot import exp

from aqua import trees
from aqua.catalog import domains
from aqua.catalog.model import Domain
from aqua.errors import DataError
from aqua.rewriter.block import Ref, as_ref, equated, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.grains import coarsest_grain
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Text, constant_kind
from aqua.warehouse.base import Family, Warehouse

_MOST_COMBINATIONS = 2_000_000  # that a proof may have to go through


class GroupProof:
    """Upper bounds on the number of a block's groups, from cheap and loose to dear and tight."""

    def __init__(self, known: Knowledge) -> None:
        block = known.block
        self._repeatable = known.is_repeatable
        self._listed = _listed(known)
        self._counts: LRUCache[Hashable, float] = LRUCache(1024)
        self._lock = threading.Lock()
        self._queries: list[Text] = []
        try:
            for conditions in ([], block.conditions) if block.keys else ():
                text = known.warehouse.sql(_Candidates(known, conditions).count())
                self._queries.append(Text(text))
        except Decline:
            if not self._queries and self._listed == math.inf:
                raise

    def most(self, seen: int, warehouse: Warehouse, constants: Constants) -> float:
        """The most groups there can be. Stops refining once that is down to the number seen."""
        most = self._listed
        for query in self._queries:
            if most > seen:
                most = min(most, self._count(query, warehouse, constants))
        return most

    def _count(self, query: Text, warehouse: Warehouse, constants: Constants) -> float:
        key = query, constants.identity(query.constants)
        with self._lock:
            count = self._counts.get(key) if self._repeatable else None
        if count is None:
            try:
                count = math.prod(warehouse.fetch(*query.render(constants))[0])
            except DataError:
                count = math.inf  # an expression fails on a value that the query never gives it
            with self._lock:
                self._counts[key] = count
        return count


def _listed(known: Knowledge) -> float:
    """The bound that the query's own text gives, as in `key IN ('a', 'b')`."""
    lengths: dict[Ref | None, float] = {}
    for condition in known.block.conditions:
        if isinstance(condition, exp.EQ | exp.In) and (ref := as_ref(condition.this)):
            items = condition.expressions or [condition.expression or exp.Null()]
            # Compared with a number, the texts '1' and '01' would both match.
            safe = (str, int) if known.field(ref).family is Family.INTEGER else (str,)
            if all(constant_kind(item) in safe for item in items):
                lengths[ref] = min(len(items), lengths.get(ref, math.inf))
    return math.prod(lengths.get(ref, math.inf) for ref in {as_ref(k) for k in known.block.keys})


@dataclass(eq=False)
class _List:
    """A relation that holds every combination of values of some columns of one table."""

    alias: str
    columns: set[str]
    rows: int
    domain: Domain | None  # None for a small table, which is its own list
    conditions: list[exp.Expr] = field(default_factory=list)  # that it can test alone


class _Candidates:
    def __init__(self, known: Knowledge, conditions: list[exp.Expr]) -> None:
        self._known = known
        self._keys = known.block.keys
        self._filtered = refs(*conditions)
        self._lists: dict[Ref, _List] = {}
        self._joins: list[exp.Expr] = []

        wanted = refs(*self._keys)
        for ref in sorted(wanted):
            if ref not in self._lists and not self._add(ref, wanted):
                raise Decline(
                    f"the values of {known.spoken([ref])} are too many or too fine to prove that "
                    "no group is missing"
                )
        self._size = math.prod(one.rows for one in set(self._lists.values()))
        self._follow_joins(conditions)
        for condition in conditions:
            self._place(condition)

    def count(self) -> exp.Select:
        """One count for each independent set of lists. The candidates number their product."""
        links = [self._lists_of(tree) for tree in (*self._keys, *self._joins)]
        counts = []
        for component in _connected(links):
            keys, joins = (
                [tree for tree in some if self._lists_of(tree) <= component]
                for some in (self._keys, self._joins)
            )
            if not keys:
                continue
            crossed = {
                one for key in keys if len(lists := self._lists_of(key)) > 1 for one in lists
            }
            if math.prod(one.rows for one in crossed) > _MOST_COMBINATIONS:
                raise Decline(
                    "the grouping has too many combinations to prove that none is missing"
                )
            ordered = [one for one in dict.fromkeys(self._lists.values()) if one in component]
            names = {one: f"list{i}" for i, one in enumerate(ordered)}
            sources = [
                trees.source(self._read(one, refs(*keys, *joins)), names[one]) for one in ordered
            ]

            def on_lists(node: exp.Expr, names: dict[_List, str] = names) -> exp.Expr | None:
                ref = as_ref(node)
                return trees.column(ref[1], names[self._lists[ref]]) if ref else None

            groups = trees.select(
                [trees.integer(1)],
                *sources,
                where=[trees.rewritten(join, on_lists) for join in joins],
                group_by=[trees.rewritten(key, on_lists) for key in keys],
            )
            counts.append(trees.select([trees.count()], trees.source(groups, "groups")).subquery())
        return trees.select(counts)

    def _lists_of(self, tree: exp.Expr) -> set[_List]:
        return {self._lists[ref] for ref in refs(tree)}

    def _options(self, alias: str) -> Iterator[_List]:
        if self._known.is_small(alias):
            fields = self._known.fields(alias)
            names = {field.name for field in fields if field.family is not Family.OTHER}
            yield _List(alias, names, self._known.rows(alias), None)
        elif facts := self._known.facts(alias):
            for domain in facts.domains:
                ref = (alias, domain.columns[0])
                if all(domain.grain <= coarsest_grain(key, ref) for key in self._keys):
                    yield _List(alias, set(domain.columns), domain.rows, domain)

    def _add(self, ref: Ref, wanted: set[Ref]) -> bool:
        """Take the list for a column that has the most of the other columns in play."""

        def merit(one: _List) -> tuple[int, int, int]:
            held = {(one.alias, name) for name in one.columns}
            return len(held & wanted), len(held & self._filtered), -one.rows

        options = [one for one in self._options(ref[0]) if ref[1] in one.columns]
        if best := max(options, key=merit, default=None):
            for name in sorted(best.columns):
                self._lists.setdefault((best.alias, name), best)
        return best is not None

    def _follow_joins(self, conditions: list[exp.Expr]) -> None:
        """Add lists along joins, so that a filter on one table can rule out keys of another."""
        pairs = [pair for condition in conditions if (pair := equated(condition))]
        size = -1
        while size != len(self._lists):
            size = len(self._lists)
            for near, far in (*pairs, *((b, a) for a, b in pairs)):
                if near in self._lists and far not in self._lists:
                    self._add(far, {far})

    def _place(self, condition: exp.Expr) -> None:
        """Use a condition if the lists can test it. Leaving one out only adds candidates."""
        used = refs(condition)
        if not used or not used <= self._lists.keys():
            return
        lists = self._lists_of(condition)
        exact = all(_grain(self._lists[ref]) <= coarsest_grain(condition, ref) for ref in used)
        if len(lists) == 1:
            [one] = lists
            tests = [trees.rewritten(condition, lambda node: _stored(node, one))] if exact else []
            one.conditions += tests or _overlaps(condition)
        elif exact and (equated(condition) or self._size <= _MOST_COMBINATIONS):
            few = math.prod(one.rows for one in lists) <= _MOST_COMBINATIONS
            if few or equated(condition):
                self._joins.append(condition)

    def _read(self, one: _List, needed: set[Ref]) -> exp.Select:
        warehouse = self._known.warehouse
        facts = self._known.facts(one.alias) if one.domain else None
        if one.domain and facts:
            values = domains.read(warehouse.own(str(facts.storage)), one.domain)
            table = trees.source(values, "domain")
        else:
            table = warehouse.table(self._known.block.tables[one.alias])
        names = sorted(name for alias, name in needed if self._lists[alias, name] is one)
        outputs = [trees.named(_value(name, one), name) for name in names]
        return trees.select(outputs, table, where=one.conditions, distinct=True)


def _grain(one: _List) -> int:
    return one.domain.grain if one.domain else 0


def _value(name: str, one: _List) -> exp.Expr:
    return trees.column(domains.stored_value(name) if one.domain else name)


def _stored(node: exp.Expr, one: _List) -> exp.Expr | None:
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


def _connected(links: list[set[_List]]) -> list[set[_List]]:
    components: list[set[_List]] = []
    for link in links:
        touching = [component for component in components if component & link]
        components = [component for component in components if not component & link]
        components.append(link.union(*touching))
    return components
