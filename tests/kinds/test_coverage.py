"""Intervals hold as often as promised, over independently seeded builds."""

import pytest

from tests.support import covers

TABLES = {
    "tidy": "SELECT i, i % 3 AS g, (hash(i) % 1000)::INT AS x",
    "identical rows": "SELECT i % 3 AS g, i % 40 AS x",
    "skewed": "SELECT i, i % 3 AS g, exp((hash(i) % 1000) / 200) AS x",
}
MEASURES = ["count(*)", "sum(x)", "avg(x)", "sum(x * g) / sum(x)", "sum(x) - count(*)"]
MEASURES += ["median(x + 50)", "stddev(x)", "corr(x + 10 * g, x)"]


@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_coverage(memory, rows):
    memory.execute(f"CREATE TABLE t AS {rows} FROM range(90000) r(i); SET aqua.error = 0.15")
    queries = [
        f"SELECT {measure} FROM t WHERE x > {least}" for measure in MEASURES for least in (1, 9, 20)
    ]
    queries += [f"SELECT g, {measure} FROM t GROUP BY g" for measure in MEASURES[:3]]
    assert covers(memory, "CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.04)", queries)
