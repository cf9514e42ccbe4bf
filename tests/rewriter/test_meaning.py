"""Cases in which the same words could mean something else on a sample."""

import pytest

from aqua.comparison import compare

COUNT = "SELECT count(*) FROM t WHERE x < 50"


@pytest.fixture
def con(memory):
    memory.execute("""
        CREATE TABLE t AS
        SELECT i, i % 100 AS x, ['a', 'A', 'b'][i % 3 + 1] AS s,
               TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_seconds(i % 172800) AS "at"
        FROM range(345600) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.2)
    """)
    return memory


def right(con, sql):
    cursor = con.execute(sql)
    truth = con.execute(f"{sql} ERROR WITHIN 0%").fetchall()
    found = compare(cursor.fetchall(), cursor.answer.bounds, truth)
    assert found.same_rows
    assert found.actual < 0.15
    return cursor.answer


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TEMP TABLE t AS SELECT 1 AS x",
        "CREATE TEMP VIEW t AS SELECT 1 AS x",
        "CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 1 AS x; USE other",
        "ATTACH ':memory:' AS other; CREATE TABLE other.t AS SELECT 1 AS x; USE other",
    ],
)
def test_another_table_of_the_same_name(con, change):
    assert not right(con, COUNT).exact
    con.execute(change)
    assert con.execute(COUNT).fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("setting", "sql"),
    [
        ("integer_division = true", "SELECT sum(x) / 100000000, count(*) FROM t"),
        (
            "default_collation = 'nocase'",
            "SELECT lower(s), count(*) FROM t WHERE s = 'a' GROUP BY s",
        ),
        ("default_order = 'desc'", "SELECT s, count(*) FROM t GROUP BY s ORDER BY s LIMIT 1"),
    ],
)
def test_settings_that_change_the_dialect(con, setting, sql):
    right(con, sql)
    con.execute(f"SET {setting}")
    assert setting.split()[0] in right(con, sql).reason


def test_a_macro_that_hides_an_aggregate(con):
    con.execute("CREATE MACRO total(v) AS sum(v)")
    assert "user-defined" in right(con, "SELECT total(x), count(*) FROM t").reason


def test_days_follow_the_time_zone(con):
    sql = """SELECT "at"::DATE, count(*) FROM t GROUP BY 1"""
    con.execute("SET TimeZone = 'UTC'")
    assert len(right(con, sql).bounds) == 2
    con.execute("SET TimeZone = 'Asia/Kathmandu'")
    assert len(right(con, sql).bounds) == 3


def test_a_group_of_one_row_at_the_edge_of_a_day(con):
    con.execute("""
        INSERT INTO t VALUES (-1, 0, 'a', '2025-12-31 23:59:59+00');
        REFRESH SYNOPSES; SET TimeZone = 'UTC'
    """)
    assert right(con, """SELECT "at"::DATE, count(*) FROM t GROUP BY 1""").exact


@pytest.mark.parametrize("value", ["'nan'", "'inf'", "1e300"])
def test_one_wild_value(memory, value):
    memory.execute(f"""
        CREATE TABLE t AS SELECT i, if(i = 9, {value}::DOUBLE, i % 10) AS x FROM range(200000) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.1)
    """)
    right(memory, "SELECT sum(x), avg(x) FROM t")


def test_a_key_that_is_not_quite_unique(memory):
    memory.execute("""
        CREATE TABLE parts AS SELECT i AS part_id, i % 3 AS grade FROM range(400000) r(i);
        INSERT INTO parts VALUES (7, 1);
        CREATE TABLE uses AS
        SELECT if(i % 2 = 0, 7, i % 400000) AS part_id, i FROM range(500000) r(i);
        CREATE SYNOPSIS s ON uses USING uniform WITH (rate = 0.1)
    """)
    right(memory, "SELECT count(*) FROM uses JOIN parts USING (part_id)")


def test_awkward_names(memory):
    memory.execute('''
        CREATE TABLE "my ""t""; --" AS
        SELECT i AS "level", i % 3 AS "u", i % 7 AS "y1", i % 2 AS "Größe ""x""", 1 AS "select"
        FROM range(200000) r(i);
        CREATE SYNOPSIS "a b" ON "my ""t""; --" USING uniform WITH (rate = 0.2)
    ''')
    sql = '''SELECT "Größe ""x""", u, sum(y1), avg("level") FROM "my ""t""; --" GROUP BY ALL'''
    assert right(memory, sql).synopses == ["a b"]


def test_one_shape_with_other_constants_fixed(con):
    template = (
        "SELECT count(*) FROM t WHERE to_hours(x % 24) BETWEEN INTERVAL '{}' AND INTERVAL '{}'"
    )
    for ends in [("12:00", "20 hours"), ("1 hour", "18:00"), ("1 hour", "12:00")]:
        assert not right(con, template.format(*ends)).exact


def test_a_struct_named_like_a_table(memory):
    memory.execute("""
        CREATE TABLE t AS SELECT i, i % 9 AS k, {'x': 100} AS u FROM range(50000) r(i);
        CREATE TABLE u AS SELECT i AS k, 1 AS x FROM range(9) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.2)
    """)
    right(memory, "SELECT sum(t.u.x) FROM t JOIN u USING (k)")


def test_a_generated_column_follows_the_time_zone(memory):
    memory.execute("""
        SET TimeZone = 'UTC';
        CREATE TABLE t (i INT, moment TIMESTAMPTZ, h AS (hour(moment)));
        INSERT INTO t SELECT i, '2026-01-01 10:00:00' FROM range(50000) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.2);
        SET TimeZone = 'Asia/Tokyo'
    """)
    assert memory.execute("SELECT h, count(*) FROM t GROUP BY 1").fetchall() == [(19, 50000)]
    assert not right(memory, "SELECT sum(i) FROM t").exact


@pytest.mark.parametrize("rows", [50_000, 150_000])
def test_the_two_zeros_differ_as_text(memory, rows):
    memory.execute(f"""
        CREATE TABLE t AS SELECT i, if(i = 7, '-0.0', '0.0')::DOUBLE AS f FROM range({rows}) r(i);
        CREATE SYNOPSIS s ON t USING uniform WITH (rate = 0.2)
    """)
    assert len(memory.execute("SELECT f::TEXT, count(*) FROM t GROUP BY 1").fetchall()) == 2
    assert not right(memory, "SELECT f + 1, count(*) FROM t GROUP BY 1").exact
