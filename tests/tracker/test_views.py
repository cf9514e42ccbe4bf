"""Views, over tables and over Parquet files."""

import duckdb
import pytest

import aqua

TOTAL = "SELECT k, sum(x) FROM recent GROUP BY 1"


def write(path, rows):
    duckdb.connect().execute(
        f"COPY (SELECT i, i % 3 AS k, i % 50 AS x FROM range({rows}) r(i)) TO '{path}'"
    )


@pytest.fixture
def con(tmp_path):
    write(tmp_path / "a.parquet", 120_000)
    write(tmp_path / "b.parquet", 90_000)
    with aqua.connect(
        tmp_path / "w.duckdb", create=True, min_gain=0, error=0.1, background=False
    ) as connection:
        connection.execute(f"""
            CREATE VIEW events AS FROM read_parquet('{tmp_path}/*.parquet');
            CREATE VIEW recent AS FROM events WHERE i > 10;
            CREATE SYNOPSES BUDGET 50%
        """)
        assert connection.execute(TOTAL).answer.synopses == ["events_sample"]
        yield connection


@pytest.mark.parametrize("change", ["replace", "remove"])
def test_a_changed_file(con, tmp_path, change):
    if change == "remove":
        (tmp_path / "b.parquet").unlink()
    else:
        write(tmp_path / "b.parquet", 90_001)
    assert "stale" in con.execute(TOTAL).answer.reason
    con.execute("REFRESH SYNOPSES")
    assert not con.execute(TOTAL).answer.exact


def test_a_redefined_view(con, tmp_path):
    con.execute("CREATE OR REPLACE VIEW recent AS FROM events WHERE k = 1")
    assert [k for k, _ in con.execute(TOTAL)] == [1]
    con.execute(f"CREATE OR REPLACE VIEW events AS FROM '{tmp_path}/a.parquet'")
    assert "stale" in con.execute(TOTAL).answer.reason


@pytest.mark.parametrize("test", ["random() < 0.5", "i < day(current_date)"])
def test_a_view_that_varies_has_no_synopsis(con, tmp_path, test):
    con.execute(f"CREATE VIEW v AS FROM '{tmp_path}/a.parquet' WHERE {test}")
    with pytest.raises(aqua.ProgrammingError, match="no table v"):
        con.execute("CREATE SYNOPSIS s ON v USING uniform")


def test_a_view_looks_in_its_own_schema(con):
    con.execute("""
        CREATE SCHEMA other; CREATE TABLE other.events AS SELECT 1 AS x;
        USE other; CREATE VIEW v AS FROM events; USE main
    """)
    assert con.execute("SELECT sum(x) FROM other.v").fetchall() == [(1,)]
