"""COUNT(DISTINCT) from samples of a column's values."""

import duckdb
import pytest

from tests.support import check, covers

SYNOPSES = """
    CREATE SYNOPSIS users ON events USING distinct(user_id) WITH (rate = 0.15);
    CREATE SYNOPSIS rows ON events USING uniform WITH (rate = 0.2)
"""
USERS = "count(DISTINCT user_id)"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {USERS} FROM events",
        f"SELECT {USERS} FROM events WHERE day >= '2026-03-01' AND amount > 10",
        f"SELECT region, {USERS} FROM located GROUP BY 1 ORDER BY 1 DESC",
        f"SELECT month(day) AS m, round({USERS} / 1000, 2) FROM events GROUP BY ROLLUP (m)",
        f"SELECT place_id, {USERS} AS n FROM events GROUP BY 1 ORDER BY n DESC LIMIT 2",
        f"SELECT place_id, {USERS} FROM events GROUP BY 1 HAVING {USERS} > 100",
        f"SELECT {USERS} FILTER (amount > 50), count(DISTINCT if(amount < 60, user_id, NULL)) "
        "FROM events",
        f"SELECT count(DISTINCT CASE WHEN amount > 50 THEN user_id END) / {USERS} FROM events",
        f"SELECT {USERS} FROM events WHERE user_id % 2 = 0",
    ],
)
def test_estimated(events, truth, sql):
    assert check(events, truth, sql)[0].synopses == ["users"]


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {USERS}, count(*), sum(amount), median(amount) FROM events",
        f"SELECT region, avg(amount), {USERS} FROM located GROUP BY 1 ORDER BY 1 DESC",
        f"SELECT upper(region), sum(amount) / {USERS} AS r FROM located GROUP BY region ORDER BY r",
        f"SELECT region, {USERS}, count(*) / sum(count(*)) OVER () FROM located GROUP BY 1",
        f"SELECT place_id, {USERS} FROM events GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3",
        f"SELECT region, {USERS}, count(*) FROM located GROUP BY ROLLUP (region)",
        f"SELECT {USERS}, count(DISTINCT event_id) FROM located",
    ],
)
def test_beside_other_aggregates(events, truth, sql):
    assert sorted(check(events, truth, sql)[0].synopses) == ["rows", "users"]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT count(DISTINCT product_id) FROM events", "distinct sample or an hll of events.pr"),
        (f"SELECT {USERS} FROM events WHERE amount < 1.1", "too small"),
        (f"SELECT {USERS}, max(amount) FROM events", "MAX"),
        ("SELECT sum(DISTINCT user_id) FROM events", "DISTINCT"),
        ("SELECT count(DISTINCT user_id % 10) FROM events", "DISTINCT"),
        ("SELECT count(DISTINCT (user_id, day)) FROM events", "DISTINCT"),
        ("SELECT count(DISTINCT CASE WHEN amount > 9 THEN user_id ELSE 0 END) FROM events", "DIST"),
    ],
)
def test_exact(events, truth, sql, reason):
    assert reason in check(events, truth, sql)[0].reason


def test_approx_count_distinct_is_answered_alike(events):
    answers = [
        events.answer(f"SELECT {call} FROM events")
        for call in (USERS, "APPROX_COUNT_DISTINCT(user_id)")
    ]
    assert answers[0].bounds == answers[1].bounds != []


def test_a_huge_value_takes_no_more_than_its_share(events):
    sizes = {name: rows for name, _, _, rows, *_ in events.execute("SHOW SYNOPSES")}
    assert 0.12 * 400_000 < sizes["users"] <= 0.15 * 400_000


def test_bounds_hold_where_capped_values_meet_a_selective_filter(memory):
    """A tenth of the values have most of the rows, and are most of those that pass."""
    memory.execute("""
        CREATE TABLE t AS SELECT v, hash(hash(v, n)) % 1000 AS f
        FROM range(20000) a(v), range(100) b(n) WHERE v % 10 = 0 OR n = 0;
        SET aqua.error = 0.99
    """)
    queries = [f"SELECT count(DISTINCT v) FROM t WHERE f < {f}" for f in (1000, 500, 100, 30)]
    assert covers(memory, "CREATE SYNOPSIS s ON t USING distinct(v) WITH (rate = 0.04)", queries)


def test_a_group_that_only_lost_rows_have_is_not_dropped(memory):
    memory.execute("""
        CREATE TABLE t AS SELECT i % 10 AS v, i = 12345 AS rare FROM range(200000) r(i);
        CREATE SYNOPSIS s ON t USING distinct(v)
    """)
    assert memory.answer("SELECT count(DISTINCT v) FROM t").bounds == [((10, 10),)]
    rows = memory.execute("SELECT rare, count(DISTINCT v) FROM t GROUP BY 1").fetchall()
    assert sorted(rows) == [(False, 10), (True, 1)]


def test_explain_names_a_sample_that_serves(events):
    sql = "SELECT count(DISTINCT product_id) FROM events"
    events.execute(dict(events.execute(f"EXPLAIN {sql}").fetchall())["suggestion"])
    [name] = events.answer(sql).synopses
    events.execute(f"DROP SYNOPSIS {name}")


@pytest.mark.parametrize("key", ["k", "nullif(k, 1)"])
def test_small_groups_that_a_limit_cuts_off_do_not_matter(memory, key):
    setup = """
        CREATE TABLE t AS SELECT floor(-log2((1 + hash(i) % 1000003) / 1000004))::INT AS k,
                                 hash(i, 1) % 100000 AS u FROM range(400000) r(i)
    """
    memory.execute(f"{setup}; CREATE SYNOPSIS s ON t USING distinct(u) WITH (rate = 0.2)")
    memory.execute("CREATE SYNOPSIS r ON t USING uniform WITH (rate = 0.2)")
    sql = f"SELECT {key}, count(*), count(DISTINCT u) FROM t GROUP BY 1"
    sql += " ORDER BY 2 DESC LIMIT 2 OFFSET 1"
    answer, _ = check(memory, duckdb.connect().execute(setup), sql)
    assert key != "k" or sorted(answer.synopses) == ["r", "s"]
