"""Sorting rows into bands by how far they reach into a heavy tail.

A row within every column's threshold is in band 0, one within twice each threshold in band 1, and
so on. A row's band is added to its boost.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Facts
from aqua.catalog.survey import Glimpse
from aqua.warehouse.base import Warehouse
from synopses.allocation import MOST_BOOST, first_threshold, tail_doublings
from synopses.intervals import Array


def thresholds(
    warehouse: Warehouse, glimpse: Glimpse, facts: Facts, measures: Iterable[str], rate: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Where the tail begins for each of these columns: those that have one, and those yet to."""
    peaks = {name: np.abs(facts.ranges[name]).max() for name in measures if name in facts.ranges}
    if not peaks:
        return {}, {}
    outputs: list[exp.Expr] = []
    for name in peaks:
        size = exp.case().when(_size(name) < trees.real(1e300), _size(name))
        typical = exp.Median(this=trees.call("nullif", size, trees.integer(0)))
        outputs += typical, exp.Sum(this=size) / trees.count()
    [found] = warehouse.query(trees.select(outputs, glimpse.source))

    every = {}
    for (name, peak), median, mean in zip(peaks.items(), found[::2], found[1::2], strict=True):
        # With nothing but zeros in the glimpse, any other value is rare.
        start = first_threshold(median, mean) if median else peak / 2**MOST_BOOST
        if 0 < start < np.inf:
            every[name] = float(start)
    starts = {name: start for name, start in every.items() if not peaks[name] <= start}
    tails = [_tail(warehouse, glimpse, name, start) for name, start in starts.items()]
    raised = zip(starts.items(), tail_doublings(tails, rate), strict=True)
    every |= {name: start * 2**doublings for (name, start), doublings in raised}
    # A column that rises with time would reach its tail by itself.
    growing = {*facts.clustered, *(name for key in facts.keys for name in key)}
    starts = {name: start for name, start in every.items() if not peaks[name] <= start}
    return starts, {name: every[name] for name in every if name not in {*starts, *growing}}


def band(starts: Mapping[str, float], table: str | None = None) -> exp.Expr:
    if not starts:
        return trees.integer(0)
    ratios = [_size(name, table) / trees.real(start) for name, start in starts.items()]
    reach = trees.call("greatest", trees.real(1), *ratios)
    capped = trees.call("least", reach, trees.real(2.0**MOST_BOOST))
    return exp.cast(exp.Ceil(this=trees.log2(capped)), "INT")


def _size(name: str, table: str | None = None) -> exp.Expr:
    return exp.Abs(this=trees.double(trees.column(name, table)))


def _tail(warehouse: Warehouse, glimpse: Glimpse, name: str, start: float) -> Array:
    key = band({name: start})
    found = warehouse.query(trees.select([key, trees.count()], glimpse.source, group_by=[key]))
    bands, counts = np.array(found).T
    return np.bincount(bands, counts) / glimpse.rows
