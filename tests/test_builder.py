"""Creating, listing, refreshing and dropping synopses."""

import signal
import subprocess
import sys

import duckdb
import pytest

import aqua

TOTAL = "SELECT sum(amount) FROM sales"
ON_SALES = {"sales_hll_customer_id", "sales_sample", "sales_by_customer_id"}
SCHEMA = "SELECT schema_name, table_name, sql FROM duckdb_tables() ORDER BY ALL"


def shown(con):
    cursor = con.execute("SHOW SYNOPSES")
    names = [column[0] for column in cursor.description]
    return {row[0]: dict(zip(names, row, strict=True)) for row in cursor}


@pytest.fixture
def con(plain_copy):
    with aqua.connect(plain_copy, min_gain=0) as connection:
        yield connection


def test_large_tables_are_chosen_with_their_joins(shop):
    synopses = shown(shop)
    assert {one["table_name"] for one in synopses.values()} == {"sales", "customers"}
    sales = synopses["sales_sample"]
    assert set(sales["joins"].split(", ")) == {"customers", "stores", "regions"}
    assert (sales["kind"], sales["fresh"]) == ("congressional", True)


def test_the_budget_is_kept_but_for_partly_filled_blocks(shop, plain_shop, built_shop):
    size = plain_shop.stat().st_size
    assert 0.07 * size < sum(one["bytes"] for one in shown(shop).values()) <= 0.1 * size
    tables = shop.execute("FROM duckdb_tables() WHERE schema_name = 'aqua'").fetchall()
    assert built_shop.stat().st_size <= 1.1 * size + len(tables) * 2**18


def test_a_budget_in_bytes(con):
    con.execute("create synopses on Sales budget 2 MB")
    assert 1_000_000 < sum(one["bytes"] for one in shown(con).values()) <= 2_000_000


def test_building_again_replaces_only_what_aqua_chose(con):
    con.execute("CREATE SYNOPSIS mine ON sales USING uniform; CREATE SYNOPSES; CREATE SYNOPSES")
    assert set(shown(con)) == {"mine", "customers_sample", *ON_SALES}


def test_rate_caps_the_rows(con):
    con.execute("CREATE SYNOPSIS s ON main.sales USING UNIFORM WITH (rate = 0.02)")
    assert 11_000 < shown(con)["s"]["rows"] <= 12_000
    assert con.execute("SELECT count(*) FROM sales WHERE note < '8'").answer.synopses == ["s"]


def test_the_seed_salts_the_sample(con):
    def estimate(seed):
        con.execute(
            f"DROP SYNOPSES; SET aqua.seed = {seed}; CREATE SYNOPSIS s ON sales USING uniform"
        )
        return con.execute(TOTAL).fetchall()

    assert estimate(1) == estimate(1) != estimate(2)


def test_progress_is_told(plain_copy):
    steps = []
    with aqua.connect(plain_copy, progress=steps.append) as con:
        con.execute("CREATE SYNOPSES")
    assert any("Building sales_sample" in step for step in steps)


def test_dropping_leaves_nothing(plain_copy, oracle):
    with aqua.connect(plain_copy) as con:
        con.execute("CREATE SYNOPSES; CREATE SYNOPSIS s ON stores USING uniform; DROP SYNOPSIS S")
        con.execute("DROP SYNOPSES ON customers; DROP SYNOPSIS IF EXISTS s")
        assert set(shown(con)) == ON_SALES
        con.execute("DROP SYNOPSES")
        assert con.execute(SCHEMA).fetchall() == oracle.execute(SCHEMA).fetchall()
        assert not con.execute("FROM duckdb_schemas() WHERE schema_name = 'aqua'").fetchall()
    assert list(plain_copy.parent.iterdir()) == [plain_copy]


