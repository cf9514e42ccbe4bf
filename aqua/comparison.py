"""Holding an answer against the warehouse's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aqua.answer import Bounds, Row

# Sums of floating-point numbers depend on the order in which they were added.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    same_rows: bool  # apart from the values of estimated cells
    intervals: int = 0  # of non-zero width
    held: int = 0  # of those intervals
    promised: float = 0.0  # the widest half-width, relative to its estimate
    actual: float = 0.0  # the largest error, likewise


def compare(rows: Sequence[Row], bounds: Sequence[Bounds], truth: Sequence[Row]) -> Comparison:
    """Rows are paired by the cells that were not estimated, and beyond that by size."""
    if len(rows) != len(truth):
        return Comparison(same_rows=False)
    bounds = bounds or [(None,) * len(row) for row in rows]
    same, margins, errors, held = True, [], [], 0
    for paired in zip(rows, bounds, aligned(rows, bounds, truth), strict=True):
        for value, ends, true in zip(*paired, strict=True):
            if ends is None or ends[0] == ends[1] or true is None:
                same &= _equal(value, true)
            else:
                size = abs(float(value)) or math.nan
                margins.append(float(max(ends[1] - value, value - ends[0])) / size)
                errors.append(abs(float(value - true)) / size)
                held += ends[0] <= true <= ends[1]
    return Comparison(same, len(margins), held, max(margins, default=0.0), max(errors, default=0.0))


def aligned(rows: Sequence[Row], bounds: Sequence[Bounds], truth: Sequence[Row]) -> list[Row]:
    """The true rows in the order of their estimates, if they are as many."""
    if len(rows) != len(truth):
        return list(truth)
    estimated = [any(column) for column in zip(*bounds, strict=True)]
    ours, theirs = (_in_key_order(some, estimated) for some in (rows, truth))
    return [truth[j] for _, j in sorted(zip(ours, theirs, strict=True))]


def _in_key_order(rows: Sequence[Row], estimated: Sequence[bool]) -> list[int]:
    def key(position: int) -> tuple[list[str], list[float], list[float]]:
        cells = [value for value, skip in zip(rows[position], estimated, strict=True) if not skip]
        floats = [value for value in cells if isinstance(value, float) and value == value]
        sizes = [float(v or 0) for v, used in zip(rows[position], estimated, strict=True) if used]
        return [repr(value) for value in cells if not isinstance(value, float)], floats, sizes

    return sorted(range(len(rows)), key=key)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_ROUNDING) or (
            math.isnan(one) and math.isnan(other)
        )
    return bool(one == other)
