"""How fast a stream is taken in, beside datasketch and Apache DataSketches."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import datasketch
import datasketches
import numpy as np

from aqua.cli.output import write_table
from synopses import (
    BloomFilter,
    CongressionalSampler,
    CountMin,
    DistinctSampler,
    HyperLogLog,
    UniformSampler,
)

VALUES = 1_000_000


def _each(update: Callable[[Any], object], values: Any) -> None:
    for value in values:
        update(value)


def main() -> None:
    numbers = np.random.default_rng(0).integers(2**40, size=VALUES)
    batches: list[Any] = [numbers, numbers.tolist(), [f"user-{number}" for number in numbers]]
    groups = numbers % 10
    ways: dict[str, Callable[[Any], object]] = {
        "HyperLogLog": lambda batch: HyperLogLog().update(batch),
        "CountMin": lambda batch: CountMin().update(batch),
        "BloomFilter": lambda batch: BloomFilter.for_error(0.01, VALUES).update(batch),
        "UniformSampler": lambda batch: UniformSampler(10_000).update({"value": batch}),
        "CongressionalSampler": lambda batch: CongressionalSampler(10_000, "group").update(
            {"value": batch, "group": groups}
        ),
        "DistinctSampler": lambda batch: DistinctSampler(10_000).update({"value": batch}),
    }
    work: dict[str, list[Callable[[], object]]] = {
        name: [partial(way, one) for one in batches] for name, way in ways.items()
    }
    # datasketch takes bytes, and making them is not counted against it.
    encoded = [[str(value).encode() for value in batch] for batch in batches[1:]]
    peers = {
        "datasketch HyperLogLogPlusPlus": (datasketch.HyperLogLogPlusPlus(14).update, encoded),
        "DataSketches hll_sketch": (datasketches.hll_sketch(14).update, batches[1:]),
        "DataSketches count_min_sketch": (
            datasketches.count_min_sketch(4, 2**17).update,
            batches[1:],
        ),
    }
    for name, (update, lists) in peers.items():
        work[name] = [partial(_each, update, one) for one in lists]
    # In rounds, so that a slow minute falls on all alike.
    rounds = [
        {name: [timeit.timeit(one, number=1) for one in calls] for name, calls in work.items()}
        for _ in range(5)
    ]
    lines = []
    for name in work:
        rates = VALUES / 1e6 / np.median([one[name] for one in rounds], axis=0)
        lines.append([name, *[""] * (name in peers), *(f"{rate:.1f}" for rate in rates)])
    headings = ["million values a second", "array of integers", "list of integers", "list of text"]
    write_table(headings, lines, [False, True, True, True])


if __name__ == "__main__":
    main()
