"""Cursors, which hand out an answer's rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from aqua.answer import Answer, Parameters, Row
from aqua.errors import InterfaceError, ProgrammingError

if TYPE_CHECKING:
    from aqua.dbapi.connection import Connection


class Cursor:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._answer: Answer | None = None
        self._closed = False

    @property
    def answer(self) -> Answer:
        """The last statement's answer: its bounds, and where it came from."""
        if self._answer is None:
            self._require_open()
            raise ProgrammingError("the cursor has no result; execute a statement first")
        return self._answer

    @property
    def description(self) -> list[tuple[Any, ...]] | None:
        columns = self._answer.columns if self._answer else ()
        return [(name, kind, None, None, None, None, None) for name, kind in columns] or None

    @property
    def rowcount(self) -> int:
        return self._answer.rowcount if self._answer else -1

    def execute(self, sql: str, parameters: Parameters = None) -> Self:
        self._require_open()
        if not isinstance(sql, str):
            raise ProgrammingError(f"the statement must be text, not {type(sql).__name__}")
        self._answer = None  # rows that were never read need not be fetched
        self._answer = self.connection.answer(sql, _checked(parameters))
        return self

    def executemany(self, sql: str, each: Iterable[Parameters]) -> Self:
        self._require_open()
        counts = [self.execute(sql, parameters).rowcount for parameters in each]
        self._answer = self._answer if counts else Answer()
        self.answer.rowcount = -1 if -1 in counts else sum(counts)
        return self

    def fetchone(self) -> Row | None:
        return next(self.answer.rows, None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self.answer.rows, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self.answer.rows)

    def setinputsizes(self, sizes: object) -> None:
        """PEP 249 allows this to do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """PEP 249 allows this to do nothing."""

    def close(self) -> None:
        self._answer, self._closed = None, True

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise InterfaceError("the cursor is closed")


def _checked(parameters: object) -> Parameters:
    if isinstance(parameters, Mapping):
        return dict(parameters)
    if parameters is None or (
        isinstance(parameters, Sequence) and not isinstance(parameters, str | bytes)
    ):
        return parameters
    raise ProgrammingError(
        f"parameters must be a list, tuple or dict, not {type(parameters).__name__}"
    )
