"""The accuracy of the sketches, in streams and in the warehouse."""

import numpy as np

import aqua
from aqua.cli.output import write_table
from synopses import BloomFilter, HyperLogLog

COUNTS = (1, 10, 100, 1_000, 12_000, 40_000, 100_000, 10**6, 10**7, 10**8)
KEYS, PROBES = 1_000_000, 10_000_000


def streamed_counts(seed: int, most: int) -> list[float]:
    sketch, found, start = HyperLogLog(seed=seed), list[float](), 0
    for count in (count for count in COUNTS if count <= most):
        for first in range(start, count, 10**6):
            sketch.update(np.arange(first, min(first + 10**6, count)))
        found, start = [*found, sketch.estimate().value], count
    return found


def warehouse_counts(count: int, seeds: int) -> list[float]:
    with aqua.connect(min_gain=0) as connection:
        connection.execute("CREATE TABLE t AS SELECT i::INT AS k FROM range(?) r(i)", [count])
        connection.execute("INSERT INTO t VALUES (0)")  # so that it is not a key
        found: list[float] = []
        for seed in range(seeds):
            connection.execute(f"DROP SYNOPSIS IF EXISTS s; SET aqua.seed = {seed}")
            connection.execute("CREATE SYNOPSIS s ON t USING hll(k)")
            answer = connection.answer("SELECT count(DISTINCT k) FROM t ERROR WITHIN 50%")
            found += [] if answer.exact else next(answer.rows)
    return found


def false_positives(error: float) -> list[float]:
    """On sequential keys, as a multiple of the rate asked for. No key may be denied."""
    bloom = BloomFilter.for_error(error, KEYS)
    bloom.update(np.arange(KEYS))
    assert bloom.might_contain(np.arange(KEYS)).all()
    with aqua.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT i AS k FROM range(?) r(i)", [KEYS])
        connection.execute(f"CREATE SYNOPSIS s ON t USING bloom(k) WITH (error = {error})")
        passing = "SELECT avg(might_contain('s', i)::INT) FROM range(?, ?) r(i)"
        assert connection.execute(passing, [0, KEYS]).fetchall() == [(1,)]
        [(share,)] = connection.execute(passing, [KEYS, KEYS + PROBES]).fetchall()
    return [bloom.might_contain(KEYS + np.arange(PROBES)).mean() / error, share / error]


def _rms(found: list[float], count: int) -> str:
    return f"{np.sqrt(np.mean((np.array(found) / count - 1) ** 2)):.2%}" if found else "exact"


def main() -> None:
    streams = [streamed_counts(seed, 10**8 if seed < 30 else 10**6) for seed in range(200)]
    lines = [
        [
            f"{count:,}",
            _rms([one[at] for one in streams if at < len(one)], count),
            _rms(warehouse_counts(count, 30 if count > 10**6 else 200), count),
        ]
        for at, count in enumerate(COUNTS)
    ]
    write_table(["values", "RMS error in a stream", "in the warehouse"], lines, [True] * 3)
    lines = [[f"{e:g}", *(f"{x:.2f}" for x in false_positives(e))] for e in (0.1, 0.01, 1e-3, 1e-4)]
    write_table(["rate asked", "multiple in a stream", "in the warehouse"], lines, [True] * 3)


if __name__ == "__main__":
    main()
