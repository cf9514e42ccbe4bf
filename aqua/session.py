"""One statement in, one Answer out. Every client comes through here."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence

from aqua import builder, membership
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError, ProgrammingError, ReadOnlyError
from aqua.kinds.base import Result
from aqua.planner import Planner
from aqua.rewriter.block import BOUND_FUNCTIONS
from aqua.rewriter.decline import Decline, NotWorthwhile
from aqua.settings import Settings
from aqua.statements.model import Command, Explain, Query, Set, ShowSynopses, Statement
from aqua.statements.parser import parse
from aqua.warehouse import adapter_for
from aqua.warehouse.base import Access, Warehouse

log = logging.getLogger("aqua")

_EXPLAIN_COLUMNS = [Column("explain_key", "VARCHAR"), Column("explain_value", "VARCHAR")]


class Session:
    """One connection's state. Use it from one thread at a time."""

    def __init__(
        self,
        warehouse: Warehouse,
        planner: Planner,
        *,
        confined: bool,
        progress: builder.Progress | None = None,
    ) -> None:
        self.warehouse = warehouse
        self.settings = Settings()
        self.is_pristine = True  # nothing has run that could leave state on the connection
        self._planner = planner
        self._confined = confined
        self._progress = progress or log.info

    @classmethod
    def open(cls, target: str, access: Access, progress: builder.Progress | None = None) -> Session:
        warehouse = adapter_for(target).open(target, access)
        return cls(warehouse, Planner(), confined=access is Access.CONFINED, progress=progress)

    def clone(self) -> Session:
        """A new session on the same warehouse, which shares this one's plans."""
        return Session(
            self.warehouse.clone(), self._planner, confined=self._confined, progress=self._progress
        )

    def close(self) -> None:
        self.warehouse.close()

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
            answer = builder.show(self.warehouse)
        else:
            self._refuse_if_confined()
            answer = builder.carry_out(
                statement, self.warehouse, self.settings.seed, self._progress
            )
        answer.reason = "only queries are estimated"
        return answer

    def _query(self, query: Query, parameters: Parameters) -> Answer:
        settings, failure = self.settings.changed(**query.settings), None
        try:
            return self._estimate(query, parameters, settings).answer
        except Decline as decline:
            reason = str(decline)
        except DatabaseError as error:
            failure, reason = error, f"the estimate failed: {str(error).splitlines()[0]}"
        filters, problem = self._define_membership(query.sql, parameters)
        if self._confined and not self.warehouse.is_contained(query.sql):
            self._refuse_if_confined()
        answer = self.warehouse.run(query.sql, parameters)
        if failure:  # and yet the query itself is sound
            log.warning("a rewritten query failed, so the original was run", exc_info=failure)
        answer.synopses, answer.reason = filters, problem or (None if filters else reason)
        return answer

    def _estimate(self, query: Query, parameters: Parameters, settings: Settings) -> Result:
        self._define_bounds(query.sql)
        if membership.FUNCTION in query.sql.lower():
            raise Decline(f"a query with {membership.FUNCTION} is not estimated")
        return self._planner.estimate(self.warehouse, query, parameters, settings)

    def _explain(self, query: Query, parameters: Parameters) -> Answer:
        rows: list[Row]
        settings = self.settings.changed(**query.settings)
        try:
            answer, rewritten, detail = self._estimate(query, parameters, settings)
        except Decline as decline:
            rows = [("answer", "exact"), ("reason", str(decline))]
            self._define_membership(query.sql, parameters)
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
        self._define_membership(command.sql, parameters)
        return self.warehouse.run(command.sql, parameters, command.effect)

    def _define_bounds(self, sql: str) -> None:
        """An exact value is its own bound, so to the warehouse these functions do nothing."""
        if "_bound" in (text := sql.lower()):
            self.warehouse.define_identities([name for name in BOUND_FUNCTIONS if name in text])

    def _define_membership(self, sql: str, parameters: Parameters) -> tuple[list[str], str | None]:
        is_called = membership.FUNCTION in sql.lower()
        return membership.define(self.warehouse, sql, parameters) if is_called else ([], None)

    def _refuse_if_confined(self) -> None:
        if self._confined:
            raise ReadOnlyError(
                "this server only answers queries on its own tables; "
                "for anything else start it with --allow-writes"
            )
