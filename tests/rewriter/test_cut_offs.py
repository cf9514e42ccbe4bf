"""HAVING, top-k and groups that may be missing."""

import duckdb
import pytest

import aqua
from tests.support import check, covers

TABLE = """
    CREATE TABLE t AS
    SELECT i % 40 AS even, floor(pow(1e6, pow(hash(i) % 1000003 / 1000003, 2)))::INT AS zipf,
           CASE WHEN i % 100000 = 1 THEN 'rare' WHEN i % 1000 = 2 THEN 'few'
                ELSE 'k' || i % 3 END AS k,
           1 + hash(i, 1) % 9 AS x
    FROM range(300000) r(i)
"""
BUILD = "CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.3)"


@pytest.fixture(scope="module")
def oracle():
    return duckdb.connect().execute(TABLE)


@pytest.fixture(scope="module")
def con():
    with aqua.connect(min_gain=0, error=0.1) as connection:
        connection.execute(f"{TABLE}; {BUILD}")
        yield connection


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT zipf, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 2",
        "SELECT zipf, sum(x) FROM t GROUP BY 1 HAVING count(*) > 30000",
        "SELECT k, sum(x) FROM t GROUP BY 1 HAVING sum(x) > 100000",
        "SELECT k, sum(x) FROM t GROUP BY 1 ORDER BY sum(x) DESC LIMIT 3",
        "SELECT k, count(*) / sum(count(*)) OVER () FROM t GROUP BY 1 HAVING count(*) > 9000",
    ],
)
def test_unseen_groups_are_too_small_to_matter(con, oracle, sql):
    answer, _ = check(con, oracle, sql)
    assert (answer.reason, answer.uncertain_rows, answer.max_missing_group) == (None, [], 0)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT zipf, count(*) FROM t GROUP BY 1 ORDER BY 2, 1 LIMIT 2",
        "SELECT zipf, avg(x) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2",
        "SELECT k, avg(x) FROM t GROUP BY 1 HAVING count(*) < 10",
        "SELECT k, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
        "SELECT even, sum(sum(x)) OVER (ORDER BY sum(x), even) FROM t GROUP BY 1",
    ],
)
def test_small_or_close_groups_could_change_the_answer(con, oracle, sql):
    assert check(con, oracle, sql)[0].exact


@pytest.mark.parametrize("cut", ["ORDER BY 2 DESC LIMIT 3", "HAVING sum(x) > 37500"])
def test_rows_at_the_cut_off_are_marked(con, oracle, cut):
    answer, _ = check(con, oracle, f"SELECT even, sum(x) FROM t GROUP BY 1 {cut}")
    assert len(answer.uncertain_rows) >= 3


def test_winners_among_equals_are_covered(memory):
    memory.execute(f"{TABLE}; SET aqua.error = 0.3")
    queries = [
        f"SELECT even, sum(x) FROM t WHERE x > {n} GROUP BY 1 ORDER BY 2 DESC LIMIT 20"
        for n in (0, 3)
    ]
    assert covers(memory, BUILD, queries)


def test_likely_groups(con, oracle):
    sql = "SELECT k, count(*) FROM t GROUP BY 1"
    assert con.execute(sql).answer.exact
    cursor = con.execute(f"SET aqua.groups = 'likely'; {sql}")
    con.execute("RESET aqua.groups")
    shown, truth = dict(cursor.fetchall()), dict(oracle.execute(sql).fetchall())
    assert shown.keys() == {"k0", "k1", "k2"}
    assert max(truth["few"], truth["rare"]) <= cursor.answer.max_missing_group < 3000
