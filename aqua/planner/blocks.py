"""Making the plan for one block, from the synopses that are fresh."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from sqlglot import exp

from aqua.answer import Column
from aqua.catalog.model import Catalog, Synopsis
from aqua.kinds import KINDS
from aqua.kinds.base import Plan
from aqua.planner.combined import Combined
from aqua.planner.plans import Branch, Exact, FirstOf, Shortcut, Shortlisted
from aqua.rewriter import writing
from aqua.rewriter.aggregates import ESTIMATED, name_and_arguments
from aqua.rewriter.block import SUBQUERY, Block, function_name, has_aggregate, refs
from aqua.rewriter.costs import exact_seconds
from aqua.rewriter.decline import Decline, Postponed, each_possible, unsupported
from aqua.rewriter.distinct import counted, counted_columns
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.leaders import leaders_first
from aqua.rewriter.outer_joins import simplify_left_joins
from aqua.rewriter.recounting import spellings
from aqua.rewriter.templates import Text, slot
from aqua.tracker import Basis, Tracker
from aqua.warehouse.base import Warehouse


@dataclass
class BlockPlanner:
    warehouse: Warehouse
    catalog: Catalog
    basis: Basis  # is filled with what a plan rests on

    def __post_init__(self) -> None:
        self._tracker = Tracker(self.warehouse, self.catalog, patient=False)

    def knowledge(self, block: Block, steady: bool) -> Knowledge:
        tables = set(block.every_table.values())
        self.basis.add(self.warehouse, self._tracker, tables)
        synopses = [one for one in self.catalog.synopses.values() if one.definition.table in tables]
        fresh = []
        for synopsis in synopses:
            problem, settled, *_ = self._tracker.check(synopsis, tables)
            if not settled:
                raise Postponed(f"{synopsis.definition.name} may be stale: {problem}")
            fresh += [] if problem else [synopsis]
        return Knowledge(
            block, self.warehouse, self._tracker, fresh, self.basis.scanned, is_repeatable=steady
        )

    def shortest(self, known: Knowledge, columns: Sequence[Column]) -> Plan:
        exact: list[Plan] = []
        for kind in () if self.basis.age else dict.fromkeys(KINDS.values()):
            own = [one for one in known.synopses if KINDS[one.definition.kind] is kind]
            with suppress(Decline):
                exact += kind.exact_plans(own, known, columns)
        if not exact:
            return self._block(known, columns)
        try:
            return Shortcut(exact, self._block(known, columns))
        except Postponed:
            raise
        except Decline as decline:
            return Shortcut(exact, str(decline))

    def _block(self, known: Knowledge, columns: Sequence[Column]) -> Plan:
        self._require_estimable(known)
        synopses = self._on_own_tables(known)
        for alias, tests in known.block.labels.items():
            if not known.is_key(alias, {own for _, (_, own) in known.ties(alias, tests)}):
                raise unsupported("a join that may repeat the rows of an aggregate")
        if not known.block.branches:
            simplify_left_joins(known)
        shortlists = self._shortlists(known)
        best = partial(self._best, synopses)
        plan = FirstOf(each_possible(spellings(known), lambda one: _whole(one, columns, best)))
        return Shortlisted(shortlists, plan) if shortlists else plan

    def _require_estimable(self, known: Knowledge) -> None:
        block = known.block
        if not (block.aggregated and any(map(has_aggregate, block.of_groups))):
            for synopsis in self.stale(known):
                if KINDS[synopsis.definition.kind].notices(synopsis):
                    raise self._as_stale(synopsis)
            raise Decline("the query has no aggregate to estimate")
        for node in block.aggregates:
            if block.branches and node.find(exp.Distinct):
                raise unsupported("a distinct count over a UNION ALL")
            if not counted(node) and (name := name_and_arguments(node)[0]) not in ESTIMATED:
                raise unsupported(name.upper())

    def _on_own_tables(self, known: Knowledge) -> list[Synopsis]:
        """The synopses on the block's tables, the largest table's first."""
        tables = set(known.block.tables.values())
        synopses = [one for one in self.catalog.synopses.values() if one.definition.table in tables]
        synopses.sort(
            key=lambda one: (
                -one.versions[one.definition.table].rows,
                one.definition.table,
                -one.rows,
            )
        )
        if not synopses:
            raise Decline(f"there is no synopsis on {', '.join(sorted(t.name for t in tables))}")
        return synopses

    def stale(self, known: Knowledge) -> list[Synopsis]:
        synopses, tables = self.catalog.synopses.values(), known.tables.values()
        return [
            one for one in synopses if one.definition.table in tables and one not in known.synopses
        ]

    def _as_stale(self, synopsis: Synopsis) -> Decline:
        problem = self._tracker.check(synopsis, self.basis.marks).problem
        return Decline(f"{synopsis.definition.name} is stale until it is rebuilt: {problem}")

    def _shortlists(self, known: Knowledge) -> dict[str, Branch]:
        """Put a slot for each subquery such as IN (<the top five>), which is answered first."""
        found = {}
        for node in [n for test in known.block.conditions for n in test.find_all(exp.Anonymous)]:
            if function_name(node) != SUBQUERY or refs(node) or node.arg_key != "query":
                continue
            inner = known.block.subqueries[name := node.expressions[0].name]
            is_short = inner.limit is not None and any(map(has_aggregate, inner.order))
            if (
                is_short
                and len(inner.outputs) == 1
                and not inner.outputs[0].find(exp.AggFunc, exp.Collate)
            ):
                inner = replace(inner, must_be_sure=True)
                found[f"@{name}"] = self._either(
                    self.knowledge(inner, known.is_repeatable), [Column(name, "")]
                )
                node.replace(slot(f"@{name}"))
        return found

    def branch(self, block: Block, columns: Sequence[Column], steady: bool) -> Branch:
        """A part of a union, whose columns take the union's types."""
        kinds = [self.warehouse.data_type(one.type) for one in columns]
        pairs = zip(block.outputs, kinds, strict=True)
        outputs = [exp.Cast(this=tree.copy(), to=kind) for tree, kind in pairs]
        known = self.knowledge(replace(block, outputs=[*outputs]), steady)
        return self._either(known, columns)

    def _either(self, known: Knowledge, columns: Sequence[Column]) -> Branch:
        def exact() -> Exact:
            text = Text(self.warehouse.sql(writing.as_query(known.block, known.table)))
            return Exact(text, sum(exact_seconds(known)))

        makers: list[Callable[[], Exact | Plan]] = [exact, lambda: self._block(known, columns)]
        ways = each_possible(makers, lambda make: make())
        plan = next((way for way in ways if isinstance(way, Plan)), None)
        return Branch(plan, next((way for way in ways if isinstance(way, Exact)), None))

    def _best(self, synopses: list[Synopsis], known: Knowledge, columns: Sequence[Column]) -> Plan:
        """The plans on the largest table that has any, the cheapest first."""
        declines, used = [], {name for _, name in known.block.used}
        for _, on_table in groupby(synopses, lambda one: one.definition.table):
            found, stale = list[Plan](), []
            for synopsis in on_table:
                if synopsis not in known.synopses:
                    stale.append(synopsis)
                    continue
                try:
                    found += KINDS[synopsis.definition.kind].plans(synopsis, known, columns)
                except Decline as decline:
                    # One that is about a column of the query says more than a general sample's.
                    declines.append((used.isdisjoint(synopsis.definition.columns[:1]), decline))
            found.sort(key=lambda plan: plan.cost)
            if found:
                useful = (
                    p for i, p in enumerate(found) if not any(o.dominates(p) for o in found[:i])
                )
                return FirstOf(list(useful))
            if stale:  # a sample of a smaller table cannot stand in for it
                raise self._as_stale(stale[0])
        if not declines:
            raise Decline(f"there is no sample of {synopses[0].definition.table.name}")
        raise min(declines, key=lambda entry: entry[0])[1]


def _whole(
    known: Knowledge, columns: Sequence[Column], best: Callable[[Knowledge, Sequence[Column]], Plan]
) -> Plan:
    """In parts, if no one synopsis could give all its aggregates."""
    if len(counted_columns(known)) <= 1:
        return best(known, columns)
    plans: list[Plan] = [Combined(known, columns, best)]
    if halves := leaders_first(known, name := f"@leaders of {min(known.block.tables)}"):
        leaders, rest = map(known.of, halves)
        with suppress(Decline):
            first = Branch(best(leaders, [Column("", "")]), None)
            plans.append(Shortlisted({name: first}, Combined(rest, columns, best)))
    return FirstOf(plans)
