"""What each kind can still answer after a change."""

import pytest

from aqua.catalog import store
from aqua.kinds.sketch import tallies
from tests.support import covers
from tests.tracker.audit import audit
from tests.tracker.market import lags

ROWS = """
    SELECT i AS id, DATE '2026-01-01' + (i // 30000)::INT AS day,
           ['a', 'b', 'c'][i % 3 + 1] AS kind, hash(i, 1) % 30000 * 3 AS user_id,
           1 + hash(i, 2) % 100 AS x
    FROM range({}, {}) t(i)
"""


@pytest.fixture
def con(memory):
    memory.execute(f"CREATE TABLE t AS {ROWS.format(0, 150_000)}")
    return memory


def estimated(con, sql):
    """The rows, if they came from a synopsis and the exact answer has the same groups."""
    answer, truth = con.answer(sql), con.execute(f"{sql} ERROR WITHIN 0%").fetchall()
    rows = list(answer.rows)
    assert answer.reason is None
    assert [row[:-1] for row in rows] == [row[:-1] for row in truth]
    assert [row[-1] for row in rows] == pytest.approx([row[-1] for row in truth], rel=0.1)
    return rows


def size(con, column):
    return sum(row[column] for row in con.execute("SHOW SYNOPSES"))


@pytest.mark.parametrize(
    "build",
    [
        "CREATE SYNOPSIS s ON t USING congressional(kind) WITH (rate = 0.1)",
        "CREATE SYNOPSES BUDGET 40%",
    ],
)
def test_a_group_comes_grows_and_goes(con, build):
    by_kind = "SELECT kind, sum(x) FROM t GROUP BY 1 ORDER BY 1"
    con.execute(f"{build}; INSERT INTO t VALUES (-1, '2026-01-01', 'new', 1, 7)")
    assert estimated(con, by_kind)[-1] == ("new", 7)
    con.execute(
        f"INSERT INTO t SELECT * REPLACE ('new' AS kind) FROM ({ROWS.format(150_000, 190_000)})"
    )
    estimated(con, by_kind)
    assert audit(con) == lags(con).keys()
    con.execute("DELETE FROM t WHERE kind IN ('new', 'b')")
    assert [kind for kind, _ in estimated(con, by_kind)] == ["a", "c"]


def test_an_outlier_in_a_column_that_had_none(con):
    con.execute(
        "CREATE SYNOPSES BUDGET 30%; INSERT INTO t VALUES (-1, '2026-01-01', 'a', 1, 50000000)"
    )
    assert estimated(con, "SELECT sum(x) FROM t")[0][0] > 50_000_000


def test_a_dimension_arrives_late_changes_and_repeats_a_key(con):
    joined = "SELECT label, count(*) FROM t JOIN users USING (user_id) GROUP BY 1 ORDER BY 1"
    con.execute("""
        CREATE TABLE users AS
        SELECT 3 * i::UBIGINT AS user_id, 'old' AS label FROM range(20000) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.2)
    """)
    for write in (
        "INSERT INTO users SELECT 3 * i, 'late' FROM range(20000, 30000) r(i)",
        "UPDATE users SET label = 'moved' WHERE user_id < 20000",
        "INSERT INTO users FROM users WHERE label = 'late'",
        "DELETE FROM users WHERE label = 'late'",
    ):
        con.execute(write)
        estimated(con, joined)
        assert audit(con) == {"s"}
    con.execute("REFRESH SYNOPSES")
    assert store.load(con._backend.warehouse).synopses["s"].layout["lapsed"] == []


def test_a_new_frequent_value_leads_the_list(con):
    top = "SELECT user_id, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
    con.execute(
        "CREATE SYNOPSIS s ON t USING count_min(user_id); UPDATE t SET user_id = 3 WHERE id < 500"
    )
    assert estimated(con, top)[0][0] == 3
    con.execute("DELETE FROM t WHERE user_id = 3; UPDATE t SET user_id = 4 WHERE id < 900")
    assert estimated(con, top) == [(4, 400)]


@pytest.mark.parametrize("rows_per_bit", [0, tallies.ROWS_PER_BIT])
def test_a_hyperloglog_after_deletes(con, monkeypatch, rows_per_bit):
    monkeypatch.setattr(tallies, "ROWS_PER_BIT", rows_per_bit)
    daily = "SELECT day, count(DISTINCT user_id) FROM t GROUP BY 1 ORDER BY 1"
    con.execute("CREATE SYNOPSIS s ON t USING hll(user_id) BY (day)")
    for test in ("id % 200 = 0", "day = '2026-01-02'", "user_id < 40000"):
        con.execute(
            f"DELETE FROM t WHERE {test}; INSERT INTO t VALUES (0, '2026-01-01', 'a', NULL, 1)"
        )
        estimated(con, daily)
        estimated(con, "SELECT count(DISTINCT user_id) FROM t WHERE user_id IS NOT NULL")
        assert audit(con) == {"s"}
    con.execute("DELETE FROM t WHERE user_id IS NULL")
    assert con.execute(daily.replace("GROUP", "WHERE user_id IS NULL GROUP")).fetchall() == []


