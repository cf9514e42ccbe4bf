"""Running one query through Aqua, and holding it against the warehouse."""

import math
import time
from dataclasses import dataclass
from statistics import NormalDist

from sqlglot import exp

from aqua import Connection, trees
from aqua.answer import Row
from aqua.comparison import Comparison, compare
from aqua.warehouse.base import Warehouse
from calibration.workload import PLAIN_SHAPES, Case

YARDSTICK_RATE = 0.03
# With fewer sampled rows than this in a group, the textbook's interval means nothing.
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Truth:
    case: Case
    sql: str
    rows: list[Row]
    seconds: float
    # The relative standard error of a uniform sample at the yardstick's rate, for plain queries.
    relative_spread: float | None


@dataclass(frozen=True)
class Trial:
    truth: Truth
    target: float
    is_answerable: bool | None  # by a uniform sample at the yardstick's rate
    comparison: Comparison | None  # None if the query ran exactly
    gain: float
    reason: str | None


def establish(warehouse: Warehouse, case: Case) -> Truth:
    sql = warehouse.sql(case.query)
    warehouse.fetch(sql)
    start = time.perf_counter()
    rows = warehouse.fetch(sql)
    return Truth(case, sql, rows, time.perf_counter() - start, _spread(warehouse, case))


def attempt(connection: Connection, truth: Truth, target: float) -> Trial:
    """The time is that of a second asking, as the exact query's is."""
    connection.execute(f"SET aqua.error = {target!r}")
    answer = connection.answer(truth.sql)
    if not answer.exact:
        answer = connection.answer(truth.sql)
    found = (
        None
        if answer.exact
        else compare(list(answer.rows), answer.bounds, truth.rows, answer.uncertain_rows)
    )
    errors = NormalDist().inv_cdf((1 + connection.settings.confidence) / 2)
    spread = truth.relative_spread
    is_answerable = None if spread is None else errors * spread <= target
    return Trial(
        truth, target, is_answerable, found, 1000 * truth.seconds / answer.elapsed_ms, answer.reason
    )


def _spread(warehouse: Warehouse, case: Case) -> float | None:
    """The worst group's standard error, relative to its value, from the whole table."""
    if case.shape not in PLAIN_SHAPES or case.aggregate not in ("count", "sum", "avg"):
        return None
    x = trees.double(trees.integer(1) if case.aggregate == "count" else case.measure)
    moments = case.query.select(trees.count(x), exp.Sum(this=x), exp.Sum(this=x * x), append=False)
    worst = 0.0
    for rows, total, squares in warehouse.query(moments) or [(0, 0, 0)]:
        if not total or rows * YARDSTICK_RATE < _FEWEST_ROWS:
            return math.inf
        squares -= total * total / rows if case.aggregate == "avg" else 0
        worst = max(worst, math.sqrt(max(squares, 0) * (1 / YARDSTICK_RATE - 1)) / abs(total))
    return worst
