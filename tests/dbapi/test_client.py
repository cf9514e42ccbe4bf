"""The Python client, which behaves alike on a file and on a server."""

import socket
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pytest

import aqua
from tests.support import check, contents, serving


@pytest.fixture(scope="module")
def writable_server():
    with serving(":memory:", "--allow-writes") as address:
        yield address


@pytest.fixture(params=["embedded", "server"])
def con(request, writable_server):
    with aqua.connect(writable_server if request.param == "server" else ":memory:") as connection:
        yield connection


def test_fetching(con):
    cursor = con.cursor().execute("SELECT range AS n FROM range(5000)")
    assert [column[:2] for column in cursor.description] == [("n", "BIGINT")]
    assert cursor.fetchone() == (0,)
    assert cursor.fetchmany(2) == [(1,), (2,)]
    assert con.execute("SELECT 1 WHERE false").fetchall() == []
    assert list(cursor) == [(n,) for n in range(3, 5000)]
    assert cursor.fetchone() is None


def test_writing(con):
    con.execute("CREATE OR REPLACE TABLE t (x INT PRIMARY KEY)")
    assert con.executemany("INSERT INTO t VALUES (?)", [[1], [2]]).rowcount == 2
    assert con.execute("DELETE FROM t WHERE x = 1 RETURNING x").fetchall() == [(1,)]
    with pytest.raises(aqua.IntegrityError, match="Duplicate key"):
        con.execute("INSERT INTO t VALUES (2)")
    with pytest.raises(aqua.ProgrammingError, match="syntax error"):
        con.execute("DELETE FROM t; SELEC")
    con.commit()
    con.rollback()
    assert con.execute("FROM t").fetchall() == [(2,)]


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**100, 0.1, float("-inf"), "it's \0 é", b"\x00\xff", UUID(int=7)),
        *(Decimal("12345678901234567890.123456"), date(1, 1, 1), time(1, 2, 3, 4)),
        *(datetime(2026, 1, 2, 3, 4, 5, 6), datetime(2026, 1, 2, tzinfo=UTC), timedelta(-3, 4, 5)),
        *([date(2026, 1, 1), None], [[], [Decimal("1.5")]], {"a": 1.5, "b": [b"x"]}),
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_went(con, value):
    assert con.execute("SELECT ?", [value]).fetchall() == [(value,)]


def test_every_type_reads_as_in_duckdb(con):
    # An instant keeps its offset over HTTP, though not its zone's name.
    sql = "SELECT COLUMNS(lambda name: name NOT LIKE 'timestamp%tz%') FROM test_all_types()"
    ours, theirs = con.execute(sql).fetchall(), duckdb.connect().execute(sql).fetchall()
    assert repr(ours) == repr(theirs)


def test_settings_last(con):
    con.execute("SET aqua.error = 0.02")
    con.execute("SELECT 1")
    assert con.settings.error == 0.02


def test_misuse(con):
    with pytest.raises(aqua.ProgrammingError, match="no result"):
        con.cursor().fetchall()
    with pytest.raises(aqua.ProgrammingError, match="parameters must be"):
        con.execute("SELECT ?", "a")
    con.close()
    con.close()
    with pytest.raises(aqua.InterfaceError, match="closed"):
        con.execute("SELECT 1")


def test_a_server_gives_the_same_estimates(built_shop, shop, oracle):
    sql = """
        SELECT year(day), sum(amount), count(*), avg(discount)
        FROM sales WHERE day > ? GROUP BY 1 ORDER BY 1
    """
    with serving(built_shop) as address, aqua.connect(address, min_gain=0) as remote:
        answer, _ = check(remote, oracle, sql, [date(2025, 2, 1)])
    local = shop.execute(sql, [date(2025, 2, 1)]).answer
    assert [row[:3] for row in answer.bounds] == [row[:3] for row in local.bounds] != []


def test_transactions(memory):
    memory.execute("CREATE TABLE t (x INT); BEGIN; INSERT INTO t VALUES (1)")
    memory.rollback()
    memory.execute("BEGIN; INSERT INTO t VALUES (2)")
    memory.commit()
    assert memory.execute("FROM t").fetchall() == [(2,)]


def test_a_missing_file_is_created_only_when_asked(tmp_path):
    with pytest.raises(aqua.OperationalError, match="no database file"):
        aqua.connect(tmp_path / "new.duckdb")
    with pytest.raises(aqua.ProgrammingError, match="error must be"):
        aqua.connect(tmp_path / "new.duckdb", create=True, error=7)
    assert not contents(tmp_path)
    aqua.connect(tmp_path / "new.duckdb", create=True).close()
    assert set(contents(tmp_path)) == {"new.duckdb"}


def test_no_server_there():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(aqua.OperationalError, match="cannot reach"):
            aqua.connect(f"http://127.0.0.1:{unused.getsockname()[1]}")
