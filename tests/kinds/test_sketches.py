"""HyperLogLog, Count-Min and Bloom filters behind SQL."""

import pytest

import aqua
from tests.support import check

SYNOPSES = """
    CREATE SYNOPSIS users ON events USING hll(user_id) BY (day, place_id);
    CREATE SYNOPSIS products ON events USING count_min(product_id) WITH (heavy = 50);
    CREATE SYNOPSIS ids ON events USING bloom(event_id) WITH (error = 0.001)
"""
USERS = "count(DISTINCT user_id)"
TOP = "SELECT product_id, count(*) AS n FROM events GROUP BY 1 ORDER BY n DESC"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {USERS} FROM events",
        "SELECT place_id, count(user_id) FROM (SELECT DISTINCT place_id, user_id FROM events) "
        "WHERE place_id < 3 GROUP BY 1",
        f"SELECT date_trunc('month', day), {USERS} FROM events GROUP BY 1 ORDER BY 1 DESC LIMIT 2",
        f"SELECT region, {USERS} FROM located WHERE day BETWEEN '2026-01-05' AND '2026-01-20' "
        "AND user_id IS NOT NULL GROUP BY CUBE (region)",
        f"SELECT day, {USERS} AS n FROM events WHERE place_id = 1 GROUP BY 1 ORDER BY n LIMIT 3",
        f"SELECT {USERS} FILTER (place_id = 2) / {USERS} FROM events",
        f"SELECT place_id, sum({USERS}) OVER (ORDER BY place_id) FROM events GROUP BY 1",
        f"SELECT {USERS} FROM events WHERE day > '2030-01-01'",
        f"SELECT day, {USERS} FROM events WHERE day > '2030-01-01' GROUP BY 1",
    ],
)
def test_hll(events, truth, sql):
    assert check(events, truth, sql)[0].synopses == ["users"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM events WHERE product_id = 3",
        "SELECT count(*) FROM events WHERE product_id = ANY([3, 75])",
        "SELECT count(1) FROM events WHERE 80 = product_id",
        "SELECT count(*) FROM events WHERE product_id IN (2, 70, 70, 70.0, 1.5, 99)",
        "SELECT count(*) FROM events WHERE product_id = 60 OR product_id = '61'",
        "SELECT product_id, count(*) FROM events WHERE product_id IN (1, 65, -5) GROUP BY 1",
        f"{TOP} LIMIT 10",
        f"{TOP}, 1 LIMIT 5 OFFSET 3",
        "SELECT product_id, round(count(*) / 7, 1) FROM events GROUP BY 1 HAVING count(*) > 3000",
        "SELECT product, product_id, count(*) FROM events JOIN products USING (product_id) "
        "WHERE product_id > 2 GROUP BY events.product_id, 1, 2 ORDER BY 3 DESC LIMIT 4",
    ],
)
def test_count_min(events, truth, sql):
    answer, found = check(events, truth, sql)
    assert answer.synopses == ["products"]
    assert found.held == found.intervals


def test_count_min_never_undercounts(events, truth):
    sql = "SELECT count(*) FROM events WHERE product_id = ?"
    for key in range(40, 400, 9):
        [(count,)], [(true,)] = (one.execute(sql, [key]).fetchall() for one in (events, truth))
        assert true <= count <= 1.05 * true


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM events WHERE event_id = 5",
        "SELECT amount * 2, region FROM located WHERE event_id IN (1, 3, NULL) ORDER BY 1 LIMIT 1",
        "SELECT count(*), sum(amount), max(day) FROM events WHERE event_id = '7' AND amount > 2",
        "SELECT EXISTS (SELECT 1 FROM events WHERE event_id = 9)",
        "SELECT EXISTS (SELECT 1 FROM events WHERE event_id = 11)",
        "SELECT region FROM places WHERE NOT EXISTS (FROM events WHERE event_id = 1.0)",
        "SELECT day, count(*) FROM events WHERE event_id = 13 GROUP BY 1",
    ],
)
def test_bloom_answers_for_an_absent_key(events, truth, sql):
    answer, _ = check(events, truth, sql)
    assert (answer.exact, answer.synopses) == (True, ["ids"])


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (f"SELECT {USERS} FROM events WHERE amount > 5", "not kept BY events.amount"),
        (f"SELECT {USERS} FROM events WHERE user_id > 5", "not kept BY events.user_id"),
        ("SELECT count(*) FROM (SELECT DISTINCT user_id FROM events)", "no sample"),
        (f"SELECT {USERS}, count(*) FROM events", "beside the distinct count, there is no sample"),
        (f"SELECT {USERS} FROM events ERROR WITHIN 1%", "not 1%"),
        (f"{TOP} LIMIT 80", "cannot settle"),
        (f"{TOP.removesuffix('DESC')}, 1 LIMIT 3", "cannot settle"),
        ("SELECT count(*) FROM events WHERE product_id > 5", "only given values"),
        ("SELECT count(*) FROM events WHERE product_id = 1 AND amount > 5", "no sample"),
        ("SELECT * FROM events WHERE event_id = 15838", "cannot rule the key out"),
        ("SELECT * FROM events WHERE event_id IN (1, 15838)", "cannot rule the key out"),
        ("SELECT * FROM events WHERE event_id = 1 OR amount = 2", "no aggregate"),
        ("SELECT count(*) FROM events WHERE event_id NOT IN (1)", "no sample"),
        ("FROM places LEFT JOIN events ON event_id = 1", "no aggregate"),
    ],
)
def test_the_warehouse_answers_the_rest(events, truth, sql, reason):
    cursor = events.execute(sql)
    assert sorted(cursor.fetchall()) == sorted(truth.execute(sql.split(" ERROR")[0]).fetchall())
    assert reason in cursor.answer.reason


