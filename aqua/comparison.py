"""Holding an answer against the warehouse's own."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from aqua.answer import Bounds, Row

# Sums of floating-point numbers depend on the order in which they were added.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    same_rows: bool  # apart from the values of estimated cells, and rows marked as uncertain
    intervals: int = 0  # of non-zero width
    held: int = 0  # of those intervals
    promised: float = 0.0  # the widest half-width, relative to its estimate
    actual: float = 0.0  # the largest error, likewise


def compare(
    rows: Sequence[Row],
    bounds: Sequence[Bounds],
    truth: Sequence[Row],
    uncertain: Collection[int] = (),
) -> Comparison:
    """An uncertain row may be extra, or stand where a true one should."""
    bounds = bounds or [(None,) * len(row) for row in rows]
    partners = paired(rows, bounds, truth)
    extra = {position for position, partner in enumerate(partners) if partner is None}
    same = extra <= set(uncertain) and len(truth) <= len(rows)
    margins, errors, held = [], [], 0
    for row, cells, partner in zip(rows, bounds, partners, strict=True):
        for value, ends, true in zip(row, cells, partner, strict=True) if partner else ():
            if ends is None or ends[0] == ends[1] or true is None:
                same &= _equal(value, true)
            else:
                size = abs(float(value)) or math.nan
                margins.append(float(max(ends[1] - value, value - ends[0])) / size)
                errors.append(abs(float(value - true)) / size)
                held += ends[0] <= true <= ends[1] or _equal(value, true)
    return Comparison(same, len(margins), held, max(margins, default=0.0), max(errors, default=0.0))


def paired(rows: Sequence[Row], bounds: Sequence[Bounds], truth: Sequence[Row]) -> list[Row | None]:
    """Each row's true one. They are paired by the cells that were not estimated, then by size."""
    estimated = [any(column) for column in zip(*bounds, strict=True)]

    def is_number(value: Any, is_estimated: bool) -> bool:
        return is_estimated or isinstance(value, float)

    def key(row: Row) -> Hashable:
        return repr([v for v, e in zip(row, estimated, strict=False) if not is_number(v, e)])

    def size(row: Row) -> list[float]:
        cells = sorted(zip(row, estimated, strict=False), key=lambda cell: cell[1])
        return [float(v) if v and v == v else 0.0 for v, e in cells if is_number(v, e)]

    waiting = defaultdict(list)
    for row in sorted(truth, key=size, reverse=True):
        waiting[key(row)].append(row)
    partners: list[Row | None] = [None] * len(rows)
    for position in sorted(range(len(rows)), key=lambda position: size(rows[position])):
        if candidates := waiting[key(rows[position])]:
            partners[position] = candidates.pop()
    return partners


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_ROUNDING) or (
            math.isnan(one) and math.isnan(other)
        )
    return bool(one == other)
