"""Where PostgreSQL's SQL means something of its own, or costs it."""

import pytest

import aqua
from tests.engines import data
from tests.engines.data import SAMPLE, TOTALS
from tests.support import run, serving


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(quantity) / (2 * count(*)), sum(quantity / 4), avg(-quantity / 4) FROM sales",
        "SELECT quantity / 4, count(*) FROM sales GROUP BY 1",
        "SELECT sum(amount / 3), avg(amount::float8), sum(amount)::int FROM sales",
        "SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 1 DESC",
        "SELECT paid::text, count(*) FROM sales GROUP BY paid ORDER BY paid",
        "SELECT count(*) FROM sales WHERE channel ~ '^(web|sh)' AND kind ILIKE 'N%'",
        "SELECT count(*) FROM sales WHERE channel = ANY (ARRAY['web', $$it's$$, E'a\\tb'])",
        "SELECT count(*) FROM sales WHERE 'web' = ANY (string_to_array(channel, ','))",
        "SELECT to_char(day, 'YYYY-Q'), sum(amount) FROM sales GROUP BY 1",
    ],
)
def test_estimated(postgres, sampled, sql):
    assert postgres.check(sampled, sql).reason is None


def test_time_zones(postgres, tmp_path):
    postgres.load(tmp_path, sales=data.sales(110_000))
    sql = """
        SELECT date_trunc('year', sold_at), count(*) FROM sales
        WHERE sold_at BETWEEN '2025-02-01' AND '2025-11-01' AND extract(hour FROM sold_at) < 9
          AND extract(hour FROM sold_at AT TIME ZONE 'UTC') < 12 GROUP BY 1
    """
    with postgres.aqua(error=0.15) as connection:
        connection.execute(f"SET TimeZone = 'Pacific/Auckland'; {SAMPLE}")
        for zone in ("UTC", "America/New_York", "Asia/Kolkata"):
            for session in (connection, postgres.own):
                session.execute(f"SET TimeZone = '{zone}'")
            assert postgres.check(connection, sql).reason is None


def test_the_search_path_decides_the_table(postgres, sampled):
    postgres.rows("CREATE SCHEMA other; CREATE TABLE other.sales AS TABLE sales LIMIT 100")
    for path, is_estimated in [("public", True), ("other, public", False), ("x, public", True)]:
        for session in (sampled, postgres.own):
            session.execute(f"SET search_path = {path}")
        assert postgres.check(sampled, TOTALS).exact != is_estimated
    sampled.execute("CREATE TEMPORARY TABLE sales AS TABLE other.sales")
    assert sampled.execute("SELECT count(*) FROM sales").fetchall() == [(100,)]


def test_quoted_names(postgres):
    long = "x" * 62
    postgres.rows(f"""
        CREATE SCHEMA "My $$ Schema";
        CREATE TABLE "My $$ Schema"."Sales's ""{{}}"" %s" AS
        SELECT i % 3 AS "Kind", i % 2 AS kind, i % 7 AS {long}a, i % 90 AS {long}b
        FROM generate_series(1, 20000) AS i
    """)
    table = '''"My $$ Schema"."Sales's ""{}"" %s"'''
    sql = f'SELECT "Kind", sum(KIND), avg({long}a), avg({long}b) FROM {table} GROUP BY 1'
    with postgres.aqua(error=0.15) as connection:
        connection.execute(
            f'CREATE SYNOPSIS "Odd" ON {table} USING congressional("Kind") WITH (rate = 0.3)'
        )
        postgres.rows(f'UPDATE {table} SET "Kind" = 5 WHERE {long}b < 30')
        assert postgres.check(connection, sql).reason is None


def test_numbers_that_are_not_finite(postgres, sampled):
    postgres.rows("UPDATE sales SET amount = 'NaN', discount = 'Infinity' WHERE sale_id = 1")
    [(total, mean)] = sampled.execute("SELECT sum(amount), avg(discount) FROM sales")
    assert (total.is_nan(), mean) == (True, float("inf"))


def test_a_function_of_the_users_is_not_taken_for_the_built_in(postgres, sampled):
    sql = "SELECT sum(abs(quantity)) FROM sales"
    assert not postgres.check(sampled, sql).exact
    postgres.rows("CREATE FUNCTION public.abs(int) RETURNS int RETURN 1")
    for session in (sampled, postgres.own):
        session.execute("SET search_path = public, pg_catalog")
    assert postgres.check(sampled, sql).rows == [(20_000,)]


def test_an_index_spares_the_other_table_its_scan(postgres, tmp_path):
    postgres.load(tmp_path, customers=data.customers(), sales=data.sales(300_000))
    sql = """
        SELECT count(*) FROM customers c
        WHERE EXISTS (SELECT 1 FROM sales s WHERE s.customer_id = c.customer_id AND paid)
    """
    with postgres.aqua(min_gain=2) as connection:
        connection.execute("CREATE SYNOPSIS few ON customers USING uniform WITH (rate = 0.05)")
        assert "times faster" in postgres.check(connection, sql).reason
        postgres.rows("CREATE INDEX ON sales (customer_id)")
        assert postgres.check(connection, sql).reason is None


def test_an_array_column(postgres):
    postgres.rows(
        "CREATE TABLE sales AS SELECT ARRAY[i % 3] AS tags FROM generate_series(1, 9000) i"
    )
    with postgres.aqua(error=0.15) as connection:
        connection.execute(SAMPLE)
        assert not postgres.check(
            connection, "SELECT count(*) FROM sales WHERE 1 = ANY (tags)"
        ).exact


def test_its_own_types_reach_every_client(postgres):
    sql = """SELECT '10.0.0.1'::inet AS a, int4range(1, 3) AS b, '{"c": ["d"]}'::jsonb AS c"""
    with serving(postgres.url) as address, aqua.connect(address) as connection:
        assert connection.execute(sql).fetchall() == [("10.0.0.1", "[1, 3)", {"c": ["d"]})]
    done = run("query", postgres.url, sql, "--format", "csv")
    assert done.stdout == 'a,b,c\n10.0.0.1,"[1, 3)","{""c"": [""d""]}"\n'


def test_a_copy_of_a_stream_is_refused_and_the_session_kept(postgres):
    with postgres.aqua() as connection:
        connection.execute("CREATE TEMPORARY TABLE kept AS SELECT 1")
        for sql in ("COPY kept FROM STDIN", "copy (TABLE kept) to stdout"):
            with pytest.raises(aqua.NotSupportedError, match="use append, or SELECT"):
                connection.execute(sql)
        assert connection.execute("TABLE kept").fetchall() == [(1,)]