@pytest.mark.parametrize("test", ["= ANY(?)", "IN ?"])
def test_a_list_as_a_parameter(events, truth, test):
    lookup = f"SELECT * FROM events WHERE event_id {test}"
    for keys, names in (
        ([1, 3], ["ids"]),
        ([1, 15838], []),
        ([], []),
        ([1, None], []),
        ([5], ["ids"]),
    ):
        assert check(events, truth, lookup, [keys])[0].synopses == names
    count = f"SELECT count(*) FROM events WHERE product_id {test}"
    assert check(events, truth, count, [[1, 70, 70]])[0].synopses == ["products"]


def test_a_key_of_the_wrong_type_gives_the_warehouse_s_error(events):
    for sql in ("FROM events WHERE event_id", "SELECT count(*) FROM events WHERE product_id"):
        with pytest.raises(aqua.DataError, match="soon"):
            events.execute(f"{sql} = 'soon'")


def test_explain_names_a_count_min(events):
    sql = "SELECT user_id, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC LIMIT 2"
    events.execute(dict(events.execute(f"EXPLAIN {sql}").fetchall())["suggestion"])
    [name] = events.answer(sql).synopses
    events.execute(f"DROP SYNOPSIS {name}")


def test_might_contain(events):
    one = events.execute("SELECT might_contain('ids', 15838), might_contain(?, NULL)", ["IDS"])
    assert (one.fetchall(), one.answer.synopses) == ([(True, None)], ["ids"])
    [(kept, passed)] = events.execute("""
        SELECT bool_and(might_contain('ids', event_id)),
               avg(might_contain('ids', event_id + 1)::INT)
        FROM events
    """)
    assert kept
    assert 0.0005 < passed <= 0.0012
    with pytest.raises(aqua.DatabaseError, match="there is no Bloom filter users"):
        events.execute("SELECT might_contain('users', 1)")


def test_a_write_is_never_missed(memory):
    memory.execute("CREATE TABLE t AS SELECT i AS k FROM range(1000) r(i)")
    memory.execute(
        "CREATE SYNOPSIS b ON t USING bloom(k); CREATE SYNOPSIS c ON t USING count_min(k)"
    )
    asked = ["FROM t WHERE k = -1", "SELECT -count(*) FROM t WHERE k = -1"]
    asked.append("SELECT -might_contain('b', -1)::INT")
    for step in ("BEGIN; INSERT INTO t VALUES (-1)", "COMMIT", "REFRESH SYNOPSES"):
        memory.execute(step)
        assert [memory.execute(sql).fetchall() for sql in asked] == [[(-1,)]] * 3
    with pytest.raises(aqua.DatabaseError, match="there is no Bloom filter b"):
        memory.execute("DROP TABLE t; SELECT might_contain('b', 1)")


def test_another_hash_function_makes_a_synopsis_stale(memory):
    memory.execute("CREATE TABLE t AS SELECT 1 AS k; CREATE SYNOPSIS b ON t USING bloom(k)")
    memory.execute("UPDATE aqua._catalog SET body = replace(body, 'DuckDB ', 'older ')")
    assert memory.answer("FROM t WHERE k = 2").synopses == []
    memory.execute("REFRESH SYNOPSES")
    assert memory.answer("FROM t WHERE k = 2").synopses == ["b"]


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("hll", "takes one column"),
        ("hll(nothing)", "has no column nothing"),
        ("hll(user_id) BY (user_id)", "both count"),
        ("hll(user_id) WITH (error = 0.0001)", "at least"),
        ("bloom(user_id) BY (day)", "takes no BY"),
        ("bloom(user_id) WITH (rate = 0.1)", "takes error, not rate"),
        ("bloom(user_id) WITH (error = 2)", "between 0 and 1"),
        ("count_min(user_id) WITH (heavy = 1.5)", "whole number"),
        ("distinct(user_id, day)", "takes one column"),
    ],
)
def test_bad_definitions(events, clause, message):
    with pytest.raises(aqua.ProgrammingError, match=message):
        events.execute(f"CREATE SYNOPSIS bad ON events USING {clause}")