def test_dropping_spares_a_user_s_table_in_the_schema(con):
    con.execute("CREATE SYNOPSIS s ON stores USING uniform; CREATE TABLE aqua.mine AS SELECT 1")
    con.execute("DROP SYNOPSES")
    assert con.execute("FROM aqua.mine").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE SYNOPSES ON nowhere", "no table nowhere"),
        ("CREATE SYNOPSES BUDGET 0%", "budget must be"),
        ("CREATE SYNOPSES BUDGET 10", "expected CREATE SYNOPSES"),
        ("CREATE SYNOPSIS s ON sales USING magic", "magic"),
        ("CREATE SYNOPSIS s ON sales USING uniform WITH (rate = 2)", "rate must be"),
        ("CREATE SYNOPSIS s ON sales USING uniform WITH (size = 2)", "not size"),
        ("DROP SYNOPSIS s", "no synopsis s"),
        ("REFRESH SYNOPSES ON nowhere", "no table nowhere"),
        ("BEGIN; CREATE SYNOPSES", "transaction"),
    ],
)
def test_a_bad_statement_creates_nothing(con, oracle, statement, words):
    with pytest.raises(aqua.DatabaseError, match=words):
        con.execute(statement)
    assert con.execute(SCHEMA).fetchall() == oracle.execute(SCHEMA).fetchall()


def test_a_read_only_connection_cannot_build(shop):
    with pytest.raises(aqua.ProgrammingError, match="read-only"):
        shop.execute("DROP SYNOPSES")


def test_an_interrupted_build_keeps_the_old_synopses(built_copy):
    def interrupt(step):
        if "Building sales_sample" in step:
            raise KeyboardInterrupt

    with aqua.connect(built_copy, min_gain=0, progress=interrupt) as con:
        before = con.execute(SCHEMA).fetchall(), con.execute(TOTAL).fetchall()
        with pytest.raises(KeyboardInterrupt):
            con.execute("SET aqua.seed = 1; CREATE SYNOPSES")
        assert (con.execute(SCHEMA).fetchall(), con.execute(TOTAL).fetchall()) == before


def test_a_killed_build_leaves_nothing(plain_copy, oracle):
    script = """if True:
        import os, sys, aqua
        die = lambda step: "Building sales_sample" in step and os.kill(os.getpid(), 9)
        aqua.connect(sys.argv[1], progress=die).execute("CREATE SYNOPSES")
    """
    assert subprocess.run([sys.executable, "-c", script, plain_copy]).returncode == -signal.SIGKILL
    with duckdb.connect(plain_copy) as plain:
        assert plain.execute(SCHEMA).fetchall() == oracle.execute(SCHEMA).fetchall()


def test_a_file_named_like_the_schema(plain_copy):
    with aqua.connect(plain_copy.rename(plain_copy.with_name("aqua.duckdb")), min_gain=0) as con:
        con.execute("CREATE SYNOPSIS s ON sales USING uniform")
        assert not con.execute(TOTAL).answer.exact
        con.execute("DROP SYNOPSES")
        assert not con.execute("FROM duckdb_schemas() WHERE schema_name = 'aqua'").fetchall()


def test_empty_and_nested_tables(memory):
    memory.execute("""
        CREATE TABLE nothing (x INT);
        CREATE TABLE nested AS
        SELECT [i] AS l, {'a': i} AS s, MAP {i: i} AS m, 'x'::BLOB AS b, to_days(i % 9) AS d,
               NULL::INT AS n, i % 10 AS x
        FROM range(150000) r(i);
        CREATE SYNOPSES ON nothing, nested BUDGET 30%
    """)
    assert memory.execute("SELECT count(*), sum(x) FROM nothing").fetchall() == [(0, None)]
    assert memory.execute("SELECT sum(n) FROM nested").fetchall() == [(None,)]
    assert not memory.execute("SELECT sum(x) FROM nested").answer.exact


def test_a_later_format_is_left_alone(built_copy):
    with aqua.connect(built_copy, min_gain=0) as con:
        con.execute("UPDATE aqua._catalog SET body = '999' WHERE record = 'format'")
        assert "format 999" in con.execute(TOTAL).answer.reason
        with pytest.raises(aqua.NotSupportedError, match="upgrade"):
            con.execute("CREATE SYNOPSES")
