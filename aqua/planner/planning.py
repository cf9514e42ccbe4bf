"""Making the plan for one template."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from sqlglot import exp

from aqua.advisor import remedies
from aqua.catalog.model import Catalog
from aqua.kinds import KINDS
from aqua.kinds.base import Plan
from aqua.planner.blocks import BlockPlanner
from aqua.planner.plans import FirstOf, UnionPlan
from aqua.rewriter.block import Block, Union, has_aggregate
from aqua.rewriter.costs import exact_seconds
from aqua.rewriter.decline import Decline, each_possible, unsupported
from aqua.rewriter.functions import is_repeatable
from aqua.rewriter.normalise import Normaliser
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.tracker import Basis
from aqua.warehouse.base import Warehouse


def noticed(catalog: Catalog) -> set[str]:
    """The columns for which even a query with no aggregate is worth planning."""
    synopses = catalog.synopses.values()
    return {name for one in synopses for name in KINDS[one.definition.kind].notices(one)}


def readings(tree: exp.Expr, warehouse: Warehouse) -> list[tuple[Block | Union, bool]]:
    """The query's normal forms, each with whether its views leave the clock alone."""
    if setting := warehouse.unusual_setting():
        raise Decline(f"the warehouse's setting {setting} is not at its default")
    found: list[tuple[Block | Union, bool]] = []
    for whole_keys in (True, False):
        normaliser = Normaliser(warehouse, whole_keys=whole_keys)
        try:
            found.append((normaliser.normalise(tree), normaliser.is_repeatable))
        except Decline:
            if not found and not (whole_keys and normaliser.met_choice):
                raise
        if not normaliser.met_choice:
            break
    return found


@dataclass
class Planning:
    warehouse: Warehouse
    catalog: Catalog
    constants: Constants
    basis: Basis  # is filled with what a plan rests on

    def __post_init__(self) -> None:
        self._blocks = BlockPlanner(self.warehouse, self.catalog, self.basis)

    def plan(self, tree: exp.Expr) -> Plan:
        return FirstOf(each_possible(readings(tree, self.warehouse), lambda one: self._form(*one)))

    def advise(self, tree: exp.Expr, settings: Settings) -> list[str]:
        """Statements after which the query should be estimated."""
        for form, steady in readings(tree, self.warehouse):
            found: list[str] = []
            for block in form.branches if isinstance(form, Union) else [form]:
                known = self._blocks.knowledge(block, steady)
                if self._blocks.stale(known):
                    return ["REFRESH SYNOPSES"]
                with suppress(Decline):
                    found += [
                        remedies.statement(one, known, self.catalog.synopses)
                        for branch in known.branches
                        for one in remedies.remedies(branch, self.constants, settings)
                    ]
            if found:
                return list({text.split(" ON ")[0]: text for text in found}.values())
        return []

    def _form(self, form: Block | Union, steady: bool) -> Plan:
        blocks = form.branches if isinstance(form, Union) else [form]
        aggregates = any(has_aggregate(tree) for block in blocks for tree in block.of_groups)
        used = {name for block in blocks for _, name in block.used}
        if not aggregates and noticed(self.catalog).isdisjoint(used):
            raise Decline("the query has no aggregate to estimate")
        columns = self.warehouse.describe(self.constants.query.sql, self.constants.parameters)
        if any(len(columns) != len(block.outputs) for block in blocks):
            raise unsupported("a select list that the warehouse expands")
        steady &= is_repeatable(self.constants.query.tokens, self.warehouse)
        steady &= not self.constants.names_a_day
        known = [self._blocks.knowledge(block, steady) for block in blocks]
        self.basis.exact_seconds = sum(sum(exact_seconds(one)) for one in known)
        if isinstance(form, Block):
            return self._blocks.shortest(known[0], columns)
        if form.order and any(any(map(one.may_be_collated, one.block.outputs)) for one in known):
            raise unsupported("a UNION ALL that is sorted under a collation")
        return UnionPlan(
            [self._blocks.branch(block, columns, steady) for block in blocks], form, columns
        )
