import json
import math
from random import Random

import duckdb
import pytest

import aqua
from aqua.comparison import compare
from aqua.warehouse import adapter_for
from tests.support import check, run
from tpch import data, sketches, templates

SCALE = 0.1
DIALECT = adapter_for(":memory:").dialect


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    done = run("tpch", "--scale", SCALE, "--cache", cache, "--queries", "1,q6", "--runs", 1)
    assert "Geometric mean gain" in done.stdout, done.stderr
    return cache / f"tpch-{SCALE}.duckdb"


def checksums(warehouse):
    with duckdb.connect(warehouse, read_only=True) as con:
        return [con.sql(f"SELECT sum(hash(t)) FROM {name} t").fetchall() for name in data.TABLES]


def test_the_command_reports_every_query_from_cached_data(warehouse):
    before = checksums(warehouse)
    done = run(
        "tpch", "--scale", SCALE, "--cache", warehouse.parent, "--runs", 1, "--format", "json"
    )
    assert "Generating" not in done.stderr
    report = json.loads(done.stdout)
    assert [one["query"] for one in report["queries"]] == list(range(1, 23))
    assert all(one["same_rows"] and (one["synopsis"] or one["reason"]) for one in report["queries"])
    assert [one["query"] for one in report["sketch_queries"]] == list(sketches.EXTRAS)
    assert all(one["same_rows"] for one in report["sketch_queries"])
    assert 0 < report["summary"]["synopsis_bytes"] <= 0.1 * report["summary"]["table_bytes"]
    assert [(one["function"], one["rows"] // 100) for one in report["refreshes"]] == [
        ("RF1", 7),
        ("RF2", 7),
    ]
    assert checksums(warehouse) == before


@pytest.mark.parametrize("number", templates.NUMBERS)
def test_parameters_are_seeded_and_vary(number):
    texts = [templates.query(number, Random(seed), SCALE, DIALECT) for seed in (0, 0, 1, 2, 3, 4)]
    assert texts[0] == texts[1]
    assert len(set(texts)) > 1


@pytest.mark.parametrize("number", templates.NUMBERS)
def test_right_at_a_loose_target(warehouse, number):
    with (
        aqua.connect(warehouse, read_only=True, error=0.5, min_gain=0) as con,
        duckdb.connect(warehouse, read_only=True) as oracle,
    ):
        answer, _ = check(con, oracle, templates.query(number, Random(1), SCALE, DIALECT))
    assert not (answer.exact and number in (1, 6, 12, 14))


def test_coverage(warehouse, capsys):
    """Over 1,000 estimates, from 20 builds."""
    random, found = Random(0), []
    with aqua.connect(warehouse, error=0.25, min_gain=0) as con:
        con.execute("DROP SYNOPSES")
        queries = [
            templates.query(n, random, SCALE, DIALECT) for n in (1, 6, 12, 14) for _ in range(15)
        ]
        truths = [con.execute(sql).fetchall() for sql in queries]
        for seed in range(20):
            con.execute(f"DROP SYNOPSES; SET aqua.seed = {seed}")
            con.execute("CREATE SYNOPSIS s ON lineitem USING uniform WITH (rate = 0.15)")
            for sql, truth in zip(queries, truths, strict=True):
                cursor = con.execute(sql)
                if not cursor.answer.exact:
                    found.append(compare(cursor.fetchall(), cursor.answer.bounds, truth))

    coverage = sum(one.held / one.intervals for one in found) / len(found)
    with capsys.disabled():
        print(f"\n{coverage:.1%} coverage over {len(found):,} answers")
    assert len(found) >= 1000
    assert all(one.same_rows for one in found)
    # Answers from one build move together, so only a few of each count as independent.
    assert coverage >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / 200)
