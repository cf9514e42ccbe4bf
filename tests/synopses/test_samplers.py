"""Samples of streams."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from synopses import CongressionalSampler, DistinctSampler, UniformSampler


def _fed(sampler, table, batches=4):
    for batch in table.to_batches(len(table) // batches + 1):
        sampler.update(batch)
    return sampler


def _held(found, truth):
    return np.mean([one.low <= truth <= one.high for one in found])


def test_uniform_meets_its_error_within_its_size():
    x = np.random.default_rng(0).lognormal(size=40_000)
    table, where = pa.table({"x": x}), pc.field("x") > 1
    samplers = [_fed(UniformSampler.for_error(0.1, share=0.5, seed=s), table) for s in range(60)]
    counts = [one.estimate(where=where) for one in samplers]
    assert all(len(one.rows) <= one.size for one in samplers)
    assert np.median([one.high / one.value for one in counts]) <= 1.1
    assert _held(counts, (x > 1).sum()) >= 0.9
    assert _held([one.estimate("x") for one in samplers], x.sum()) >= 0.9


def test_identical_streams_merge_with_bounds_that_hold():
    found = []
    for seed in range(60):
        whole, *others = (UniformSampler(400, seed=seed) for _ in range(6))
        for one in (whole, *others):
            one.update({"x": np.ones(5_000)})
        for one in others:
            whole.merge(one)
        found.append(whole.estimate("x"))
    assert _held(found, 30_000) >= 0.9


def test_congressional_keeps_small_groups():
    region = np.repeat(["big", "small", "tiny", None], [60_000, 1_000, 10, 10])
    table = pa.table({"region": region, "kind": np.arange(len(region)) % 2, "x": [2] * len(region)})
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    sampler = _fed(CongressionalSampler(3_000, by=["region", "kind"]), shuffled)
    found = sampler.estimate_by("region", "x")
    assert len(sampler.rows) <= 3_000
    assert found["tiny",] == found[None,] == (20, 20, 20)
    for key, truth in (("big", 120_000), ("small", 2_000)):
        assert truth * 0.8 < found[key,].low <= truth <= found[key,].high < truth * 1.2


@pytest.mark.parametrize("skew", [0, 1, 2])
def test_distinct_bounds_hold_under_filters(skew):
    random, chances = np.random.default_rng(1), np.arange(1.0, 50_001) ** -skew
    values, f = random.choice(50_000, 50_000, p=chances / chances.sum()), random.random(50_000)
    table = pa.table({"value": values, "f": f})
    samplers = [_fed(DistinctSampler(1_500, seed=seed), table) for seed in range(30)]
    assert all(len(one.rows) <= 1_500 for one in samplers)
    for share in (1, 0.5, 0.01):
        found = [one.estimate(where=pc.field("f") < share) for one in samplers]
        assert _held(found, len(np.unique(values[f < share]))) >= 0.87
    errors = [one.estimate().value / len(np.unique(values)) - 1 for one in samplers]
    assert np.abs(errors).mean() < 0.05
