"""One statement in, one Answer out. Every client comes through here."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from aqua import membership, upkeep
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError, DisconnectedError, ProgrammingError, ReadOnlyError
from aqua.kinds.base import Result
from aqua.planner import Planner
from aqua.rewriter.block import BOUND_FUNCTIONS
from aqua.rewriter.decline import Behind, Decline, NotWorthwhile
from aqua.settings import Settings
from aqua.statements.model import Command, Explain, Query, Set, ShowSynopses, Statement
from aqua.statements.parser import parse, parse_table
from aqua.upkeep import Keeper
from aqua.warehouse import adapter_for
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Access

log = logging.getLogger("aqua")

_EXPLAIN_COLUMNS = [Column("explain_key", "VARCHAR"), Column("explain_value", "VARCHAR")]


class _Shared(NamedTuple):
    """What a session's clones have in common with it."""

    planner: Planner
    confined: bool
    progress: upkeep.Progress
    background: bool


class Session:
    """One connection's state. Use it from one thread at a time."""

    def __init__(self, warehouse: Warehouse, shared: _Shared) -> None:
        self.warehouse = warehouse
        self.settings = Settings()
        self.is_pristine = True  # nothing has run that could leave state on the connection
        self._shared, self._planner, self._confined = shared, shared.planner, shared.confined
        self._keeper = (
            None if warehouse.read_only else Keeper.acquire(warehouse, background=shared.background)
        )

    @classmethod
    def open(
        cls,
        target: str,
        access: Access,
        progress: upkeep.Progress | None = None,
        *,
        background: bool = True,
    ) -> Session:
        shared = _Shared(Planner(), access is Access.CONFINED, progress or log.info, background)
        return cls(adapter_for(target).open(target, access), shared)

    def clone(self) -> Session:
        """A new session on the same warehouse, which shares this one's plans."""
        return Session(self.warehouse.clone(), self._shared)

    def close(self) -> None:
        self.warehouse.close()
        if self._keeper:
            self._keeper.release()

    @property
    def in_transaction(self) -> bool:
        return self.warehouse.in_transaction

    def execute(self, sql: str, parameters: Parameters = None) -> Answer:
        """Run each statement in turn. The parameters and the answer are the last one's."""
        start = time.perf_counter()
        statements: Sequence[Statement | None] = parse(sql, self.warehouse.dialect)
        *earlier, last = statements or [None]
        if earlier:
            self._check_all([*earlier, last])
        for statement in earlier:
            self._run(statement, None)
        answer = self._run(last, parameters)
        answer.elapsed_ms = 1000 * (time.perf_counter() - start)
        return answer

    def append(self, table: str, data: Any, *, by_name: bool) -> Answer:
        """Insert the rows of an Arrow table or a data frame."""
        self._refuse_if_confined()
        target = parse_table(table, self.warehouse.dialect)
        answer = self.warehouse.append(target, data, by_name=by_name)
        self._after_write()
        return answer

    def _check_all(self, statements: Sequence[Statement | None]) -> None:
        """Find syntax errors and impossible settings before anything has run."""
        for statement in statements:
            if isinstance(statement, Query | Command):
                self.warehouse.check_syntax(statement.sql)
            if isinstance(statement, Query):
                self.settings.changed(**statement.settings)
            elif isinstance(statement, Set):
                self.settings.changed(**{statement.name: statement.value})

    def _run(self, statement: Statement | None, parameters: Parameters) -> Answer:
        self.warehouse.forget_functions()
        self.warehouse.forget()
        if isinstance(statement, Query):
            return self._query(statement, parameters)
        if isinstance(statement, Explain):
            answer = self._explain(statement.query, parameters)
        elif isinstance(statement, Command):
            answer = self._command(statement, parameters)
        elif parameters:
            raise ProgrammingError("this statement takes no parameters")
        elif statement is None:
            answer = Answer()
        elif isinstance(statement, Set):
            self.settings = self.settings.changed(**{statement.name: statement.value})
            answer = Answer()
        elif isinstance(statement, ShowSynopses):
            answer = upkeep.show(self.warehouse)
        else:
            self._refuse_if_confined()
            if self._keeper is None:
                raise ReadOnlyError("synopses cannot be changed through a read-only connection")
            with self._keeper.turn():
                seed, progress = self.settings.seed, self._shared.progress
                answer = upkeep.carry_out(statement, self.warehouse, seed, progress)
        answer.reason = "only queries are estimated"
        return answer

    def _query(self, query: Query, parameters: Parameters) -> Answer:
        settings, failure = self.settings.changed(**query.settings), None
        try:
            return self._estimate(query, parameters, settings).answer
        except Decline as decline:
            reason = str(decline)
        except DisconnectedError:
            raise  # since the connection's settings went with it
        except DatabaseError as error:
            failure, reason = error, f"the estimate failed: {str(error).splitlines()[0]}"
        answer = self._exact(query, parameters)
        if failure:  # and yet the query itself is sound
            log.warning("a rewritten query failed, so the original was run", exc_info=failure)
        answer.reason = answer.reason or (None if answer.synopses else reason)
        return answer

    def _exact(self, query: Query, parameters: Parameters, obstacle: str | None = None) -> Answer:
        warehouse = self.warehouse
        filters, reason, basis = membership.define(warehouse, query.sql, parameters, obstacle)
        if self._confined and not warehouse.is_contained(query.sql):
            self._refuse_if_confined()
        try:
            answer = warehouse.run(query.sql, parameters)
            if basis is None or basis.is_untouched(warehouse):
                answer.synopses, answer.reason = filters, reason
                return answer
            del answer  # so that its rows are never fetched
        except DatabaseError:
            if basis is None or basis.is_untouched(warehouse):
                raise
        return self._exact(query, parameters, "its table changed while it was read")

    def _estimate(self, query: Query, parameters: Parameters, settings: Settings) -> Result:
        self._define_bounds(query.sql)
        if membership.FUNCTION in query.sql.lower():
            raise Decline(f"a query with {membership.FUNCTION} is not estimated")
        try:
            return self._planner.estimate(self.warehouse, query, parameters, settings)
        except Behind as behind:
            if self._keeper is None:
                raise
            saving = behind.exact_seconds if settings.min_gain else math.inf
            with self._keeper.caught_up(behind.lagging, saving) as is_done:
                if not is_done:
                    raise
                return self._planner.estimate(
                    self.warehouse, query, parameters, settings, behind.lagging
                )

    def _explain(self, query: Query, parameters: Parameters) -> Answer:
        rows: list[Row]
        settings = self.settings.changed(**query.settings)
        try:
            answer, rewritten, detail = self._estimate(query, parameters, settings)
        except Decline as decline:
            rows = [("answer", "exact"), ("reason", str(decline))]
            membership.define(self.warehouse, query.sql, parameters, None)
            plan = self.warehouse.explain(query.sql, parameters)
            if not isinstance(decline, NotWorthwhile):
                advice = self._planner.advise(self.warehouse, query, parameters, settings)
                rows += [("suggestion", "; ".join(advice))] if advice else []
            rows += plan
        else:
            rows = [
                ("answer", "exact" if answer.exact else "estimated"),
                ("synopsis", ", ".join(answer.synopses)),
            ]
            rows += [("reads", detail), ("sql", rewritten.sql)]
        return Answer(_EXPLAIN_COLUMNS, iter(rows))

    def _command(self, command: Command, parameters: Parameters) -> Answer:
        if self._confined:
            self.warehouse.check_syntax(command.sql)  # the better message, if it applies
            self._refuse_if_confined()
        self.is_pristine = False
        self._define_bounds(command.sql)
        membership.define(self.warehouse, command.sql, parameters, "a write uses exact values")
        keeper, effect = self._keeper, command.effect
        with keeper.turn() if keeper and effect.is_exclusive else nullcontext():
            answer = self.warehouse.run(command.sql, parameters, effect)
        if effect.rows or effect.transaction:
            self._after_write()
        return answer

    def _after_write(self) -> None:
        if self._keeper and not self.in_transaction:
            self._keeper.after_write(self.warehouse)

    def _define_bounds(self, sql: str) -> None:
        """An exact value is its own bound, so to the warehouse these functions do nothing."""
        if "_bound" in (text := sql.lower()):
            self.warehouse.define_identities([name for name in BOUND_FUNCTIONS if name in text])

    def _refuse_if_confined(self) -> None:
        if self._confined:
            raise ReadOnlyError(
                "this server only answers queries on its own tables; "
                "for anything else start it with --allow-writes"
            )
