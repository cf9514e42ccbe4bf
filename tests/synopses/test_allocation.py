import numpy as np

from synopses.allocation import all_groupings, congress, tail_doublings, uneven_groupings

CODES = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)])


def test_every_group_of_every_grouping_gets_about_an_even_share():
    counts = np.random.default_rng(0).lognormal(8, 3, len(CODES))
    groupings = all_groupings(3, 3)
    boosted = counts * 2.0 ** congress(CODES, counts, groupings)
    for grouping in groupings:
        _, group = np.unique(CODES[:, grouping], axis=0, return_inverse=True)
        shares = np.bincount(group, boosted)
        assert shares.min() >= counts.sum() / len(shares) / np.sqrt(2)


def test_a_rare_pair_of_common_values_is_found():
    counts = np.where((CODES[:, 0] == 1) & (CODES[:, 2] == 1), 10.0, 1000.0)
    assert uneven_groupings(CODES, counts, most_groups=100) == [(0, 2)]
    assert uneven_groupings(CODES, np.ones(len(CODES)), most_groups=100) == []


def test_only_a_costly_tail_is_shortened():
    light, heavy = np.array([0.99, 0.01]), np.array([0.8, 0, 0, 0, 0.2])
    assert tail_doublings([light, heavy], rate=0.01) == [0, 3]
