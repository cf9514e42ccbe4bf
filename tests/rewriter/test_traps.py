"""Queries that are easy to get subtly wrong. Each may be estimated or not, but must be right."""

from pathlib import Path

import duckdb
import pytest

import aqua
from tests.support import cases, check

TABLES = """
    CREATE TABLE t AS
    SELECT i % 5 AS k, i % 3 AS j, (10 + hash(i) % 10)::INT * (1 + i % 5) AS x,
           CASE WHEN i % 5 <> 0 THEN (10 + i % 7) * (1 + i % 5) END AS y,
           9007199254740993 + 2 * (i % 5) AS big,
           if(i % 5 = 4, 'infinity'::DATE, DATE '2020-01-01' + (i % 5)::INT) AS d
    FROM range(120000) r(i);
    CREATE TABLE dim AS SELECT i AS k FROM range(4) r(i);
    CREATE TABLE codes AS FROM (VALUES ('1'), ('01'), ('2')) v(code)
"""


@pytest.fixture(scope="module")
def both():
    with aqua.connect(min_gain=0) as con:
        con.execute(f"{TABLES}; CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.4)")
        yield con, duckdb.connect().execute(TABLES)


@pytest.mark.parametrize("sql", cases(Path(__file__).with_name("traps.sql")))
def test_right(both, sql):
    check(*both, sql)


def test_a_null_sum_sorts_last(both):
    rows = both[0].execute("SELECT k, count(*) FROM t GROUP BY k ORDER BY sum(y)").fetchall()
    assert [k for k, _ in rows] == [1, 2, 3, 4, 0]
