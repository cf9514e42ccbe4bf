"""Which rows a sample should favour.

A row's *boost* is how many times its inclusion probability is doubled. Rows of small groups are
boosted so that those groups are estimated as well as large ones, and rows with large values so
that no sum hangs on whether a few of them were drawn.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from synopses.intervals import Array

Integers = NDArray[np.int64]
Grouping = tuple[int, ...]  # positions of columns

MOST_BOOST = 30

# A grouping is worth favouring unasked when some group of it is this far below an even share.
RARE = 6.0
# The most that one column's large values, and all columns' together, may add to a sample.
_ONE_TAIL, _ALL_TAILS = 1 / 3, 2 / 3


def all_groupings(columns: int, widest: int) -> list[Grouping]:
    return [one for size in range(1, widest + 1) for one in combinations(range(columns), size)]


def congress(codes: Integers, counts: Array, groupings: Iterable[Grouping]) -> Integers:
    """Each stratum's boost: what it needs for an even share under its most demanding grouping.

    A stratum is a row of `codes`, with a number for its value in each column. The rule is that of
    Acharya, Gibbons and Poosala (2000), rounded to a power of two.
    """
    factors = np.ones(len(counts))
    for grouping in groupings:
        factors = np.maximum(factors, _shortfall(codes, counts, grouping)[0])
    boosts: Integers = np.minimum(np.rint(np.log2(factors)), MOST_BOOST).astype(np.int64)
    return boosts


def uneven_groupings(codes: Integers, counts: Array, most_groups: float) -> list[Grouping]:
    """The columns with rare values, and the pairs whose rare combinations those do not explain."""
    found, alone = [], {}
    for grouping in all_groupings(codes.shape[1], widest=2):
        factors, groups = _shortfall(codes, counts, grouping)
        explained = np.ones(len(counts))
        if len(grouping) == 1:
            alone[grouping[0]] = np.maximum(factors, 1.0)
        else:
            explained = alone[grouping[0]] * alone[grouping[1]]
        if groups <= most_groups and (factors >= RARE * explained).any():
            found.append(grouping)
    return found


def _shortfall(codes: Integers, counts: Array, grouping: Grouping) -> tuple[Array, int]:
    """How many times smaller than the average each stratum's group is, and how many there are."""
    _, group = np.unique(codes[:, grouping], axis=0, return_inverse=True)
    sizes = np.bincount(group, counts)
    return sizes.mean() / sizes[group], len(sizes)


def first_threshold(median: float, mean: float) -> float:
    """Where a column's tail begins, from its non-zero magnitudes' median and all their mean."""
    return 4 * min(median, mean)


def tail_doublings(tails: Sequence[Array], rate: float) -> list[int]:
    """How often to double each column's threshold, so that the tails leave room for other rows.

    A tail has the share of the rows in each band: those within the threshold, within twice it, and
    so on.
    """

    def added(column: int) -> float:
        boosts = np.maximum(np.arange(len(tails[column])) - doublings[column], 0)
        return float(tails[column] @ (np.minimum(np.exp2(boosts), 1 / rate) - 1))

    doublings = [0] * len(tails)
    while tails:
        costs = [added(column) for column in range(len(tails))]
        if max(costs) <= _ONE_TAIL and sum(costs) <= _ALL_TAILS:
            break
        doublings[int(np.argmax(costs))] += 1
    return doublings
