"""The most frequent and the absent keys of 50 million rows, through Aqua and exactly."""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import aqua
from aqua.cli.output import write_table
from aqua.warehouse import adapter_for
from aqua.warehouse.model import Access
from benchmarks.data import load, zipf
from tpch.benchmark import measure, timed

ROWS, KEYS, RUNS = 50_000_000, 1_000_000, 25


def main() -> None:
    random = np.random.default_rng(0)
    keys = 2 * zipf(random, 1.0, KEYS, ROWS)
    absent, frequent = 2 * random.integers(KEYS, size=RUNS + 1) + 1, np.bincount(keys).argsort()
    queries = {
        "ten most frequent": ["SELECT k, count(*) FROM t GROUP BY k ORDER BY 2 DESC LIMIT 10"] * 8,
        "count of a key": [f"SELECT count(*) FROM t WHERE k = {k}" for k in frequent[-2000::80]],
        "absent key": [f"SELECT * FROM t WHERE k = {k}" for k in absent],
        "count of an absent key": [f"SELECT count(*) FROM t WHERE k = {k}" for k in absent],
    }
    with tempfile.TemporaryDirectory() as folder:
        target = str(Path(folder, "keys.duckdb"))
        with aqua.connect(target, create=True) as connection:
            load(connection, "t", {"k": keys, "x": random.integers(100, size=ROWS)})
            for kind in ("count_min", "bloom"):
                statement = f"CREATE SYNOPSIS {kind} ON t USING {kind}(k)"
                ms, cursor = timed(partial(connection.execute, statement))
                print(f"{kind}: {ms / 1000:.1f} s to build, {cursor.fetchall()[0][4]:,} bytes")
        with (
            aqua.connect(target, read_only=True) as connection,
            closing(adapter_for(target).open(target, Access.READ)) as warehouse,
        ):
            found = [
                measure(connection, warehouse, *one, alternate=False) for one in queries.items()
            ]
    lines = [
        [
            str(one.query),
            *(f"{x:.1f}" for x in (one.exact_ms, one.aqua_ms, one.gain)),
            f"{one.estimated_runs} of {one.runs}",
            str(one.same_rows),
        ]
        for one in found
    ]
    write_table(["query", "exact ms", "Aqua ms", "gain", "served", "right"], lines, [True] * 6)


if __name__ == "__main__":
    main()
