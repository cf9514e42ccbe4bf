"""Timing each query through the Python client, and on the warehouse alone."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from random import Random
from statistics import fmean, geometric_mean, median
from typing import NamedTuple, TypeVar

import sqlglot
from sqlglot import Dialect, exp

from aqua import Answer, Connection
from aqua.answer import Row
from aqua.comparison import Comparison, compare
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import SCHEMA
from tpch import templates
from tpch.data import TABLES

_Value = TypeVar("_Value")


class _Run(NamedTuple):
    exact_ms: float
    aqua_ms: float
    answer: Answer
    comparison: Comparison


@dataclass
class Measurement:
    """One query over all its runs. Times are medians, and errors are the worst."""

    query: int | str
    exact_ms: float
    aqua_ms: float
    gain: float
    runs: int
    estimated_runs: int
    promised_error: float
    actual_error: float
    intervals: int
    intervals_held: int
    same_rows: bool
    synopsis: str | None
    reason: str | None
    mean_error: float  # of each run's worst cell

    @property
    def label(self) -> str:
        return f"Q{self.query}" if isinstance(self.query, int) else self.query

    @property
    def is_estimated(self) -> bool:
        """In most runs, and so in the one whose time is the median."""
        return self.estimated_runs > self.runs / 2


@dataclass
class Shortcut:
    """A distinct count by the warehouse's own approx_count_distinct."""

    query: str
    ms: float
    mean_error: float


@dataclass
class Summary:
    scale: float
    build_seconds: float
    synopsis_bytes: int
    table_bytes: int
    estimated: int
    gain_estimated: float | None  # geometric means
    gain_all: float | None


def draw(number: int | str, scale: float, runs: int, seed: int, dialect: Dialect) -> list[str]:
    """A statement for each run, after one that only warms both sides up."""
    random = Random(f"{seed} {number}")
    return [templates.query(number, random, scale, dialect) for _ in range(runs + 1)]


def measure(
    connection: Connection,
    warehouse: Warehouse,
    number: int | str,
    texts: list[str],
    *,
    alternate: bool,
) -> Measurement:
    """Each side runs all the statements in a row, unless they `alternate`.

    A scan of the whole table empties the processor's caches, which slows an estimate that follows.
    """

    def through_aqua(sql: str) -> tuple[list[Row], Answer]:
        cursor = connection.execute(sql)
        return cursor.fetchall(), cursor.answer

    exact, ours = [], []
    for batch in [[sql] for sql in texts] if alternate else [texts]:
        exact += [timed(partial(warehouse.fetch, sql)) for sql in batch]
        ours += [timed(partial(through_aqua, sql)) for sql in batch]
    counted = _counted(
        [
            _Run(
                exact_ms,
                aqua_ms,
                answer,
                compare(rows, answer.bounds, truth, answer.uncertain_rows),
            )
            for (exact_ms, truth), (aqua_ms, (rows, answer)) in zip(exact, ours, strict=True)
        ]
    )
    exact_ms = median(run.exact_ms for run in counted)
    aqua_ms = median(run.aqua_ms for run in counted)
    found = [run.comparison for run in counted]
    return Measurement(
        query=number,
        exact_ms=exact_ms,
        aqua_ms=aqua_ms,
        gain=exact_ms / aqua_ms,
        runs=len(counted),
        estimated_runs=sum(bool(run.answer.synopses) for run in counted),
        promised_error=max(one.promised for one in found),
        actual_error=max(one.actual for one in found),
        intervals=sum(one.intervals for one in found),
        intervals_held=sum(one.held for one in found),
        same_rows=all(one.same_rows for one in found),
        synopsis=next((name for run in counted for name in run.answer.synopses), None),
        reason=next((run.answer.reason for run in counted if run.answer.reason), None),
        mean_error=fmean(one.actual for one in found),
    )


def shortcut(warehouse: Warehouse, name: str, texts: list[str]) -> Shortcut:
    """For a query whose result is one COUNT(DISTINCT ...)."""
    times, errors = [], []
    for sql in _counted(texts):
        tree = sqlglot.parse_one(sql, dialect=warehouse.dialect)
        [(count,)], [call] = warehouse.fetch(sql), tree.find_all(exp.Count)
        call.replace(exp.ApproxDistinct(this=call.this.expressions[0]))
        ms, [(estimate,)] = timed(partial(warehouse.fetch, warehouse.sql(tree)))
        times.append(ms)
        errors.append(abs(estimate - count) / max(count, 1))
    return Shortcut(name, median(times), fmean(errors))


def summarise(
    measurements: list[Measurement], warehouse: Warehouse, scale: float, build_seconds: float
) -> Summary:
    tables = {warehouse.resolve(exp.table_(name)) for name in TABLES}
    chosen = (table for table in warehouse.tables() if table in tables or table.schema == SCHEMA)
    sizes = {table: warehouse.stored_bytes(table) for table in chosen}
    own = sum(size for table, size in sizes.items() if table.schema == SCHEMA)
    estimated = [one for one in measurements if one.is_estimated]
    gains = mean_gain(estimated), mean_gain(measurements)
    return Summary(scale, build_seconds, own, sum(sizes.values()) - own, len(estimated), *gains)


def _counted(runs: list[_Value]) -> list[_Value]:
    """The warm-up counts only if it is all there is."""
    return runs[1:] or runs


def timed(work: Callable[[], _Value]) -> tuple[float, _Value]:
    """Milliseconds, and the result."""
    start = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - start), result


def mean_gain(measurements: Iterable[Measurement]) -> float | None:
    gains = [one.gain for one in measurements]
    return geometric_mean(gains) if gains else None
