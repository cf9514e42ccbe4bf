"""What all six classes share."""

import numpy as np
import pytest

import synopses as s

VALUES = np.random.default_rng(0).zipf(1.3, 20_000)
KINDS = [s.UniformSampler, s.CongressionalSampler, s.DistinctSampler]
KINDS += [s.HyperLogLog, s.CountMin, s.BloomFilter]


def _made(kind, values, **options):
    options |= {"by": ["odd"]} if kind is s.CongressionalSampler else {}
    synopsis = kind.for_error(0.05, **options)
    is_sampler = kind.__name__.endswith("Sampler")
    synopsis.update({"value": values, "odd": values % 2} if is_sampler else values)
    return synopsis


def _estimate(synopsis):
    if isinstance(synopsis, s.BloomFilter):
        return synopsis.estimate(1)
    return synopsis.estimate(*[1] * isinstance(synopsis, s.CountMin), confidence=0.999)


@pytest.mark.parametrize("kind", KINDS)
def test_a_merge_bounds_the_whole_stream(kind):
    merged = _made(kind, VALUES[:0])
    for part in np.array_split(VALUES, 3):
        merged.merge(kind.from_bytes(_made(kind, part).to_bytes()))
    truths = {s.CountMin: (VALUES == 1).sum(), s.BloomFilter: 1}
    truths |= dict.fromkeys([s.HyperLogLog, s.DistinctSampler], len(np.unique(VALUES)))
    value, low, high = _estimate(merged)
    assert low <= truths.get(kind, len(VALUES)) <= high <= 1.1 * value


@pytest.mark.parametrize("kind", KINDS)
def test_bytes_restore_it_and_it_goes_on(kind):
    original, more = _made(kind, VALUES[:9_000]), _made(kind, VALUES[9_000:])
    restored = kind.from_bytes(original.to_bytes())
    for one in (original, restored):
        one.merge(more)
    assert _estimate(restored) == _estimate(original)
    assert restored.to_bytes() == original.to_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_one_estimates_nothing(kind):
    assert _estimate(kind.from_bytes(_made(kind, VALUES[:0]).to_bytes())) == (0, 0, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_mismatches_are_refused(kind):
    one, other_kind = _made(kind, VALUES), KINDS[KINDS.index(kind) - 1]
    data = one.to_bytes()
    for action, message in [
        (lambda: one.merge(_made(kind, VALUES, seed=1)), "seed is 0 here, 1 there"),
        (lambda: one.merge(kind.for_error(0.05, family="other")), "family"),
        (lambda: one.merge(_made(other_kind, VALUES)), "cannot merge a"),
        (lambda: kind.for_error(0), "between 0 and 1"),
        (lambda: other_kind.from_bytes(data), f"are a {kind.__name__}"),
        (lambda: kind.from_bytes(data[:4] + b"\2" + data[5:]), "format 2"),
        (lambda: kind.from_bytes(data[:-30]), "damaged"),
        (lambda: kind.from_bytes(b""), "not a synopsis"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            action()
