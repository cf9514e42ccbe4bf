"""Reaching a server, losing it, and what a connection may do there."""

import json

import pytest

import aqua
from tests.engines.servers import HOST, Relay, free_port
from tests.support import run, serving

pytestmark = pytest.mark.parametrize("engine", ["postgres", "spark"], indirect=True)


def test_a_lost_connection_is_made_again(engine):
    relay = Relay(engine.port)
    with aqua.connect(engine.url.replace(str(engine.port), str(relay.port))) as connection:
        assert connection.execute("SELECT 1").fetchall() == [(1,)]
        relay.cut()
        with pytest.raises(aqua.OperationalError, match=r"was lost.*next statement connects again"):
            connection.execute("SELECT 2")
        with pytest.raises(aqua.OperationalError, match=f"cannot connect to .*{relay.port}"):
            connection.execute("SELECT 3")
        relay.mend()
        assert connection.execute("SELECT 4").fetchall() == [(4,)]
    relay.cut()


def test_an_error_names_the_server_and_not_its_secret(engine):
    place = f"{HOST}:{free_port()}"
    url = f"sc://{place}/;user_id=hush" if engine.name == "spark" else f"postgres://me:hush@{place}"
    with pytest.raises(aqua.OperationalError, match=f"cannot connect to .*{place}") as caught:
        aqua.connect(url)
    assert "hush" not in str(caught.value)


def test_read_only(engine):
    engine.rows("CREATE TABLE kept AS SELECT 1 AS n")
    with engine.aqua(read_only=True) as connection:
        for sql in ("INSERT INTO kept VALUES (2)", "DROP TABLE kept", "CREATE SYNOPSES"):
            with pytest.raises(aqua.ProgrammingError, match="read-only"):
                connection.execute(sql)
        assert connection.execute("SELECT * FROM kept").fetchall() == [(1,)]


def test_a_server_only_answers_queries(engine, tmp_path):
    (file := tmp_path / "private.txt").write_text("private")
    engine.rows("CREATE TABLE served AS SELECT 1 AS n")
    refused = {
        "postgres": [
            "SELECT set_config('default_transaction_read_only', 'off', false)",
            "WITH gone AS (DELETE FROM served RETURNING n) SELECT * FROM gone",
            "SELECT * INTO copied FROM served",
        ],
        "spark": [
            f"SELECT * FROM text.`{file}`",
            "SELECT reflect('java.lang.Math', 'abs', -1)",
            "SELECT TRANSFORM(n) USING 'cat' FROM served",
            "FROM served INSERT INTO served SELECT n",
        ],
    }
    with serving(engine.url) as address, aqua.connect(address) as connection:
        for sql in ("INSERT INTO served VALUES (2)", *refused[engine.name]):
            with pytest.raises(aqua.DatabaseError):
                connection.execute(sql).fetchall()
        assert connection.execute("SELECT sum(n) FROM served").fetchall() == [(1,)]


def test_a_command_reports_only_the_error(engine):
    done = run("query", engine.url, "SELECT count(*) FROM nowhere")
    assert done.returncode
    assert done.stderr.startswith("Error: ")
    assert "nowhere" in done.stderr
    assert len(done.stderr) < 800


def test_tpch_loads_and_compares(engine, tmp_path):
    queries = ",".join(map(str, range(1, 23))) + ",RF1,RF2" if engine.name == "postgres" else "1,6"
    options = "--scale", 0.01, "--runs", 0, "--cache", tmp_path, "--format", "json"
    done = run("tpch", "--warehouse", engine.url, "--queries", queries, *options)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["summary"]["scale"] == 0.01
