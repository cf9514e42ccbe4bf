"""Finding a template's plan, and making it if it is new."""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import LRUCache
from sqlglot.errors import SqlglotError

from aqua.answer import Parameters
from aqua.catalog import store
from aqua.catalog.model import SMALL_TABLE_ROWS, Catalog
from aqua.errors import DatabaseError, DisconnectedError, NotSupportedError
from aqua.kinds.base import Plan, Result
from aqua.planner.planning import Planning, noticed
from aqua.rewriter.aggregates import ESTIMATED
from aqua.rewriter.decline import Behind, Decline, NotWorthwhile, Postponed, unsupported
from aqua.rewriter.functions import APPROXIMATE_COUNT
from aqua.rewriter.templates import Constants, names_vary
from aqua.settings import Settings
from aqua.statements.model import Query
from aqua.tracker import Basis
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import CATALOG, TableName

_TEMPLATES = 2_000
_MOST_TOKENS = 100_000
_TRIES = 3
# A synopsis that lags by up to this share still shows whether catching up is worth the wait.
_TELLING = 0.1


class _Entry(NamedTuple):
    outcome: Plan | str  # or the reason that there is none
    basis: Basis
    is_renamed: bool  # each statement's constants are in its columns' names


class Planner:
    """Keeps the plans of recent templates. Connections to one database may share it."""

    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, Any] = LRUCache(2 * _TEMPLATES)
        self._lock = threading.Lock()

    def estimate(
        self,
        warehouse: Warehouse,
        query: Query,
        parameters: Parameters,
        settings: Settings,
        absorbed: Collection[TableName] = (),
    ) -> Result:
        """Raises Decline, and any error that the warehouse finds in the query.

        `absorbed` are tables whose synopses have caught up since the statement began.
        """
        if settings.error == 0:
            raise Decline("the error target is 0")
        if warehouse.in_transaction:
            raise Decline("a transaction is open, and may see other rows than the synopses hold")
        if not query.tokens:
            raise Decline("EXPLAIN ANALYZE measures the warehouse's own plan")
        for _ in range(_TRIES):
            with suppress(Overtaken), warehouse.watch.steady():
                return self._estimate(warehouse, query, parameters, settings, absorbed)
        raise Behind({}, 0.0)

    def _estimate(
        self,
        warehouse: Warehouse,
        query: Query,
        parameters: Parameters,
        settings: Settings,
        absorbed: Collection[TableName],
    ) -> Result:
        if not self._is_promising(warehouse, query):
            raise Decline("the query has no aggregate that can be estimated")
        if len(query.tokens) > _MOST_TOKENS:
            raise unsupported("a query this large")
        constants = Constants(query, parameters, warehouse)
        (outcome, basis, is_renamed), lagging = self._entry(warehouse, constants)

        def ignored(lagging: dict[TableName, int] | None, most: float) -> dict[TableName, int]:
            """Later commits are no part of this answer, unless it reads their tables."""
            if lagging is None:
                raise _behind(basis, None)
            found = {t: n for t, n in lagging.items() if t not in absorbed or t in basis.scanned}
            if basis.share(found) > most:
                raise _behind(basis, found)
            return found

        ignored(lagging, max(settings.staleness, _TELLING if settings.min_gain else 0))
        if isinstance(outcome, str):
            raise Decline(outcome)
        # It is checked again after reading, since a commit meanwhile could have shown in one table
        # and not in another.
        try:
            result = outcome.answer(warehouse, constants, settings)
        except NotWorthwhile:
            raise
        except (Decline, DatabaseError):
            ignored(basis.lagging(warehouse), settings.staleness)
            raise
        lagging = ignored(
            basis.lagging(warehouse), 0 if result.answer.exact else settings.staleness
        )
        result.answer.ignored_rows, result.answer.age_seconds = sum(lagging.values()), basis.age
        if is_renamed:
            result.answer.columns = warehouse.describe(query.sql, parameters)
        return result

    def advise(
        self, warehouse: Warehouse, query: Query, parameters: Parameters, settings: Settings
    ) -> list[str]:
        """Statements after which a query that runs exactly should be estimated, if any."""
        if settings.error == 0 or warehouse.in_transaction or len(query.tokens) > _MOST_TOKENS:
            return []
        constants = Constants(query, parameters, warehouse)
        try:
            planning = Planning(warehouse, store.load(warehouse), constants, Basis(None))
            return planning.advise(constants.parse()[0], settings)
        except DisconnectedError:
            raise
        except (Decline, DatabaseError, RecursionError, SqlglotError):
            return []  # the query may fail on some row, or be beyond Aqua

    def _is_promising(self, warehouse: Warehouse, query: Query) -> bool:
        words = {token.text.lower() for token in query.tokens}
        if words & ESTIMATED or APPROXIMATE_COUNT in words:
            return True
        context = warehouse.context()
        if "where" in words:
            with suppress(Decline):
                if words & noticed(
                    self._catalog(warehouse, (context, warehouse.watch.mark(CATALOG)))
                ):
                    return True
        return warehouse.names_a_view(query.tokens)

    def _entry(
        self, warehouse: Warehouse, constants: Constants
    ) -> tuple[_Entry, dict[TableName, int]]:
        """With the changed rows that it ignores."""
        context = warehouse.context()
        if (fixed := self._get(("fixed", constants.shape))) is not None:
            entry: _Entry | None = self._get((context, constants.shape, constants.identity(fixed)))
            if entry and (lagging := entry.basis.lagging(warehouse)) is not None:
                return entry, lagging

        fixed, basis = constants.names, Basis(warehouse.watch.mark(CATALOG))
        outcome: Plan | str
        is_renamed = False
        try:
            catalog = self._catalog(warehouse, (context, basis.catalog))
            tree, fixed = constants.parse()
            self._put(("fixed", constants.shape), fixed)
            is_renamed = names_vary(tree)
            outcome = Planning(warehouse, catalog, constants, basis).plan(tree)
        except Postponed:
            raise
        except Decline as decline:
            outcome = str(decline)
        except DatabaseError:
            if basis.lagging(warehouse) is None:  # it may have read a table as that was replaced
                raise _behind(basis, None) from None
            raise
        except RecursionError:
            outcome = str(unsupported("a query nested this deeply"))
        except SqlglotError:
            outcome = "Aqua cannot write this query back in the warehouse's dialect"
        if isinstance(outcome, str) and basis.lagging(warehouse) is None:
            raise _behind(basis, None)  # the reason may be a change that was under way
        entry = _Entry(outcome, basis, is_renamed)
        self._put((context, constants.shape, constants.identity(fixed)), entry)
        return entry, {table: lag for table, lag in basis.lags.items() if lag}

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
                "the warehouse has no synopses that you may read; "
                "CREATE SYNOPSES builds them for tables of over "
                f"{SMALL_TABLE_ROWS:,} rows"
            )
        return catalog

    def _get(self, key: Hashable) -> Any:
        with self._lock:
            return self._cache.get(key)

    def _put(self, key: Hashable, value: Any) -> None:
        with self._lock:
            self._cache[key] = value


def _behind(basis: Basis, lagging: dict[TableName, int] | None) -> Behind:
    return Behind(dict.fromkeys(basis.versions, 0) | (lagging or {}), basis.exact_seconds)
