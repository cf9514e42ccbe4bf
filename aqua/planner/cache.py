"""Finding a template's plan, and making it if it is new."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import LRUCache
from sqlglot.errors import SqlglotError

from aqua.answer import Parameters
from aqua.catalog import store
from aqua.catalog.model import SMALL_TABLE_ROWS, Catalog
from aqua.errors import DatabaseError, NotSupportedError
from aqua.kinds.base import Plan, Result
from aqua.planner.planning import Planning, noticed
from aqua.rewriter.aggregates import ESTIMATED
from aqua.rewriter.decline import Decline, Postponed, unsupported
from aqua.rewriter.functions import APPROXIMATE_COUNT
from aqua.rewriter.templates import Constants, names_vary
from aqua.settings import Settings
from aqua.statements.model import Query
from aqua.warehouse.base import TableName, Warehouse

_TEMPLATES = 2_000
_MOST_TOKENS = 100_000


class _Entry(NamedTuple):
    outcome: Plan | str  # or the reason that there is none
    files: dict[TableName, Hashable]  # the state of those that its tables read
    is_renamed: bool  # each statement's constants are in its columns' names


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
        if not self._is_promising(warehouse, query):
            raise Decline("the query has no aggregate that can be estimated")
        if len(query.tokens) > _MOST_TOKENS:
            raise unsupported("a query this large")
        constants = Constants(query, parameters, warehouse.dialect)
        outcome, _, is_renamed = self._entry(warehouse, constants)
        if isinstance(outcome, str):
            raise Decline(outcome)
        result = outcome.answer(warehouse, constants, settings)
        if is_renamed:
            result.answer.columns = warehouse.describe(query.sql, parameters)
        return result

    def advise(
        self, warehouse: Warehouse, query: Query, parameters: Parameters, settings: Settings
    ) -> list[str]:
        """Statements after which a query that runs exactly should be estimated, if any."""
        if settings.error == 0 or warehouse.in_transaction or len(query.tokens) > _MOST_TOKENS:
            return []
        constants = Constants(query, parameters, warehouse.dialect)
        try:
            planning = Planning(warehouse, store.load(warehouse), constants, {})
            return planning.advise(constants.parse()[0], settings)
        except (Decline, DatabaseError, RecursionError, SqlglotError):
            return []  # the query may fail on some row, or be beyond Aqua

    def _is_promising(self, warehouse: Warehouse, query: Query) -> bool:
        words = {token.text.lower() for token in query.tokens}
        if words & ESTIMATED or APPROXIMATE_COUNT in words or warehouse.names_a_view(query.tokens):
            return True
        if "where" in words:
            with suppress(Decline):
                world = warehouse.epoch(), warehouse.context()
                return bool(words & noticed(self._catalog(warehouse, world)))
        return False

    def _entry(self, warehouse: Warehouse, constants: Constants) -> _Entry:
        # Any commit starts a new epoch, so a plan that is found here rests on nothing stale.
        world = warehouse.epoch(), warehouse.context()
        if (fixed := self._get(("fixed", constants.shape))) is not None:
            entry: _Entry | None = self._get((world, constants.shape, constants.identity(fixed)))
            if entry and all(warehouse.file_state(t) == was for t, was in entry.files.items()):
                return entry

        fixed, files = constants.names, dict[TableName, Hashable]()
        outcome: Plan | str
        is_renamed = False
        try:
            catalog = self._catalog(warehouse, world)
            tree, fixed = constants.parse()
            self._put(("fixed", constants.shape), fixed)
            is_renamed = names_vary(tree)
            outcome = Planning(warehouse, catalog, constants, files).plan(tree)
        except Postponed:
            raise
        except Decline as decline:
            outcome = str(decline)
        except RecursionError:
            outcome = str(unsupported("a query nested this deeply"))
        except SqlglotError:
            outcome = "Aqua cannot write this query back in the warehouse's dialect"
        entry = _Entry(outcome, files, is_renamed)
        self._put((world, constants.shape, constants.identity(fixed)), entry)
        return entry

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
