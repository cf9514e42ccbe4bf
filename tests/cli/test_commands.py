"""The installed command, as a user runs it."""

import json

import duckdb
import pytest

from tests.support import contents, run, serving

TOTAL = "SET aqua.min_gain = 0; SELECT paid, sum(amount) AS total FROM sales GROUP BY 1 ORDER BY 1"


def test_build_then_query(plain_copy):
    built = run("build", plain_copy, "--budget", "5%")
    assert "sales_sample" in built.stdout
    assert "Building sales_sample" in built.stderr
    asked = run("query", plain_copy, TOTAL)
    assert asked.stdout.count("±") == 2
    assert "from sales_sample" in asked.stdout


def test_json(built_shop):
    body = json.loads(run("query", built_shop, TOTAL, "--format", "json", "--error", "2%").stdout)
    assert (body["exact"], len(body["rows"]), len(body["bounds"])) == (False, 2, 2)


def test_csv_has_only_rows_on_standard_output(built_shop):
    done = run("query", built_shop, "SELECT 'a,\"b' AS x, NULL AS y, 1.50 AS z", "--format", "csv")
    assert done.stdout == 'x,y,z\n"a,""b",,1.50\n'
    assert done.stderr.startswith("Exact")


def test_compare(built_shop, oracle):
    shown = run("query", built_shop, TOTAL, "--compare").stdout
    assert str(oracle.execute("SELECT sum(amount) FROM sales WHERE paid").fetchone()[0]) in shown
    assert "of 2 intervals held" in shown


def test_text_cannot_drive_the_terminal():
    assert "\\x1b[2J" in run("query", ":memory:", "SELECT chr(27) || '[2J' AS x").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_script_shows_each_result(tmp_path, encoding):
    script = "-- first\r\nSELECT 'é' AS a;\r\n\r\nselect 2 AS b;\r\n"
    (tmp_path / "q.sql").write_bytes(script.encode(encoding))
    from_file = run("query", ":memory:", "-f", tmp_path / "q.sql", "--format", "csv")
    piped = run("query", ":memory:", "--format", "csv", input=script)
    assert from_file.stdout == piped.stdout == "a\né\nb\n2\n"


def test_a_query_shares_the_file_with_a_server(built_shop):
    with serving(built_shop) as address:
        assert "±" in run("query", built_shop, TOTAL).stdout
        assert "±" in run("query", address, TOTAL).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["query", "shop.duckdb", "SELEC 1"], "syntax error"),
        (["query", "shop.duckdb", "SELECT sum(nothing) FROM sales"], "nothing"),
        (["query", "shop.duckdb", "DELETE FROM sales; SELEC"], "syntax error"),
        (["query", "shop.duckdb", " "], "no SQL"),
        (["query", "shop.duckdb", "SELECT 1", "--error", "200%"], "error must be"),
        (["query", "shop.duckdb", "SET aqua.confidence = 2"], "confidence must be"),
        (["query", "shop.duckdb", "SELECT 1", "--format", "xml"], "xml"),
        (["query", "shop.duckdb", "-f", "missing.sql"], "missing.sql"),
        (["query", "shop.duckdb", "-f", "wide.sql"], "UTF-8"),
        (["query", "missing.duckdb", "CREATE TABLE t (x INT)"], "no database file missing.duckdb"),
        (["query", "wide.sql", "SELECT 1"], "not a valid DuckDB"),
        (["query", "mysql://x", "SELECT 1"], "mysql://"),
        (["build", "missing.duckdb"], "no database file"),
        (["build", "shop.duckdb", "--budget", "lots"], "budget"),
        (["serve", "missing.duckdb", "--port", "0"], "no database file"),
        (["tpch", "--queries", "23", "--cache", "."], "1 to 22"),
        (["tpch", "--error", "-1", "--cache", "."], "error must be"),
        (["tpch", "--warehouse", "shop.duckdb"], "lacks the TPC-H tables"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(plain_copy, tmp_path, arguments, words):
    (tmp_path / "wide.sql").write_text("SELECT 1", encoding="utf-16")
    before = contents(tmp_path)
    done = run(*arguments, cwd=tmp_path)
    assert (bool(done.returncode), done.stdout) == (True, "")
    [line] = done.stderr.splitlines()
    assert words in line
    assert contents(tmp_path) == before


def test_a_locked_file(plain_copy):
    with duckdb.connect(plain_copy):
        done = run("query", plain_copy, "SELECT 1")
    [line] = done.stderr.splitlines()
    assert "locked" in line
    assert done.returncode == 1
