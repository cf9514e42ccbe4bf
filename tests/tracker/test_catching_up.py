"""Lag, staleness, and the work that is done in the background."""

import duckdb
import httpx
import pytest

import aqua
from aqua.kinds.sketch import blocks
from tests.support import serving
from tests.tracker.audit import audit
from tests.tracker.market import eventually, lags

TOTAL = "SELECT sum(seats) FROM tickets ERROR WITHIN 10%"
SWAP = """
    CREATE TABLE tickets__new AS SELECT ticket_id, 10 * seats AS seats, 1 AS extra FROM tickets;
    ALTER TABLE tickets RENAME TO tickets__old; ALTER TABLE tickets__new RENAME TO tickets;
    DROP TABLE tickets__old
"""


def test_staleness_says_what_it_ignores(market):
    before = market.execute(TOTAL).fetchall()
    market.execute("SET aqua.staleness = 0.01; UPDATE tickets SET seats = 9 WHERE ticket_id < 30")
    market.execute("INSERT INTO tickets VALUES (-1, 9)")
    cursor = market.execute(TOTAL)
    assert (cursor.fetchall(), cursor.answer.ignored_rows) == (before, 31)
    assert lags(market)["numbered"] == 31
    assert market.answer("SELECT avg(balance) FROM accounts").ignored_rows == 0

    market.execute("DELETE FROM tickets WHERE ticket_id BETWEEN 30 AND 49")
    answer = market.answer(TOTAL)
    assert (answer.exact, answer.ignored_rows, lags(market)["numbered"]) == (False, 0, 0)


def test_an_exact_answer_ignores_nothing(market):
    market.execute("SET aqua.staleness = 0.5; INSERT INTO orders (user_id) VALUES (123456)")
    assert market.execute("SELECT count(*) FROM orders WHERE user_id = 123456").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("write", "lag"),
    [
        ("INSERT INTO tickets VALUES (-1, 1), (-2, 1)", 2),
        ("UPDATE tickets SET seats = 1 WHERE ticket_id < 9", None),
    ],
)
def test_a_reader_that_cannot_catch_up(market_file, write, lag):
    with duckdb.connect(market_file) as other:
        other.execute(write)
    with aqua.connect(market_file, read_only=True, min_gain=0) as con:
        assert lags(con)["numbered"] == lag
        assert "stale" in con.answer(TOTAL).reason
        con.execute("SET aqua.staleness = 0.01")
        answer = con.answer(TOTAL)
        assert (answer.exact, answer.ignored_rows) == (lag is None, lag or 0)


@pytest.mark.parametrize("write", [SWAP, "DELETE FROM tickets WHERE seats > 5"])
@pytest.mark.parametrize("through_aqua", [True, False])
def test_catching_up_needs_no_command(market_file, write, through_aqua):
    with aqua.connect(market_file, min_gain=0) as con:
        (con if through_aqua else duckdb.connect(market_file)).execute(write).close()
        eventually(lambda: lags(con)["numbered"] == 0)
        assert not con.answer(TOTAL).exact
        assert "numbered" in audit(con)


def test_definitions_wait_for_a_dropped_table(market_file):
    with aqua.connect(market_file, min_gain=0) as con:
        con.execute("DROP TABLE tickets; DELETE FROM accounts WHERE account_id = 1")
        eventually(lambda: lags(con)["keyed"] == 0)
        assert lags(con)["numbered"] is None
        con.execute("CREATE TABLE tickets AS SELECT i % 7 AS seats FROM range(9000) t(i)")
        eventually(lambda: not con.answer(TOTAL).exact)


def test_refresh_moves_synopses_to_a_renamed_table(market):
    market.execute("ALTER TABLE tickets RENAME TO passes; REFRESH SYNOPSES")
    assert market.answer(TOTAL.replace("tickets", "passes")).synopses == ["numbered"]


def test_a_server_catches_up(market_file):
    with serving(market_file, "--allow-writes") as address:

        def ask(sql):
            return httpx.post(f"{address}/v1/query", json={"sql": sql, "min_gain": 0}).json()

        ask(SWAP)
        assert ask(TOTAL)["rows"][0][0] > 200_000
        eventually(lambda: not ask(TOTAL)["exact"])
        ask("INSERT INTO tickets VALUES (-1, 1, 1)")
        assert not ask(TOTAL)["exact"]


def test_closing_gives_up_work_in_the_background(market_file):
    with aqua.connect(market_file) as con:
        con.execute("ALTER TABLE orders ADD extra INT")
        eventually(lambda: con._backend._keeper._background.is_building)
        con.execute("CHECKPOINT")
        eventually(lambda: con._backend._keeper._background.is_building)
    with aqua.connect(market_file, background=False) as con:
        con.execute("REFRESH SYNOPSES")
        assert audit(con) == lags(con).keys()


def test_a_server_that_is_stopped_leaves_nothing_waiting(market_file):
    with serving(market_file, "--allow-writes") as address:
        httpx.post(f"{address}/v1/query", json={"sql": "DELETE FROM tickets WHERE seats = 1"})
    with aqua.connect(market_file, read_only=True) as con:
        assert lags(con)["numbered"] == 0


def test_a_synopsis_that_fails_to_follow_holds_up_no_other(market, monkeypatch, caplog):
    monkeypatch.setattr(blocks, "follow", lambda _, delta: delta.warehouse.fetch("FROM nowhere"))
    market.execute("DELETE FROM orders WHERE shop_id = 1; SELECT sum(amount) FROM orders")
    assert {name: lag for name, lag in lags(market).items() if lag != 0} == {"seen": None}
    assert "seen will be rebuilt" in caplog.text
    caplog.clear()
    market.execute("REFRESH SYNOPSES")
    assert audit(market) == lags(market).keys()


@pytest.mark.parametrize("contents", [None, b"half written"])
def test_a_view_that_cannot_be_read_holds_up_no_table(market, tmp_path, contents):
    market.execute(f"""
        COPY accounts TO '{tmp_path}/a.parquet'; CREATE VIEW a AS FROM '{tmp_path}/a.parquet';
        CREATE SYNOPSIS filed ON a USING uniform; ALTER TABLE tickets ADD extra INT
    """)
    (tmp_path / "a.parquet").write_bytes(contents) if contents else (
        tmp_path / "a.parquet"
    ).unlink()
    with pytest.raises(aqua.DatabaseError, match=r"a\.parquet"):
        market.execute("REFRESH SYNOPSES")
    assert (lags(market)["numbered"], lags(market)["filed"]) == (0, None)
