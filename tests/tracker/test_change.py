"""A committed change is in the next answer, whoever made it."""

import shutil
import subprocess
import sys

import duckdb
import pytest

import aqua
from tests.tracker.audit import audit

TOTAL = "SELECT sum(amount) FROM sales"
JOINED = "SELECT sum(amount) FROM sales JOIN stores USING (store_id) WHERE area > 55"
CUSTOMERS = "SELECT avg(age) FROM customers"
WRITES = [
    "INSERT INTO sales (amount) VALUES (1)",
    "UPDATE sales SET amount = amount + 1 WHERE sale_id = 5",
    "UPDATE sales SET channel = upper(channel) WHERE sale_id < 9",
    "DELETE FROM sales WHERE sale_id = 5",
    "WITH gone AS (DELETE FROM sales WHERE sale_id = 5 RETURNING 1) SELECT count(*) FROM gone",
    "MERGE INTO sales USING (SELECT 5 AS sale_id) USING (sale_id) WHEN MATCHED THEN DELETE",
    "TRUNCATE sales",
    "ALTER TABLE sales ALTER amount TYPE INT",
    "CREATE OR REPLACE TABLE sales AS SELECT 1 AS amount",
    "ALTER TABLE sales RENAME TO old; CREATE TABLE sales AS SELECT 1 AS amount",
    "CREATE TABLE new AS SELECT 1 AS amount; DROP TABLE sales; ALTER TABLE new RENAME TO sales",
    "PREPARE p AS DELETE FROM sales WHERE sale_id = 5; EXECUTE p",
    "EXPLAIN ANALYZE DELETE FROM sales WHERE sale_id = 5",
    "BEGIN; DELETE FROM sales WHERE sale_id = 5; COMMIT; CHECKPOINT",
]


@pytest.fixture
def con(built_copy):
    with aqua.connect(built_copy, min_gain=0, background=False) as connection:
        assert not connection.execute(TOTAL).answer.exact
        assert not connection.execute(CUSTOMERS).answer.exact
        yield connection


def fresh(con):
    return {table: is_fresh for _, table, _, _, _, is_fresh, *_ in con.execute("SHOW SYNOPSES")}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("through_aqua", [True, False])
def test_a_write_in_this_process(con, built_copy, write, through_aqua):
    (con if through_aqua else duckdb.connect(built_copy)).execute(write).fetchall()
    assert fresh(con) == {"sales": False, "customers": True}
    assert not con.execute(CUSTOMERS).answer.exact
    is_logged = through_aqua and not write.startswith(
        ("WITH", "ALTER", "CREATE", "PREPARE", "EXPLAIN")
    )
    can_follow = is_logged or write.startswith("INSERT")
    assert ("stale" not in (con.execute(TOTAL).answer.reason or "")) == can_follow
    assert ("sales_sample" in audit(con)) == can_follow


@pytest.mark.parametrize("ending", ["con.close()", "os._exit(0)"])
def test_a_write_by_another_program(built_copy, ending):
    with aqua.connect(built_copy, min_gain=0) as con:
        assert not con.execute(TOTAL).answer.exact
    script = (
        f"import duckdb, os, sys; con = duckdb.connect(sys.argv[1]); con.sql(sys.argv[2]); {ending}"
    )
    subprocess.run([sys.executable, "-c", script, built_copy, WRITES[1]], check=True)
    with aqua.connect(built_copy, read_only=True, min_gain=0) as con:
        assert "stale" in con.execute(TOTAL).answer.reason
        assert not con.execute(CUSTOMERS).answer.exact


def test_an_outside_write_hidden_among_aqua_s_own(con, built_copy):
    con.execute("BEGIN; CREATE TABLE other (x INT)")
    duckdb.connect(built_copy).execute(WRITES[1]).close()
    con.execute("COMMIT; CHECKPOINT")
    assert con.execute(TOTAL).answer.exact


def test_an_outside_write_during_a_build(built_copy):
    def write(step):
        if "Building sales_sample" in step:
            duckdb.connect(built_copy).execute(WRITES[1]).close()

    with aqua.connect(built_copy, min_gain=0, progress=write) as con:
        con.execute("CREATE SYNOPSES")
        assert con.execute(TOTAL).answer.exact


