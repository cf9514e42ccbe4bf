"""Samples of whole keys: joins of large tables, subqueries, and aggregates of aggregates."""

import duckdb
import pytest

import aqua
from tests.support import check, covers

TABLES = """
    CREATE TABLE visits AS
    SELECT (hash(i) % 40000)::INT - 20000 AS person, ['web', 'app'][i % 2 + 1] AS way, i % 7 AS n
    FROM range(130000) r(i);
    CREATE TABLE buys AS
    SELECT if(i % 50000 = 0, NULL, (hash(i, 1) % 50000)::BIGINT - 20000) AS buyer, i % 90 AS x
    FROM range(110000) r(i)
"""
BUILD = """
    CREATE SYNOPSIS v ON visits USING join_key(person) WITH (rate = 0.25);
    CREATE SYNOPSIS b ON buys USING join_key(buyer) WITH (rate = 0.3)
"""
PAIRED = [
    "SELECT count(*), sum(x * n), avg(x) FROM visits JOIN buys ON person = buyer",
    "SELECT way, count(*), count(x) FROM visits LEFT JOIN buys ON person = buyer GROUP BY 1",
    "SELECT way, sum(n) FROM visits WHERE EXISTS (FROM buys WHERE buyer = person) GROUP BY 1",
    "SELECT count(*) FROM visits WHERE NOT EXISTS (FROM buys WHERE buyer = person AND x > 30)",
    "SELECT count(*) FROM visits WHERE person IN (SELECT buyer FROM buys WHERE x > 30)",
    "SELECT count(*) FROM visits "
    "WHERE person IN (SELECT buyer FROM buys GROUP BY 1 HAVING sum(x) > 90)",
    "SELECT count(*) FROM visits WHERE 10 * n < (SELECT max(x) FROM buys WHERE buyer = person)",
]
PER_KEY = [
    "SELECT avg(s), count(*) FROM (SELECT person, sum(n) AS s FROM visits GROUP BY 1)",
    "SELECT count(*) FROM (SELECT DISTINCT person FROM visits WHERE way = 'web')",
    "SELECT sum(s) FROM (SELECT sum(n) AS s FROM visits GROUP BY person HAVING count(*) > 2)",
    "SELECT way, avg(c) FROM (SELECT way, count(*) c FROM visits GROUP BY person, way) GROUP BY 1",
    "SELECT count(*) FILTER (top = 6) FROM (SELECT max(n) AS top FROM visits GROUP BY person)",
    "SELECT median(s) FROM (SELECT avg(x) AS s FROM buys GROUP BY buyer)",
]


@pytest.fixture(scope="module")
def oracle():
    return duckdb.connect().execute(TABLES)


@pytest.fixture(scope="module")
def con():
    with aqua.connect(min_gain=0, error=0.1) as connection:
        connection.execute(f"{TABLES}; {BUILD}")
        yield connection


@pytest.mark.parametrize("sql", PAIRED)
def test_both_samples_are_read(con, oracle, sql):
    assert set(check(con, oracle, sql)[0].synopses) == {"v", "b"}


@pytest.mark.parametrize("sql", PER_KEY)
def test_an_aggregate_of_aggregates(con, oracle, sql):
    assert check(con, oracle, sql)[0].reason is None


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM visits WHERE person NOT IN (SELECT buyer FROM buys)",
        "SELECT count(*) FROM visits "
        "WHERE person IN (SELECT buyer FROM buys ORDER BY 1 LIMIT 90000)",
        "SELECT count(*) FROM visits WHERE EXISTS (FROM buys WHERE buyer = person + 1)",
        "SELECT count(*) FROM visits WHERE EXISTS (FROM buys WHERE buyer = person // 2)",
    ],
)
def test_a_subquery_that_looks_beyond_the_key_reads_its_table(con, oracle, sql):
    assert "b" not in check(con, oracle, sql)[0].synopses


def test_samples_with_different_seeds_are_not_paired(memory, oracle):
    first, second = BUILD.split(";")
    memory.execute(f"{TABLES}; {first}; SET aqua.seed = 1; {second}; SET aqua.error = 0.1")
    assert len(check(memory, oracle, PAIRED[0])[0].synopses) == 1


def test_one_huge_key_is_not_missed(memory):
    memory.execute("""
        CREATE TABLE t AS SELECT if(i % 3 = 0, -1, i) AS k FROM range(150000) r(i);
        CREATE SYNOPSIS s ON t USING join_key(k) WITH (rate = 0.1)
    """)
    assert memory.execute("SELECT count(*) FROM t").fetchall() == [(150000,)]
    assert memory.execute("SHOW SYNOPSES").fetchone()[3] <= 15000


def test_coverage(memory):
    memory.execute(f"{TABLES}; SET aqua.error = 0.15")
    assert covers(memory, BUILD, [*PAIRED[:4], *PER_KEY[:4]])
