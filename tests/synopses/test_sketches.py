"""HyperLogLog, Count-Min and Bloom filters on streams."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import mmh3
import numpy as np
import pyarrow as pa
import pytest

from synopses import BloomFilter, CountMin, HyperLogLog
from synopses.hashing import of_words


def _filled(synopsis, *batches):
    for batch in batches:
        synopsis.update(batch)
    return synopsis


def test_words_hash_as_mmh3_does():
    words = np.array([0, 1, -1, 2**63 - 1, -(2**63), 123456789])
    digests = b"".join(mmh3.mmh3_x64_128_digest(word.tobytes(), 2**32 - 5) for word in words)
    assert of_words(words, 2**32 - 5).T.tobytes() == digests


@pytest.mark.parametrize(
    "batches",
    [
        ([1], [1.0], [True], [Decimal("1.00")], [Decimal(1)], np.ones(1, np.uint8), [1, None]),
        ([-3], np.array([-3], np.int16), np.array([-3], np.float32), pa.chunked_array([[-3]])),
        ([0.0], [-0.0], [0]),
        ([1.1], [Decimal("1.1")], [Decimal("1.100")]),
        ([np.nan], [-np.nan]),
        ([2**63], np.array([2**63], np.uint64), [2.0**63], [Decimal(2**63)]),
        ([2**53 + 1], [Decimal(2**53 + 1)], pa.array([Decimal(2**53 + 1)], pa.decimal128(30, 2))),
        ([2**70 + 1], [Decimal(2**70 + 1)]),
        (["a\0b"], np.array(["a\0b"])),
        (["é"], np.array(["é"]), pa.array(["é"]).dictionary_encode(), iter(["é"])),
        ([UUID(int=5)], [UUID(int=5)]),
        (
            [date(2026, 1, 2)],
            [datetime(2026, 1, 2, tzinfo=UTC)],
            [datetime(2026, 1, 2, 3, tzinfo=timezone(timedelta(hours=3)))],
            np.array(["2026-01-02"], "datetime64[ns]"),
        ),
    ],
)
def test_equal_values_count_once(batches):
    assert round(_filled(HyperLogLog(), *batches, [], [None]).estimate().value) == 1


def test_different_values_count_apart():
    batches = [1], ["1"], [1.5], [date(1970, 1, 1)], [0], [2**53], [2**53 + 1], [""]
    batches += (
        [-1],
        [2**64 - 1],
        [3, 2.5, Decimal("4.5")],
        [date(2020, 1, 1), datetime(2020, 1, 1, 5)],
    )
    batches += ([Decimal("1234567890123456789.01") + i for i in range(3)],)
    assert round(_filled(HyperLogLog(), *batches).estimate().value) == sum(map(len, batches))


@pytest.mark.parametrize("batch", ["text", [1, "a"], [[1]], {"a": [1]}, 5, [object()]])
def test_a_bad_batch_is_refused(batch):
    with pytest.raises(TypeError, match=r"batch|cannot be hashed"):
        HyperLogLog().update(batch)


@pytest.mark.parametrize("count", [1, 30, 1_000, 11_000, 14_000, 50_000, 400_000])
def test_hyperloglog_is_within_one_percent_and_its_bounds_hold(count):
    found = [_filled(HyperLogLog(seed=seed), np.arange(count)).estimate() for seed in range(60)]
    assert np.sqrt(np.mean([(one.value / count - 1) ** 2 for one in found])) <= 0.01
    assert np.mean([one.low <= count <= one.high for one in found]) >= 0.9


def test_planes_give_the_same_registers():
    direct, planes = HyperLogLog(8), HyperLogLog(8)
    direct.registers[[0, 70, 255]] = 3, 1, 9
    pairs = np.array([(3, 0), (2, 0), (1, 70), (9, 255)])
    planes.add_planes(pairs @ [256, 1] // 64, np.uint64(1) << (pairs[:, 1] % 64).astype(np.uint64))
    assert (planes.registers == direct.registers).all()


def test_count_min_never_undercounts_and_finds_the_most_frequent():
    stream = np.random.default_rng(0).zipf(1.2, 300_000)
    sketch = _filled(CountMin.for_error(0.001), *np.array_split(stream, 7))
    values, counts = (part[:3000] for part in np.unique(stream, return_counts=True))
    estimates, low, high = np.array([*map(sketch.estimate, values)]).T
    assert (estimates >= counts).all()
    assert (high == estimates).all()
    assert np.mean(low <= counts) >= 0.94
    assert (high - low).max() <= 0.001 * len(stream)
    assert [value for value, _ in sketch.most_frequent(5)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("error", [0.2, 0.01, 0.001])
@pytest.mark.parametrize("capacity", [300, 100_000])
def test_bloom_has_no_false_negatives_and_few_false_positives(error, capacity):
    bloom = _filled(BloomFilter.for_error(error, capacity), np.arange(capacity))
    assert bloom.might_contain(np.arange(capacity)).all()
    passing = bloom.might_contain(capacity + np.arange(1_000_000)).mean()
    assert passing <= 1.2 * error
    assert passing == pytest.approx(bloom.error(), rel=0.2)


def test_bloom_uses_every_bit_of_a_filter_past_two_to_the_31():
    bloom = _filled(BloomFilter(2**25), np.arange(2_000))  # of 2**33 bits, mostly never touched
    used = np.flatnonzero(bloom.words[:, 0])
    assert np.histogram(used, 4, (0, 2**25))[0].min() > 400
