"""A small run of the calibration command, on tables that are hard to sample."""

import json

import duckdb

from tests.support import contents, run

SKEWED = """
    CREATE MACRO u(i, salt) AS (1 + hash(hash(i, salt)) % 1000003) / 1000004;
    CREATE TABLE kinds AS SELECT 'z' || i AS zipf, i % 3 AS family FROM range(25) r(i);
    CREATE TABLE t AS
    SELECT DATE '2025-01-01' + (i // 1000)::INT AS day,
           'z' || floor(pow(30, u(i, 1) * u(i, 2)))::INT AS zipf,
           exp(1.5 * sqrt(-2 * ln(u(i, 3))) * cos(2 * pi() * u(i, 4))) AS log_normal,
           pow(u(i, 5), -1 / 1.3) AS pareto,
           if(u(i, 6) < 0.01, (1000 * u(i, 7))::INT, 0) AS mostly_zero,
           i AS sorted
    FROM range(250000) r(i)
"""


def test_the_promises_hold_on_skewed_data(tmp_path):
    with duckdb.connect(path := tmp_path / "skewed.duckdb") as connection:
        connection.execute(SKEWED)
    before = contents(tmp_path)
    done = run(
        "calibrate", path, "--queries", 70, "--builds", 4, "--error", "10%,20%", "--format", "json"
    )
    assert done.returncode == 0, done.stderr
    lines = {(line["by"], line["name"]): line for line in json.loads(done.stdout)}
    whole = lines["all", ""]
    assert {("aggregate", "median"), ("shape", "top-k")} <= lines.keys()
    assert whole["estimated"] > 0.3
    assert whole["of_the_rest"] > 0.1  # which a uniform 3% sample could not answer
    assert whole["coverage"] >= 0.93  # a few hundred answers, of which many share a sample
    assert whole["worst_miss"] <= 3
    assert contents(tmp_path) == before
