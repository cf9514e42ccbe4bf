"""Gibbons's (2001) experiment: distinct counts of a million Zipf rows, from 1% of the space."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

import aqua
from aqua.cli.output import write_table
from benchmarks.data import load, zipf
from synopses import DistinctSampler

ROWS, SEEDS = 1_000_000, range(20)
SKEWS, SHARES = np.arange(0, 4.1, 0.5), (1, 0.5, 0.1, 0.01)

_Found = list[list[tuple[float, float, float] | None]]  # by seed and share


def in_the_warehouse(columns: dict[str, Any]) -> _Found:
    """At the loosest target, so that Aqua gives whatever bounds the sample has."""
    found: _Found = []
    with aqua.connect(min_gain=0) as connection:
        load(connection, "t", columns)
        for seed in SEEDS:
            connection.execute(f"DROP SYNOPSES; SET aqua.seed = {seed}")
            connection.execute("CREATE SYNOPSIS s ON t USING distinct(value) WITH (rate = 0.01)")
            found.append([_asked(connection, share) for share in SHARES])
    return found


def in_a_stream(columns: dict[str, Any]) -> _Found:
    found: _Found = []
    for seed in SEEDS:
        sampler = DistinctSampler(ROWS // 100, seed=seed)
        for part in np.array_split(np.arange(ROWS), 10):
            sampler.update({name: column[part] for name, column in columns.items()})
        found.append([sampler.estimate(where=pc.field("f") < share) for share in SHARES])
    return found


def _asked(connection: aqua.Connection, share: float) -> tuple[float, float, float] | None:
    sql = "SELECT count(DISTINCT value) FROM t"
    # With no filter, the default target makes Aqua read as much of the sample as it needs.
    text = f"{sql} WHERE f < {share} ERROR WITHIN 99%" if share < 1 else sql
    answer = connection.answer(text)
    return None if answer.exact else (next(answer.rows)[0], *(answer.bounds[0][0] or (0, 0)))


def _cells(found: _Found, truths: list[int]) -> list[str]:
    unfiltered = [row[0][0] / truths[0] for row in found if row[0]]
    cells = [f"{np.mean([max(one, 1 / one) for one in unfiltered]):.3f}"]
    for truth, answers in zip(truths, zip(*found, strict=True), strict=True):
        held = [low <= truth <= high for _, low, high in filter(None, answers)]
        cells.append(f"{sum(held)} of {len(held)}")
    return cells


def main() -> None:
    random, lines = np.random.default_rng(0), []
    for skew in SKEWS:
        values, f = zipf(random, skew, ROWS, ROWS), random.random(ROWS)
        truths = [len(np.unique(values[f < share])) for share in SHARES]
        for name, way in (("warehouse", in_the_warehouse), ("stream", in_a_stream)):
            cells = _cells(way({"value": values, "f": f}), truths)
            lines.append([f"{skew:g}", f"{truths[0]:,}", name, *cells])
    held = [f"held at {share:.0%}" for share in SHARES]
    write_table(["skew", "values", "in", "mean ratio error", *held], lines, [True] * 8)


if __name__ == "__main__":
    main()
