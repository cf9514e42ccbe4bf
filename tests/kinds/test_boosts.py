"""Samples that favour small groups and large values."""

import duckdb
import pytest

import aqua
from tests.support import check

TABLE = """
    CREATE TABLE t AS
    SELECT i,
           CASE WHEN i % 50000 = 1 THEN 'tiny' WHEN i % 101 = 2 THEN 'small'
                WHEN i % 997 = 3 THEN NULL ELSE 'large' END AS size,
           CASE WHEN hash(i, 1) % 200 = 0 THEN 'post' ELSE 'web' END AS channel,
           (hash(hash(i, 2)) % 100000 / 1000 + 1e-6)::DECIMAL(18, 6) AS price,
           pow((1 + hash(hash(i, 3)) % 1000000) / 1e6, -1 / 1.2) AS pareto,
           if(i % 100000 = 5, 1e9, 0) AS loss,
           i % 12 AS month
    FROM range(400000) r(i);
    CREATE TABLE sizes AS
    FROM (VALUES ('tiny', 'S'), ('small', 'S'), ('large', 'L')) AS v(size, letter)
"""


@pytest.fixture(scope="module")
def oracle():
    return duckdb.connect().execute(TABLE)


@pytest.fixture(
    scope="module",
    params=[
        "CREATE SYNOPSES BUDGET 20%",
        "CREATE SYNOPSIS s ON t USING congressional(size, Channel) WITH (rate = 0.15)",
    ],
)
def con(request):
    with aqua.connect(min_gain=0) as connection:
        connection.execute(f"{TABLE}; {request.param}")
        yield connection


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT size, count(*), sum(price), avg(price) FROM t GROUP BY 1",
        "SELECT channel, sum(price) FROM t GROUP BY 1",
        "SELECT size, channel, count(*) FROM t GROUP BY ALL",
        "SELECT upper(size), count(*) FROM t GROUP BY 1",
        "SELECT sum(price) FROM t WHERE size = 'small'",
        "SELECT count(*) FROM t JOIN sizes USING (size) WHERE letter = 'S'",
        "SELECT letter, count(*) FROM t JOIN sizes USING (size) GROUP BY 1",
        "SELECT size, count(*) FROM t WHERE month < 4 OR month > 9 GROUP BY 1",
        "SELECT size, count(*) FROM t WHERE i % 2 = 0 GROUP BY 1",
        "SELECT sum(pareto), avg(pareto) FROM t",
        "SELECT sum(loss) FROM t",
    ],
)
def test_estimated(con, oracle, sql):
    assert check(con, oracle, sql)[0].reason is None


def test_a_group_kept_whole_is_exact_to_the_digit(con, oracle):
    sql = "SELECT count(*), sum(price * 999), sum(i) FILTER (i < 0) FROM t WHERE size = 'tiny'"
    [truth] = oracle.execute(sql).fetchall()
    cursor = con.execute(sql)
    assert cursor.answer.synopses
    assert cursor.fetchall() == [truth]
    assert cursor.answer.bounds == [((truth[0],) * 2, (truth[1],) * 2, None)]


def test_rows_seen_in_a_whole_stratum_do_not_vouch_for_another(con, oracle):
    sql = "SELECT count(*) FROM t WHERE size = 'tiny' OR i = 77"
    assert check(con, oracle, sql)[0].exact


def test_the_rate_caps_the_rows(memory):
    memory.execute(TABLE)
    for kind in ("congressional(size)", "outlier", "outlier(pareto)"):
        memory.execute("DROP SYNOPSES")
        [row] = memory.execute(f"CREATE SYNOPSIS s ON t USING {kind} WITH (rate = 0.02)")
        assert 7_000 < row[3] <= 8_000


def test_a_uniform_sample_refuses_a_tail_it_has_not_seen(memory):
    memory.execute(f"{TABLE}; CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.1)")
    assert "too small" in memory.execute("SELECT sum(loss + 1) FROM t").answer.reason


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("congressional", "from 1 to 8"),
        ("congressional(nothing)", "no column nothing"),
        ("congressional(i)", "too many"),
        ("congressional(pareto)", "DOUBLE"),
        ("outlier(size)", "VARCHAR"),
        ("uniform(size)", "no columns"),
    ],
)
def test_columns_that_will_not_do(con, kind, words):
    with pytest.raises(aqua.ProgrammingError, match=words):
        con.execute(f"CREATE SYNOPSIS bad ON t USING {kind}")
