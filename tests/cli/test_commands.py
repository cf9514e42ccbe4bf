"""The installed command, as a user runs it."""

import json
import os
import signal
import subprocess
import time

import duckdb
import pytest

from tests.support import AQUA, contents, run, serving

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


def test_csv_spells_values_as_sql_does():
    sql = "SELECT NULL AS a, '' AS b, [1, NULL] AS c, 'a'::BLOB AS d, true AS e"
    done = run("query", ":memory:", sql, "--format", "csv")
    assert done.stdout == 'a,b,c,d,e\n,"","[1, NULL]",a,true\n'


def test_ctrl_c_ends_a_query_quietly():
    # DuckDB may not see the signal until a running task ends, so the query must end too.
    script = "SELECT 1; SELECT sum(hash(i)) FROM range(5000000000) t(i)"
    command = [AQUA, "query", ":memory:", script, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == b"Aborted!"


@pytest.mark.parametrize(("budget", "words"), [("1 KB", "too few rows"), ("10", "not 10")])
def test_an_impossible_budget_keeps_the_old_synopses(built_copy, budget, words):
    before = run("query", built_copy, "SHOW SYNOPSES").stdout
    assert words in run("build", built_copy, "--budget", budget).stderr
    assert run("query", built_copy, "SHOW SYNOPSES").stdout == before


def test_a_data_file_is_not_a_database(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n1\n")
    assert "is a data file" in run("query", path, "SELECT 1").stderr


def test_output_is_utf_8_in_any_locale():
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = run("query", ":memory:", "SELECT chr(233) AS a", "--format", "csv", env=ascii_only)
    assert done.stdout == "a\né\n"
