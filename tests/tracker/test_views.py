"""Views, over tables and over Parquet files."""

import duckdb
import pytest

import aqua
from aqua.warehouse.duckdb.driver import Driver
from tests.tracker.market import lags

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


@pytest.mark.parametrize("first", [0, 200_000])
def test_an_added_file_is_absorbed_without_the_old_ones(tmp_path, monkeypatch, first):
    rows = "SELECT (i + {}) // 2 AS t, i % 3 AS k, i * i % 7001 AS user_id FROM range(150000) r(i)"
    duckdb.execute(f"COPY ({rows.format(0)}) TO '{tmp_path}/old.parquet'")
    with aqua.connect(min_gain=0, background=False) as con:
        con.execute(f"""
            CREATE VIEW v (t, k, user_id) AS SELECT t, k + 1, user_id FROM '{tmp_path}/*.parquet';
            CREATE SYNOPSIS a ON v USING congressional(k) WITH (rate = 0.1);
            CREATE SYNOPSIS b ON v USING distinct(user_id) WITH (rate = 0.1);
            CREATE SYNOPSIS c ON v USING count_min(user_id);
            CREATE SYNOPSIS d ON v USING hll(user_id);
            CREATE SYNOPSIS e ON v USING bloom(user_id)
        """)
        duckdb.execute(f"COPY ({rows.format(first)} LIMIT 30000) TO '{tmp_path}/added.parquet'")
        assert set(lags(con).values()) == {30_000}
        statements, fetch = [], Driver.fetch
        monkeypatch.setattr(
            Driver, "fetch", lambda d, sql, *a: statements.append(sql) or fetch(d, sql, *a)
        )
        answer = con.answer("SELECT k, count(*) FROM v GROUP BY 1")
        assert [count for _, count in answer.rows] == pytest.approx([60_000] * 3, rel=0.1)
        assert not answer.exact
        assert set(lags(con).values()) == {0}
        views = [sql.split()[3].split(".")[-1] for sql in statements if "TEMPORARY VIEW" in sql]
        readers = [sql for sql in statements if any(name in sql for name in [*views, '"main"."v"'])]
        assert all(sql.startswith(("CREATE TEMPORARY VIEW", "DESCRIBE", "DROP")) for sql in readers)


def test_a_file_that_is_added_during_a_build_counts_once(tmp_path):
    def add(step):
        if "Building" in step:
            write(tmp_path / "b.parquet", 60_000)

    write(tmp_path / "a.parquet", 60_000)
    with aqua.connect(min_gain=0, progress=add) as con:
        con.execute(f"CREATE VIEW v AS FROM '{tmp_path}/*.parquet'")
        con.execute("CREATE SYNOPSIS s ON v USING uniform WITH (rate = 0.1)")
        answer = con.answer("SELECT count(*) FROM v WHERE k >= 0")
        assert not answer.exact
        assert next(answer.rows)[0] == pytest.approx(120_000, rel=0.1)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT * FROM {}",
        "SELECT x, rank() OVER (ORDER BY i) AS i FROM {}",
    ],
)
def test_a_view_that_combines_rows_is_rebuilt(con, tmp_path, query):
    con.execute(f"CREATE VIEW v AS {query.format(repr(f'{tmp_path}/*.parquet'))}")
    con.execute("CREATE SYNOPSIS s ON v USING uniform")
    write(tmp_path / "c.parquet", 10)
    assert lags(con)["s"] is None


def test_a_redefined_view(con, tmp_path):
    con.execute("CREATE OR REPLACE VIEW recent AS FROM events WHERE k = 1")
    assert [k for k, _ in con.execute(TOTAL)] == [1]
    con.execute(f"CREATE OR REPLACE VIEW events AS FROM '{tmp_path}/a.parquet'")
    assert "stale" in con.execute(TOTAL).answer.reason


@pytest.mark.parametrize("test", ["random() < 0.5", "i < day(current_date)"])
def test_a_view_that_varies_has_no_synopsis(con, tmp_path, test):
    con.execute(f"CREATE VIEW v AS FROM '{tmp_path}/a.parquet' WHERE {test}")
    with pytest.raises(
        aqua.ProgrammingError, match="v is a view, and only those on local Parquet files"
    ):
        con.execute("CREATE SYNOPSIS s ON v USING uniform")


def test_a_view_looks_in_its_own_schema(con):
    con.execute("""
        CREATE SCHEMA other; CREATE TABLE other.events AS SELECT 1 AS x;
        USE other; CREATE VIEW v AS FROM events; USE main
    """)
    assert con.execute("SELECT sum(x) FROM other.v").fetchall() == [(1,)]