def test_a_bloom_filter_admits_new_keys_and_keeps_its_error(con):
    passing = "SELECT avg(might_contain('s', -i)::INT) FROM range(1, 100000) r(i)"
    con.execute(
        f"CREATE SYNOPSIS s ON t USING bloom(id); INSERT INTO t {ROWS.format(150_000, 450_000)}"
    )
    assert con.execute("SELECT count(*) FROM t WHERE id = 400000").fetchall() == [(1,)]
    assert (answer := con.answer(passing)).synopses == ["s"]
    assert next(answer.rows)[0] <= 0.012


@pytest.mark.parametrize("budget", ["20%", "1500 KB"])
def test_the_budget_holds_as_a_table_grows_tenfold(con, budget):
    con.execute(f"CREATE SYNOPSES BUDGET {budget}")
    before = size(con, 4)
    for first in range(150_000, 1_500_000, 150_000):
        con.execute(f"INSERT INTO t {ROWS.format(first, first + 150_000)}")
        estimated(con, "SELECT kind, avg(x) FROM t GROUP BY 1 ORDER BY 1")
    con.execute("REFRESH SYNOPSES")
    assert size(con, 4) <= (10.5 * before if "%" in budget else 1_500_000)
    assert audit(con) == lags(con).keys()


def test_bounds_hold_after_tenfold_growth_with_a_new_tail(memory):
    rows = "SELECT i % 4 k, exp(sqrt(i / 1e5) * (hash(i) % 1000) / 300) x FROM range({}, {}) t(i)"
    memory.execute(f"CREATE TABLE t AS {rows.format(0, 120_000)}; SET aqua.error = 0.1")
    grow = f"""
        CREATE OR REPLACE TABLE t AS {rows.format(0, 12_000)};
        CREATE SYNOPSIS s ON t USING outlier WITH (rate = 0.1);
        INSERT INTO t {rows.format(12_000, 50_000)}; SELECT sum(x) FROM t;
        INSERT INTO t {rows.format(50_000, 120_000)}
    """
    queries = [
        "SELECT sum(x) FROM t",
        "SELECT avg(x) FROM t WHERE k = 1",
        "SELECT count(*) FROM t WHERE x > 3",
    ]
    assert covers(memory, grow, queries)


@pytest.mark.parametrize("value", ["1e12", "'nan'", "NULL"])
@pytest.mark.parametrize("between", ["SELECT 1", "REFRESH SYNOPSES"])
def test_a_bad_value_leaves_no_mark_once_it_is_gone(memory, value, between):
    memory.execute(f"""
        CREATE TABLE t AS SELECT i, (hash(i) % 100)::DOUBLE AS x FROM range(120000) r(i);
        CREATE SYNOPSIS s ON t USING outlier WITH (rate = 0.1);
        INSERT INTO t VALUES (-1, {value}); {between}; DELETE FROM t WHERE i = -1
    """)
    estimated(memory, "SELECT sum(x) FROM t")
    [facts] = store.load(memory._backend.warehouse).facts.values()
    assert (facts.ranges["x"], facts.never_null) == ((0, 99), ["i", "x"])


@pytest.mark.parametrize(
    ("ids", "is_key"), [("i", True), ("500000 - i", True), ("i - (i = 199999)::INT", False)]
)
def test_new_keys_beyond_the_old_are_checked_among_themselves(con, ids, is_key):
    con.execute("CREATE SYNOPSIS s ON t USING uniform")
    con.execute(
        f"INSERT INTO t (id) SELECT {ids} FROM range(150000, 200000) r(i); REFRESH SYNOPSES"
    )
    [facts] = store.load(con._backend.warehouse).facts.values()
    assert (facts.keys == [("id",)]) == is_key
    assert audit(con) == {"s"}


def unlisted(con):
    """Tables in Aqua's schema that the catalog does not know of."""
    warehouse = con._backend.warehouse
    names = warehouse.own_tables() - store.load(warehouse).storage
    return {name for name in names if not name.startswith(("_catalog", "changes_"))}


def test_a_sample_that_cannot_follow_leaves_nothing_behind(memory):
    memory.execute("""
        CREATE TABLE t AS SELECT md5(i::TEXT) AS id, 'k' || i % 3 AS kind FROM range(120000) r(i);
        CREATE SYNOPSES BUDGET 20%; INSERT INTO t VALUES (NULL, 'rare')
    """)
    assert "stale" in memory.answer("SELECT kind, count(*) FROM t GROUP BY 1").reason
    assert not unlisted(memory)


def test_a_sketch_that_outgrows_a_budget_in_bytes_is_dropped(memory):
    rows = "SELECT hash(i) >> 9 AS order_id, i % 5 AS x FROM range({}, {}) r(i)"
    memory.execute(f"CREATE TABLE t AS {rows.format(0, 120_000)}; CREATE SYNOPSES BUDGET 3 MB")
    assert lags(memory).keys() == {"t_sample", "t_bloom_order_id"}
    memory.execute(f"INSERT INTO t {rows.format(120_000, 300_000)}; REFRESH SYNOPSES")
    assert (lags(memory), unlisted(memory)) == ({"t_sample": 0}, set())
