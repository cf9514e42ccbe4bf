"""A write through Aqua does and reports what it would on DuckDB alone, and is followed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import aqua
from aqua import membership
from aqua.warehouse.model import TableName
from tests.support import run
from tests.tracker.audit import audit
from tests.tracker.market import WRITES, answers, lags, outcome

TOTAL = "SELECT sum(amount) FROM orders"
FAULTY = [
    "UPDATE orders SET amount = 'x' WHERE shop_id = 3",
    "UPDATE orders SET amount = 1 WHERE nothing = 3",
    "DELETE FROM orders WHERE shop_id = $1 + $2",
    "DELETE FROM orders WHERE",
    "INSERT INTO accounts VALUES (1, 'a', 1)",
    "INSERT OR REPLACE INTO accounts VALUES (1, 'a')",
    "MERGE INTO accounts USING nowhere USING (account_id) WHEN MATCHED THEN DELETE",
]


def test_every_kind_of_write_is_followed_without_a_scan(market, twin, scans):
    for part in (WRITES[::3], WRITES[1::3], WRITES[2::3]):
        for sql in part:
            assert outcome(market, (sql, 17, 3000)) == outcome(twin, (sql, 17, 3000))
        assert not any("stale" in (one.reason or "") for one in answers(market, twin))
        assert scans == []
        assert audit(market) == lags(market).keys()
        scans.clear()


@pytest.mark.parametrize("sql", FAULTY)
@pytest.mark.parametrize("start", ["SELECT 1", "BEGIN; DELETE FROM shops WHERE shop_id = 1"])
def test_a_failure_is_the_warehouse_s_own(market, twin, sql, start):
    for one in (start, sql, "SELECT count(*) FROM shops", "COMMIT", "SELECT count(*) FROM shops"):
        assert outcome(market, (one, 0, 0)) == outcome(twin, (one, 0, 0))
    market.execute("REFRESH SYNOPSES")
    assert audit(market) == lags(market).keys()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM tickets WHERE ticket_id = (SELECT nextval('s'))",
        "INSERT OR REPLACE INTO accounts VALUES (nextval('s'), 'z', 1)",
        "UPDATE tickets SET seats = nextval('s') WHERE ticket_id = 5",
        "DELETE FROM tickets WHERE ticket_id IN (SELECT n FROM numbers)",
    ],
)
def test_nothing_with_an_effect_runs_twice(market, sql):
    market.execute(f"CREATE SEQUENCE s; CREATE VIEW numbers AS SELECT nextval('s') AS n; {sql}")
    assert market.execute("SELECT currval('s')").fetchall() == [(1,)]


def test_rows_that_a_write_chooses_freely_are_verified(market, scans):
    market.execute("DELETE FROM tickets WHERE rowid IN (SELECT rowid FROM tickets LIMIT 9)")
    assert lags(market)["numbered"] == 9
    assert scans == ["tickets"]


def test_a_rollback_leaves_no_trace(market):
    before = market.execute(TOTAL).fetchall(), market.execute("SHOW SYNOPSES").fetchall()
    market.execute(
        "BEGIN; DELETE FROM orders WHERE shop_id > 0; INSERT INTO orders FROM made(0, 9)"
    )
    assert market.execute(TOTAL).fetchall()[0][0] < before[0][0][0] / 20
    market.rollback()
    assert (market.execute(TOTAL).fetchall(), market.execute("SHOW SYNOPSES").fetchall()) == before


def test_two_transactions_that_change_one_row(market, market_file):
    with aqua.connect(market_file, background=False) as other:
        other.execute("BEGIN; SELECT count(*) FROM accounts")
        market.execute("UPDATE accounts SET tier = 'z' WHERE account_id < 50")
        other.execute("UPDATE accounts SET balance = 1 WHERE account_id < 50; COMMIT")
    market.execute("REFRESH SYNOPSES")
    assert "keyed" in audit(market)


def test_appends_around_another_connection_s_transaction(market, market_file, scans):
    with aqua.connect(market_file, background=False) as other:
        market.execute("INSERT INTO tickets SELECT 9000 + i, 1 FROM range(50) t(i)")
        other.execute("BEGIN; DELETE FROM tickets WHERE ticket_id % 3 = 0")
        other.execute("INSERT INTO tickets SELECT 9100 + i, 2 FROM range(50) t(i)")
        market.execute(
            "INSERT INTO tickets SELECT 9200 + i, 3 FROM range(50) t(i); REFRESH SYNOPSES"
        )
        market.execute("INSERT INTO tickets SELECT 9300 + i, 4 FROM range(50) t(i)")
        other.commit()
    market.execute("REFRESH SYNOPSES")
    assert scans == []
    assert "numbered" in audit(market)


@pytest.mark.parametrize(
    "first", ["INSERT INTO tickets VALUES (1, 1)", "DELETE FROM tickets WHERE ticket_id = 1"]
)
def test_dropping_synopses_does_not_fail_another_s_transaction(market, market_file, first):
    with aqua.connect(market_file, background=False) as other:
        other.execute(f"BEGIN; {first}")
        market.execute("DROP SYNOPSES")
        other.execute("DELETE FROM tickets WHERE ticket_id < 1000; COMMIT")
    assert market.execute("SELECT count(*) FROM tickets").fetchall() == [(4000,)]
    assert not market.execute("FROM duckdb_schemas() WHERE schema_name = 'aqua'").fetchall()


def test_the_tail_is_found_after_a_checkpoint_moves_rows(market, scans):
    market.execute("INSERT INTO orders FROM made(0, 100000); DELETE FROM orders WHERE shop_id > 5")
    market.execute("INSERT INTO orders SELECT * REPLACE (41 AS shop_id) FROM made(7, 3000)")
    market.execute("INSERT INTO orders SELECT * REPLACE (41 AS shop_id) FROM made(7, 125000)")
    market.execute("CHECKPOINT")
    span = "SELECT max(rowid) - min(rowid) - count(*) FROM orders WHERE shop_id = 41"
    assert market.execute(span).fetchone()[0] > 0
    assert not market.execute(TOTAL).answer.exact
    assert scans == []
    assert audit(market) == lags(market).keys()


@pytest.mark.parametrize("kind", [pa.table, pd.DataFrame])
def test_append(market, kind):
    assert (
        market.append("main.Tickets", kind({"seats": [9] * 900, "ticket_id": range(5000, 5900)}))
        == 900
    )
    assert market.append("tickets", kind({"a": [6000], "b": [1]}), by_name=False) == 1
    assert lags(market)["numbered"] == 901
    assert market.execute("SELECT max(seats), max(ticket_id) FROM tickets").fetchall() == [
        (9, 6000)
    ]


@pytest.mark.parametrize(
    ("table", "data", "words"),
    [
        ("nowhere", pa.table({"seats": [1]}), "nowhere"),
        ("tickets", pa.table({"chairs": [1]}), "chairs"),
        ("tickets; DROP TABLE shops", pa.table({"seats": [1]}), "not a table's name"),
        ("tickets", [(1, 2)], "list"),
    ],
)
def test_a_bad_append_changes_nothing(market, table, data, words):
    with pytest.raises(aqua.DatabaseError, match=words):
        market.append(table, data)
    assert set(lags(market).values()) == {0}


def test_what_waits_is_absorbed_on_closing(market_file, scans):
    with aqua.connect(market_file) as con:
        con.execute("SHOW SYNOPSES; DELETE FROM orders WHERE shop_id = 1")
    scans.clear()
    with aqua.connect(market_file, read_only=True, min_gain=0) as con:
        assert not con.execute(TOTAL).answer.exact
    assert scans == []


def test_writes_beside_a_plain_connection_are_verified_and_followed(market, market_file):
    with duckdb.connect(market_file) as other:
        for sql in (
            "INSERT INTO orders FROM made(0, 99)",
            "DELETE FROM orders WHERE shop_id = 2",
        ) * 2:
            market.execute(sql)
            other.execute("INSERT INTO orders FROM made(5, 7)")
            assert not market.execute(TOTAL).answer.exact
    assert audit(market) == lags(market).keys()


def test_readers_never_see_half_a_change(tmp_path):
    """Each commit moves half the rows to new keys, in both tables. The join never changes."""
    path, failures, estimates, stop = tmp_path / "t.duckdb", [], [], threading.Event()
    joined = "SELECT count(*), sum(size) FROM facts JOIN labels USING (label_id) ERROR WITHIN 10%"

    def read():
        with aqua.connect(path, min_gain=0) as reader:
            while not stop.is_set():
                answer = reader.answer(joined)
                [(count, size)] = answer.rows
                estimates.append(not answer.exact)
                if abs(count - 8000) > 1500 or abs(size - 12_000) > 2500:
                    failures.append((count, size))

    with aqua.connect(path, create=True) as writer:
        writer.execute("""
            CREATE TABLE labels AS SELECT i AS label_id, 1.0 + i % 2 AS size FROM range(40) t(i);
            CREATE TABLE facts AS SELECT i, i % 40 AS label_id FROM range(8000) t(i);
            CREATE SYNOPSIS s ON facts USING uniform WITH (rate = 0.4)
        """)
        readers = [threading.Thread(target=read) for _ in range(3)]
        for thread in readers:
            thread.start()
        try:
            for _ in range(25):
                move = "UPDATE {} SET label_id = label_id + 40 WHERE label_id % 40 < 20"
                writer.execute(f"BEGIN; {move.format('facts')}; {move.format('labels')}; COMMIT")
                stop.wait(0.1)
        finally:
            stop.set()
            for thread in readers:
                thread.join()
        writer.execute("REFRESH SYNOPSES")
        assert audit(writer) == {"s"}
    assert not failures
    assert any(estimates)


def test_a_failed_capture_leaves_later_transactions_as_strict(market, twin):
    script = "BEGIN; DELETE FROM shops WHERE area = 'x'; ROLLBACK; BEGIN; DELETE FROM shops"
    for sql in f"{script}; FROM nowhere; COMMIT; SELECT count(*) FROM shops".split("; "):
        ours, theirs = (outcome(one, (sql, 0, 0)) for one in (market, twin))
        assert ours == theirs or ours == theirs.partition("\n\nLINE")[0]


def test_a_locked_configuration(market):
    market.execute(
        "SET lock_configuration = true; BEGIN; DELETE FROM tickets WHERE seats = 3; COMMIT"
    )
    assert market.execute("SELECT count(*) FROM tickets WHERE seats = 3").fetchall() == [(0,)]


def test_a_view_on_a_pipe_is_read_once(market_file):
    view = (
        "CREATE VIEW v AS FROM read_csv('/dev/stdin', columns = {id: 'INT'}, auto_detect = false)"
    )
    done = run(
        "query",
        market_file,
        f"{view}; DELETE FROM tickets WHERE ticket_id IN (FROM v)",
        "--format",
        "csv",
        input="1\n2\n",
    )
    assert done.stdout.split() == ["Count", "2"]


def test_an_upsert_whose_key_is_a_default(memory):
    memory.execute("""
        CREATE TABLE t (id INT PRIMARY KEY DEFAULT 7, g INT);
        INSERT INTO t SELECT i, i % 5 FROM range(100) r(i);
        CREATE SYNOPSIS s ON t USING count_min(g);
        INSERT INTO t VALUES (DEFAULT, 99), (3, 0)
        ON CONFLICT DO UPDATE SET g = excluded.g WHERE excluded.g > 0; REFRESH SYNOPSES
    """)
    assert audit(memory) == {"s"}


def test_a_transaction_that_outlives_a_rebuild(market, market_file):
    with aqua.connect(market_file, background=False) as other:
        other.execute("BEGIN; DELETE FROM orders WHERE shop_id = 1")
        market.execute(
            "UPDATE orders SET shop_id = 2 WHERE shop_id = 1 AND random() < 2; REFRESH SYNOPSES"
        )
        other.commit()
    market.execute("REFRESH SYNOPSES")
    assert audit(market) == lags(market).keys()


def test_a_build_sees_a_write_that_is_yet_to_be_noticed(market, market_file):
    """While a statement of Aqua's is under way, another connection may be its checkpoint."""
    with market._backend.warehouse.watch.ledger.changing(["elsewhere"]):
        with duckdb.connect(market_file) as other:
            other.execute("INSERT INTO tickets SELECT -i, 77 FROM range(1, 500) r(i)")
        market.execute("CREATE SYNOPSIS s ON tickets USING count_min(seats)")
    assert market.execute("SELECT count(*) FROM tickets WHERE seats = 77").fetchall() == [(499,)]


