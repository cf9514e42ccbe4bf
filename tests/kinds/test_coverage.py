"""Intervals hold as often as promised, over independently seeded builds."""

import math

import pytest

from aqua.comparison import compare

SEEDS = 20
TABLES = {
    "tidy": "SELECT i, i % 3 AS g, (hash(i) % 1000)::INT AS x",
    "identical rows": "SELECT i % 3 AS g, i % 40 AS x",
    "skewed": "SELECT i, i % 3 AS g, exp((hash(i) % 1000) / 200) AS x",
}
MEASURES = ["count(*)", "sum(x)", "avg(x)", "sum(x * g) / sum(x)", "sum(x) - count(*)"]


@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_coverage(memory, rows):
    memory.execute(f"CREATE TABLE t AS {rows} FROM range(90000) r(i); SET aqua.error = 0.15")
    queries = [
        f"SELECT {measure} FROM t WHERE x > {least}" for measure in MEASURES for least in (1, 9, 20)
    ]
    queries += [f"SELECT g, {measure} FROM t GROUP BY g" for measure in MEASURES[:3]]
    truths = {sql: memory.execute(sql).fetchall() for sql in queries}
    found = []
    for seed in range(SEEDS):
        memory.execute(f"DROP SYNOPSES; SET aqua.seed = {seed}")
        memory.execute("CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.04)")
        for sql, truth in truths.items():
            cursor = memory.execute(sql)
            assert not cursor.answer.exact
            found.append(compare(cursor.fetchall(), cursor.answer.bounds, truth))

    assert all(one.same_rows and one.actual < 0.45 for one in found)
    coverage = sum(one.held for one in found) / sum(one.intervals for one in found)
    # Answers from one build move together, so only a few of each count as independent.
    assert coverage >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / (5 * SEEDS))
    assert coverage < 1  # or the intervals would be needlessly wide
