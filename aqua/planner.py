"""From a query to an estimate, or to the reason that there is none."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from aqua.answer import Column, Parameters
from aqua.catalog import store
from aqua.catalog.model import SMALL_TABLE_ROWS, Catalog, Synopsis
from aqua.errors import NotSupportedError
from aqua.kinds import KINDS
from aqua.kinds.base import Plan, Result
from aqua.rewriter.block import BOUND_FUNCTIONS, Block
from aqua.rewriter.decline import Decline, Postponed, unsupported
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.normalise import normalise
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.statements.model import Query
from aqua.tracker import Tracker
from aqua.warehouse.base import Nature, Warehouse

_TEMPLATES = 2_000
_MOST_TOKENS = 100_000
_ESTIMATED = {"count", "count_star", "count_if", "countif", "sum", "avg", "mean"}
_CLOCK = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


class Planner:
    """Keeps the plans of recent templates. Connections to one database may share it."""

    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, Any] = LRUCache(2 * _TEMPLATES)
        self._lock = threading.Lock()

    def estimate(
        self, warehouse: Warehouse, query: Query, parameters: Parameters, settings: Settings
    ) -> Result:
        """Raises Decline, and any error that the warehouse finds in the query."""
        if settings.error == 0:
            raise Decline("the error target is 0")
        if warehouse.in_transaction:
            raise Decline("a transaction is open, and may see other rows than the synopses hold")
        if not query.tokens:
            raise Decline("EXPLAIN ANALYZE measures the warehouse's own plan")
        if not any(token.text.lower() in _ESTIMATED for token in query.tokens):
            raise Decline("the query has no COUNT, SUM or AVG to estimate")
        if len(query.tokens) > _MOST_TOKENS:
            raise unsupported("a query this large")
        constants = Constants(query, parameters, warehouse.dialect)
        *others, last = self._plans(warehouse, constants)
        for plan in others:
            try:
                return plan.answer(warehouse, constants, settings)
            except Decline:
                continue
        return last.answer(warehouse, constants, settings)

    def _plans(self, warehouse: Warehouse, constants: Constants) -> list[Plan]:
        # Any commit starts a new epoch, so a plan that is found here rests on nothing stale.
        world = warehouse.epoch(), warehouse.context()
        fixed = self._get(("fixed", constants.shape))
        found = (
            None
            if fixed is None
            else self._get((world, constants.shape, constants.identity(fixed)))
        )
        if found is None:
            fixed = constants.names
            try:
                catalog = self._catalog(warehouse, world)
                tree, fixed = constants.parse()
                self._put(("fixed", constants.shape), fixed)
                found = _plan(warehouse, catalog, tree, constants)
            except Postponed:
                raise
            except Decline as decline:
                found = str(decline)
            except RecursionError:
                found = str(unsupported("a query nested this deeply"))
            except SqlglotError:
                found = "Aqua cannot write this query back in the warehouse's dialect"
            self._put((world, constants.shape, constants.identity(fixed)), found)
        if isinstance(found, str):
            raise Decline(found)
        return list(found)

    def _catalog(self, warehouse: Warehouse, world: Hashable) -> Catalog:
        catalog: Catalog | None = self._get(world)
        if catalog is None:
            try:
                catalog = store.load(warehouse)
            except NotSupportedError as error:
                raise Decline(str(error)) from None
            self._put(world, catalog)
        if not catalog.synopses:
            raise Decline(
                "the warehouse has no synopses; CREATE SYNOPSES builds them for tables of over "
                f"{SMALL_TABLE_ROWS:,} rows"
            )
        return catalog

    def _get(self, key: Hashable) -> Any:
        with self._lock:
            return self._cache.get(key)

    def _put(self, key: Hashable, value: Any) -> None:
        with self._lock:
            self._cache[key] = value


def _plan(
    warehouse: Warehouse, catalog: Catalog, tree: exp.Expr, constants: Constants
) -> list[Plan]:
    if setting := warehouse.unusual_setting():
        raise Decline(f"the warehouse's setting {setting} is not at its default")
    block = normalise(tree, warehouse)
    tracker = Tracker(warehouse, catalog, patient=False)
    synopses = _fresh_synopses(block, catalog, tracker)
    columns = warehouse.describe(constants.query.sql, constants.parameters)
    if len(columns) != len(block.outputs):
        raise unsupported("a select list that the warehouse expands")
    is_repeatable = _check_functions(constants.query, warehouse)
    return _each_plan(
        synopses, Knowledge(block, warehouse, tracker, is_repeatable=is_repeatable), columns
    )


def _fresh_synopses(block: Block, catalog: Catalog, tracker: Tracker) -> list[Synopsis]:
    """Those on the block's tables, the largest table's first."""
    tables = set(block.tables.values())
    synopses = [one for one in catalog.synopses.values() if one.definition.table in tables]
    synopses.sort(key=lambda one: -one.versions[one.definition.table].rows)
    if not synopses:
        raise Decline(f"there is no synopsis on {', '.join(sorted(t.name for t in tables))}")
    checks = [tracker.check(synopsis) for synopsis in synopses]
    for synopsis, (problem, settled) in zip(synopses, checks, strict=True):
        if not settled:
            raise Postponed(f"{synopsis.definition.name} may be stale: {problem}")
    # A sample of a smaller table cannot stand in for a stale one of the table that is aggregated.
    table = synopses[0].definition.table
    fresh = [one for one, check in zip(synopses, checks, strict=True) if not check.problem]
    if all(one.definition.table != table for one in fresh):
        name = synopses[0].definition.name
        raise Decline(f"{name} is stale: {checks[0].problem}; run REFRESH SYNOPSES")
    return fresh


def _each_plan(synopses: list[Synopsis], known: Knowledge, columns: list[Column]) -> list[Plan]:
    plans, declines = [], []
    for synopsis in synopses:
        try:
            plans.append(KINDS[synopsis.definition.kind].plan(synopsis, known, columns))
        except Decline as decline:
            declines.append(decline)
    if not plans:
        raise declines[0]
    return sorted(plans, key=lambda plan: plan.cost)


def _check_functions(query: Query, warehouse: Warehouse) -> bool:
    """Decline functions whose meaning a sample would change. True if none reads the clock."""
    natures = warehouse.function_natures()
    is_repeatable = True
    for token, following in zip(query.tokens, [*query.tokens[1:], None], strict=True):
        name = token.text.lower()
        is_call = following is not None and following.token_type is TokenType.L_PAREN
        nature = natures.get(name) if is_call else None
        if name in _CLOCK or nature is Nature.STABLE:
            is_repeatable = False
        elif (
            nature
            and name not in BOUND_FUNCTIONS
            and not (nature is Nature.AGGREGATE and name in _ESTIMATED)
        ):
            raise unsupported(f"a query with the {nature.value} function {name}")
    return is_repeatable
