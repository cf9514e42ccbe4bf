"""One Spark Connect session, which is started again after it is lost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from grpc import StatusCode
from pyspark.errors import AnalysisException, PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame
from pyspark.sql.connect import dataframe as connect
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.plan import SQL
from pyspark.sql.connect.session import SparkSession

from aqua import errors
from aqua.answer import Column, Row
from aqua.warehouse import spoken

_OLDEST = 4
_RETRIES = 3  # which take a second. The client's own policy would wait for ten minutes.
# A socket that channels share would go on waiting out an outage that has ended.
_CHANNEL = [("grpc.use_local_subchannel_pool", 1)]
_BY_STATE: dict[str, type[errors.Error]] = {
    "0A": errors.NotSupportedError,
    "21": errors.DataError,
    "22": errors.DataError,
    "23": errors.IntegrityError,
    "42": errors.ProgrammingError,
}
_MISSING = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "PATH_NOT_FOUND")

# These print each error that is raised, with the server's stack, even one that Aqua expects.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    PySparkLogger.getLogger(_name).disabled = True


class MissingError(errors.ProgrammingError):
    """There is no such table, schema or folder."""


class ExistsError(errors.ProgrammingError):
    """There is already a table or view of that name."""


class Driver:
    def __init__(self, address: str, settings: Mapping[str, str]) -> None:
        self.address, self.settings = address, settings
        self._open: SparkSession | None = None
        self._holds = 0  # on the session, which a new one could not carry on
        self._is_cancelled = False

    @property
    def identity(self) -> str | None:
        """Of the session."""
        return self._open.session_id if self._open else None

    @contextmanager
    def session(self) -> Iterator[SparkSession]:
        """Within this, Spark's errors become Aqua's."""
        if self._is_cancelled:
            raise errors.OperationalError("the work was cancelled")
        if self._open is None and self._holds:
            raise errors.DisconnectedError.after(spoken(self.address), "it closed")
        self._open = self._open or self._new()
        try:
            yield self._open
        except PySparkException as error:
            if not _is_loss(error):
                raise _translated(error) from error
            self.close()
            raise errors.DisconnectedError.after(spoken(self.address), _cause(error)) from error

    @contextmanager
    def held(self) -> Iterator[None]:
        """Meanwhile, a lost session stays lost."""
        with self.session():
            self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """As `held`, for short queries. To let each resume after a break takes two more calls."""
        with self.held(), self.session() as session:
            client = session.client.disable_reattachable_execute()
            try:
                yield
            finally:
                client.enable_reattachable_execute()

    def close(self) -> None:
        session, self._open = self._open, None
        if session:
            with suppress(PySparkException):
                session.client.release_session()
            session.client.close()

    def cancel(self) -> None:
        self._is_cancelled = True
        with suppress(PySparkException):
            if session := self._open:
                session.interruptAll()

    def frame(self, sql: str, values: Sequence[Any] = ()) -> DataFrame:
        """A query is only analysed, and any other statement is run."""
        with self.session() as session:
            named = {f"p{number}": value for number, value in enumerate(values, 1)}
            return session.sql(sql, named or None)

    def query(self, sql: str) -> DataFrame:
        """Nothing is sent until it is used, which spares the round trip of `frame`."""
        with self.session() as session:
            return connect.DataFrame(SQL(sql), session)

    def fetch(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self.rows(self.frame(sql, values))

    def rows(self, frame: DataFrame) -> list[Row]:
        with self.session():
            return [*map(tuple, frame.collect())]

    def columns(self, frame: DataFrame) -> list[Column]:
        with self.session():
            return [Column(one.name, one.dataType.simpleString()) for one in frame.schema]

    def _new(self) -> SparkSession:
        place = spoken(self.address)
        try:
            session = SparkSession(DefaultChannelBuilder(self.address, _CHANNEL))
        except (PySparkException, ValueError):  # whose message may quote the token
            raise errors.OperationalError(
                f"{place} is not a valid address; one is like sc://host:15002/;token=..."
            ) from None
        session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
        try:
            if int((version := session.version).partition(".")[0]) < _OLDEST:
                raise errors.NotSupportedError(
                    f"{place} is Spark {version}; Aqua needs {_OLDEST} or later"
                )
            for name, value in self.settings.items():
                session.conf.set(name, value)
        except BaseException as error:
            session.client.close()  # one that is left open can hang the process as it exits
            if not isinstance(error, PySparkException):
                raise
            raise errors.DisconnectedError(f"cannot connect to {place}: {_cause(error)}") from None
        return session


def _is_loss(error: PySparkException) -> bool:
    condition = error.getCondition() or ""
    is_down = getattr(error, "getGrpcStatusCode", lambda: None)() is StatusCode.UNAVAILABLE
    return is_down or condition.startswith(("INVALID_HANDLE", "RETRIES_EX", "RESPONSE_ALREADY"))


def _cause(error: PySparkException) -> str:
    """Without the server's stack or plan, or the fields of gRPC's own report."""
    text = str(error).partition("\n\nJVM stacktrace")[0]
    text = (
        text.partition(";\n")[0]
        if isinstance(error, AnalysisException) and "\n== SQL" not in text
        else text
    )
    return (text.partition('details = "')[2].partition('"\n')[0] or text).strip()


def _translated(error: PySparkException) -> errors.Error:
    condition, message = error.getCondition() or "", _cause(error)
    if condition in _MISSING:
        return MissingError(message)
    if condition == "TABLE_OR_VIEW_ALREADY_EXISTS":
        return ExistsError(message)
    is_mistake = isinstance(error, AnalysisException | TypeError | ValueError)
    otherwise = errors.ProgrammingError if is_mistake else errors.OperationalError
    return _BY_STATE.get((error.getSqlState() or "")[:2], otherwise)(message)