def test_a_write_by_a_trigger(con):
    con.execute("""
        CREATE TABLE log (x INT);
        CREATE TRIGGER t AFTER INSERT ON log FOR EACH STATEMENT DELETE FROM sales WHERE sale_id = 5
    """)
    assert not con.execute(TOTAL).answer.exact
    con.execute("INSERT INTO log VALUES (1)")
    assert con.execute(TOTAL).answer.exact


def test_a_dimension_that_someone_else_changed_bars_only_queries_on_it(con, built_copy):
    duckdb.connect(built_copy).execute("UPDATE stores SET area = 0 WHERE store_id = 11")
    assert "sales_sample" not in con.execute(JOINED).answer.synopses
    con.execute("DROP SYNOPSIS sales_by_customer_id")  # which stores nothing of other tables
    assert "stores has changed" in con.execute(JOINED).answer.reason
    assert con.execute(TOTAL).answer.synopses == ["sales_sample"]


def test_refresh(con):
    con.execute("UPDATE sales SET amount = 2 * amount; REFRESH SYNOPSES ON sales")
    [(truth,)] = con.execute(f"{TOTAL} ERROR WITHIN 0%").fetchall()
    [((low, high),)] = con.execute(TOTAL).answer.bounds
    assert low < truth < high


def test_refresh_drops_the_synopsis_of_a_dropped_table(con):
    con.execute("DROP TABLE customers; REFRESH SYNOPSES")
    assert fresh(con) == {"sales": True}


def test_refresh_drops_only_the_synopses_of_a_dropped_column(con):
    con.execute("CREATE SYNOPSIS mine ON sales USING hll(sale_id) BY (kind)")
    con.execute("ALTER TABLE sales DROP customer_id; ALTER TABLE sales DROP kind; REFRESH SYNOPSES")
    names = {name for name, table, *_ in con.execute("SHOW SYNOPSES") if table == "sales"}
    assert names == {"sales_sample"}
    assert not con.execute(TOTAL).answer.exact


def test_a_transaction_sees_its_own_writes(con):
    con.execute("BEGIN; DELETE FROM sales")
    assert con.execute(TOTAL).fetchall() == [(None,)]
    con.rollback()
    assert not con.execute(TOTAL).answer.exact


def test_an_unchanged_warehouse_is_not_scanned(plain_copy, scans):
    with aqua.connect(plain_copy) as con:
        con.execute("CREATE SYNOPSES")
        assert scans.count("sales") == 1
        scans.clear()
        con.execute("CREATE TABLE other (x INT); INSERT INTO other VALUES (1)")
    for read_only in (True, False, True):
        with aqua.connect(plain_copy, read_only=read_only, min_gain=0) as con:
            assert not con.execute(TOTAL).answer.exact
    assert scans == []


@pytest.mark.parametrize("stamp", [None, b"", b"[1, 2]", b"\xff"])
def test_a_lost_stamp_costs_one_scan(built_copy, scans, stamp):
    if stamp is not None:
        built_copy.with_name("shop.duckdb.aqua").write_bytes(stamp)
    for _ in range(2):
        with aqua.connect(built_copy, read_only=True, min_gain=0) as con:
            assert not con.execute(TOTAL).answer.exact
    assert scans.count("sales") == 1


def test_a_stamp_does_not_vouch_for_another_file(built_shop, built_copy):
    duckdb.connect(built_copy).execute(WRITES[1]).close()
    shutil.copy2(built_shop.with_name("shop.duckdb.aqua"), built_copy.parent)
    with aqua.connect(built_copy, min_gain=0) as con:
        assert con.execute(TOTAL).answer.exact


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[]::INT[]", "NULL"),
        ("{'a': NULL::INT}", "NULL"),
        ("0::DECIMAL(38, 2)", "-0.01"),
        ("0::HUGEINT", "-1"),
        ("0::DOUBLE", "'-0.0'"),
        ("INTERVAL 1 MONTH", "INTERVAL 30 DAY"),
        ("'a' COLLATE NOCASE", "'A'"),
    ],
)
def test_a_change_that_the_engine_s_hash_would_hide(tmp_path, old, new):
    with aqua.connect(path := tmp_path / "t.duckdb", create=True) as con:
        con.execute(f"CREATE TABLE t AS SELECT i, {old} AS h FROM range(100) r(i)")
        con.execute("CREATE SYNOPSIS s ON t USING uniform")
        duckdb.connect(path).execute(f"DELETE FROM t WHERE i = 1; INSERT INTO t VALUES (1, {new})")
        assert fresh(con) == {"t": False}
