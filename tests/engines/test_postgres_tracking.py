"""What PostgreSQL's other clients do, and what tracking costs them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import aqua
from aqua.warehouse.postgres import driver, triggers
from tests.engines import data
from tests.engines.data import SAMPLE, TOTALS
from tests.support import run
from tests.tracker.audit import audit
from tests.tracker.market import eventually, lags

COPIES = "INSERT INTO sales (sale_id, kind, amount) SELECT -sale_id - 1, 'new', amount FROM sales"
OBJECTS = """
    SELECT relname FROM pg_class UNION ALL SELECT proname FROM pg_proc
    UNION ALL SELECT tgname FROM pg_trigger UNION ALL SELECT nspname FROM pg_namespace
    UNION ALL SELECT polname FROM pg_policy
"""


def is_followed(postgres, connection):
    return postgres.check(connection, TOTALS).reason is None and audit(connection) == {"drawn"}


@pytest.mark.parametrize(
    "write",
    [
        f"{COPIES} LIMIT 3",
        f"{COPIES}; {COPIES.replace('-sale_id', '1e6 + sale_id')} WHERE sale_id BETWEEN 5 AND 9",
        "UPDATE sales SET amount = amount + 50 WHERE paid",
        "DELETE FROM sales WHERE quantity < 4",
        "INSERT INTO sales SELECT * FROM sales ON CONFLICT (sale_id) DO UPDATE SET kind = 'x'",
        """MERGE INTO sales USING generate_series(19000, 20500) AS id ON sale_id = id
           WHEN MATCHED AND paid THEN DELETE WHEN MATCHED THEN UPDATE SET amount = 1
           WHEN NOT MATCHED THEN INSERT (sale_id, kind, amount) VALUES (id, 'normal', 2)""",
        "WITH gone AS (DELETE FROM sales WHERE paid RETURNING *) INSERT INTO sales TABLE gone",
        f"BEGIN; SAVEPOINT a; {COPIES}; ROLLBACK TO a; {COPIES} LIMIT 1500; COMMIT",
        "SET extra_float_digits = -5; SET DateStyle = 'SQL, DMY'; UPDATE sales SET paid = true",
    ],
)
def test_others_writes_are_absorbed(postgres, sampled, write):
    with postgres.connect() as other:
        other.execute(write)
    assert lags(sampled)["drawn"] > 0
    assert sampled.execute("REFRESH SYNOPSES").fetchall() == []
    assert audit(sampled) == {"drawn"}


@pytest.mark.parametrize("rows", [10, 5_000])
def test_copy(postgres, sampled, rows):
    with postgres.own.cursor().copy("COPY sales (sale_id, kind, amount) FROM STDIN") as copy:
        copy.write("".join(f"{-1 - number}\tnormal\t9\n" for number in range(rows)))
    assert lags(sampled) == {"drawn": rows}
    assert is_followed(postgres, sampled)


@pytest.mark.parametrize(
    "write",
    [
        "CREATE TABLE t AS TABLE sales; TRUNCATE sales; INSERT INTO sales TABLE t LIMIT 9000",
        "ALTER TABLE sales ALTER amount TYPE numeric(9, 2) USING 2 * amount",
        "ALTER TABLE sales DISABLE TRIGGER USER; UPDATE sales SET amount = 2 * amount",
        """ALTER TABLE sales DISABLE TRIGGER USER; UPDATE sales SET amount = 2 * amount;
           ALTER TABLE sales ENABLE TRIGGER USER""",
        "ALTER TABLE sales DROP refund, ADD note text; UPDATE sales SET amount = 2 * amount",
        """CREATE TABLE above (LIKE sales) PARTITION BY RANGE (sale_id);
           ALTER TABLE above ATTACH PARTITION sales DEFAULT; UPDATE above SET amount = 2 * amount;
           ALTER TABLE above DETACH PARTITION sales""",
        """REVOKE ALL ON SCHEMA aqua FROM PUBLIC, current_user;
           UPDATE sales SET amount = 2 * amount; GRANT ALL ON SCHEMA aqua TO current_user""",
        "ALTER TABLE sales RENAME TO old; CREATE TABLE sales AS SELECT * FROM old WHERE paid",
    ],
)
def test_what_triggers_miss_is_noticed(postgres, sampled, write):
    assert is_followed(postgres, sampled)
    postgres.rows(write)
    assert postgres.check(sampled, TOTALS).exact
    sampled.execute("REFRESH SYNOPSES")
    postgres.rows("DELETE FROM sales WHERE quantity = 1")
    assert is_followed(postgres, sampled)


def test_a_replica_role_is_tracked_too(postgres, sampled):
    with postgres.connect("postgres") as admin:
        admin.execute("SET session_replication_role = replica; DELETE FROM sales WHERE paid")
    assert is_followed(postgres, sampled)


def test_a_writers_lastval_is_its_own(postgres, sampled):
    postgres.rows("CREATE SEQUENCE ids START 70000")
    postgres.rows("INSERT INTO sales (sale_id) VALUES (nextval('ids'))")
    assert postgres.rows("SELECT lastval()") == [(70_000,)]


def test_a_writer_copies_only_so_many_bytes(postgres, sampled):
    wide = "repeat('x', 1000000)"
    postgres.rows(
        f"INSERT INTO sales (sale_id, channel) SELECT -i, {wide} FROM generate_series(1, 40) i"
    )
    assert lags(sampled) == {"drawn": 40}
    postgres.rows("DELETE FROM sales WHERE sale_id < 0")
    assert lags(sampled) == {"drawn": None}
    assert (
        postgres.rows(
            "SELECT FROM pg_class WHERE relname ~ '^changes_' AND pg_table_size(oid) > 1e6"
        )
        == []
    )


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE second (amount numeric(9, 2)); ALTER TABLE heir INHERIT second",
        # As CREATE SUBSCRIPTION records it.
        "INSERT INTO pg_subscription_rel VALUES (1, 'sales'::regclass, 'r', NULL)",
    ],
)
def test_a_table_that_can_change_unseen_is_not_followed(postgres, sampled, change):
    postgres.rows("CREATE TABLE heir () INHERITS (sales)")
    sampled.execute("REFRESH SYNOPSES")
    assert is_followed(postgres, sampled)
    with postgres.connect("postgres") as admin:
        admin.execute(change)
    assert postgres.check(sampled, TOTALS).exact
    with pytest.raises(aqua.NotSupportedError, match="triggers would miss"):
        sampled.execute("REFRESH SYNOPSES")
    assert postgres.rows("SELECT FROM pg_trigger WHERE tgrelid = 'sales'::regclass") == []


def test_nothing_is_published_to_subscribers(postgres, sampled):
    with postgres.connect("postgres") as admin:
        admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with pytest.raises(aqua.NotSupportedError, match="DROP SYNOPSES"):
        sampled.execute("CREATE SYNOPSIS other ON sales USING hll(amount)")
    sampled.execute(f"DROP SYNOPSES; {SAMPLE}")
    postgres.rows("DELETE FROM sales WHERE paid")
    assert is_followed(postgres, sampled)
    assert postgres.rows("SELECT DISTINCT schemaname FROM pg_publication_tables") == [("public",)]


def test_partitions(postgres, tmp_path):
    postgres.load(tmp_path, flat=data.sales(20_000))
    postgres.rows("""
        CREATE TABLE sales (sale_id bigint, kind text, amount numeric(9, 2), quantity int)
            PARTITION BY RANGE (quantity);
        CREATE TABLE few PARTITION OF sales FOR VALUES FROM (0) TO (5) PARTITION BY HASH (sale_id);
        CREATE TABLE all_few PARTITION OF few FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE many (quantity int, amount numeric(9, 2), kind text, sale_id bigint);
        ALTER TABLE sales ATTACH PARTITION many FOR VALUES FROM (5) TO (10);
        INSERT INTO sales SELECT sale_id, kind, amount, quantity FROM flat
    """)
    with postgres.aqua(error=0.15) as connection:
        connection.execute(SAMPLE)
        for write in (
            "INSERT INTO many VALUES (7, 1, 'normal', -1)",
            "INSERT INTO all_few SELECT -sale_id - 2, kind, amount, 1 FROM flat LIMIT 2000",
            "DELETE FROM few WHERE quantity = 2",
            "UPDATE sales SET quantity = 9 WHERE quantity = 3",
        ):
            postgres.rows(write)
            assert is_followed(postgres, connection), write
        assert postgres.check(connection, "SELECT sum(amount) FROM many").exact
        for write in (
            "TRUNCATE all_few",
            "CREATE TABLE rest PARTITION OF sales DEFAULT; "
            "INSERT INTO rest SELECT sale_id + 1e6, kind, amount, 50 FROM flat",
            "ALTER TABLE sales DETACH PARTITION many",
        ):
            postgres.rows(write)
            assert postgres.check(connection, TOTALS).exact, write
            connection.execute("REFRESH SYNOPSES")
            assert is_followed(postgres, connection), write
        assert postgres.rows("SELECT FROM pg_trigger WHERE tgrelid = 'many'::regclass") == []


def test_triggers_are_announced_and_all_is_removed(postgres, tmp_path):
    postgres.load(tmp_path, stores=data.stores(), sales=data.sales(5_000))
    before = {*postgres.rows(OBJECTS)}
    done = run("query", postgres.url, SAMPLE)
    assert "Added triggers to sales, stores" in done.stderr
    assert run("query", postgres.url, "DROP SYNOPSES").returncode == 0
    left = {name for (name,) in {*postgres.rows(OBJECTS)} - before}
    assert not {name for name in left if not name.startswith(("pg_temp_", "pg_toast_temp_"))}


def test_triggers_do_not_queue_behind_a_long_transaction(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_LOCK_SECONDS", (0.05,))
    postgres.load(tmp_path, sales=data.sales(5_000))
    with postgres.aqua() as connection:
        with postgres.own.transaction():
            postgres.rows("DELETE FROM sales WHERE sale_id = 1")
            with pytest.raises(aqua.OperationalError, match="a long transaction has it locked"):
                connection.execute(SAMPLE)
        connection.execute(SAMPLE)
        assert lags(connection) == {"drawn": 0}


def test_a_build_blocks_no_writer_and_loses_no_write(postgres, sampled):
    postgres.rows("SET lock_timeout = '50ms'")
    steps = []

    def write(step):
        steps.append(step)
        postgres.rows(f"UPDATE sales SET amount = amount + 9 WHERE quantity = {len(steps)}")

    with postgres.aqua(progress=write) as connection:
        connection.execute("CREATE SYNOPSIS other ON sales USING congressional(kind)")
    assert any("Building" in step for step in steps)
    assert lags(sampled)["other"] > 0
    assert sampled.execute("REFRESH SYNOPSES").fetchall() == []
    assert audit(sampled) == {"drawn", "other"}


def test_a_write_that_commits_late_is_not_lost(postgres, sampled):
    with postgres.connect() as slow, slow.transaction():
        slow.execute(f"{COPIES} LIMIT 4000")
        postgres.rows("DELETE FROM sales WHERE quantity = 1")
        assert is_followed(postgres, sampled)
    assert lags(sampled) == {"drawn": 4_000}
    assert is_followed(postgres, sampled)


def test_processes_share_a_database_while_others_write(postgres, sampled):
    stop = threading.Event()

    def write():
        with postgres.connect() as other:
            number = 0
            while not stop.wait(0.005):
                number += 1
                other.execute(f"UPDATE sales SET amount = amount + 1 WHERE sale_id = {number}")

    def work(sql):
        return run("query", postgres.url, "; ".join([sql] * 4))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            rebuild = "DROP SYNOPSIS IF EXISTS b; CREATE SYNOPSIS b ON sales USING hll(amount)"
            others = [pool.submit(work, sql) for sql in ("REFRESH SYNOPSES", rebuild)]
            while not all(one.done() for one in others):
                [(rows,)] = sampled.execute("SELECT count(*) FROM sales WHERE amount > 0")
                assert 16_000 < rows < 24_000
        finally:
            stop.set()
        writer.result()
    assert [one.result().returncode for one in others] == [0, 0]
    sampled.execute("REFRESH SYNOPSES")
    assert audit(sampled) == {"drawn", "b"}


def test_the_log_stays_bounded_while_aqua_is_stopped(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(triggers, "MOST_BYTES", 200_000)
    postgres.load(tmp_path, sales=data.sales(20_000))
    with postgres.aqua() as connection:
        connection.execute(SAMPLE)
    for part in range(100):
        postgres.rows(f"UPDATE sales SET amount = amount + 70 WHERE sale_id % 100 = {part}")
    [(size,)] = postgres.rows(
        "SELECT sum(pg_table_size(oid)) FROM pg_class WHERE relname ~ '^changes_[0-9]+$'"
    )
    assert size < 400_000
    with postgres.aqua(error=0.15) as connection:
        assert postgres.check(connection, TOTALS).exact
    with postgres.aqua(error=0.15, background=True) as connection:
        eventually(lambda: postgres.check(connection, TOTALS).reason is None)


def test_writes_outlive_the_aqua_schema(postgres, sampled):
    [(log,)] = postgres.rows("SELECT 'aqua.changes_' || 'sales'::regclass::oid")
    for damage in (f"DROP TABLE {log}", "DROP SCHEMA aqua CASCADE"):
        postgres.rows(damage)
        postgres.rows("UPDATE sales SET amount = 2 * amount")
        assert postgres.check(sampled, TOTALS).exact


def test_a_snapshot_states_its_age(postgres, tmp_path):
    postgres.load(tmp_path, sales=data.sales(20_000))
    with postgres.aqua(error=0.15) as connection:
        connection.execute(SAMPLE.replace("CREATE", "CREATE SNAPSHOT"))
        assert postgres.rows("SELECT FROM pg_trigger") == []
        before = postgres.check(connection, TOTALS)
        postgres.rows("DELETE FROM sales WHERE paid")
        after = connection.answer(TOTALS)
        assert list(after.rows) == before.rows
        assert after.age_seconds > before.age_seconds > 0
        assert connection.execute("SHOW SYNOPSES").fetchone()[-1].startswith("snapshot of 2")
        assert connection.answer(f"{TOTALS} ERROR WITHIN 0%").age_seconds == 0
        connection.execute("REFRESH SYNOPSES")
        assert postgres.check(connection, TOTALS).age_seconds > 0