def test_rows_that_a_write_leaves_alone_are_not_logged(market):
    market.execute("""
        MERGE INTO tickets USING (SELECT 5 AS ticket_id) USING (ticket_id)
        WHEN NOT MATCHED BY SOURCE AND ticket_id = 6 THEN UPDATE SET seats = 0
    """)
    log = market._backend.warehouse.log(TableName("main", "tickets")).name
    assert market.execute(f"SELECT count(*) FROM aqua.{log}").fetchall() == [(2,)]


def test_writers_side_by_side_need_no_scan(market, market_file, scans):
    def write(first):
        with aqua.connect(market_file, background=False) as con:
            for key in range(first, first + 15):
                con.execute("INSERT INTO tickets VALUES (? + 9000, 1)", [key])
                con.execute("UPDATE tickets SET seats = 0 WHERE ticket_id = ?", [key])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (0, 100)))
    market.execute("REFRESH SYNOPSES")
    assert scans == []
    assert "numbered" in audit(market)


def test_might_contain_beside_a_write(market, market_file, monkeypatch):
    define, writes = membership.define, ["INSERT INTO orders (user_id) VALUES (-5)"]

    def then_write(*arguments):
        defined = define(*arguments)
        if writes and defined.filters:
            with aqua.connect(market_file) as other:
                other.execute(writes.pop())
        return defined

    monkeypatch.setattr(membership, "define", then_write)
    denied = market.execute("FROM orders WHERE NOT might_contain('seen', user_id)").fetchall()
    assert (denied, writes) == ([], [])
