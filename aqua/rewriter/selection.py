"""Choosing and sorting a result's rows, where HAVING, ORDER BY and LIMIT look at estimates.

A group that may pass a HAVING is returned, so that none goes missing. It is marked unless it surely
passes, as is a row that a LIMIT keeps while its interval overlaps one that was cut off.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aqua import trees
from aqua.rewriter import truths
from aqua.rewriter.block import Block, has_aggregate
from aqua.rewriter.decline import unsupported
from aqua.rewriter.formulas import Formula, Formulas, reads_bounds
from aqua.rewriter.frames import Frame, Mask, Positions
from aqua.rewriter.windows import in_order
from synopses.intervals import Array

# Many groups are held against one cut-off, so each is judged on a wider interval than is shown.
_CAUTION = 1.5**2
# A group within so many variances' worth of the cut-off could have been chosen by luck.
_CONTENDING = 2.5**2


class Selection(NamedTuple):
    frame: Frame  # the groups that windows see
    groups: Positions  # where each of those was in the frame given
    kept: Positions  # in `frame`, in order
    uncertain: Mask  # for each kept
    contenders: int  # the groups that could have been kept


class Selector:
    def __init__(self, block: Block, formulas: Formulas, *, is_sorted: bool) -> None:
        """`is_sorted` if groups can arrive in the order of an ORDER BY that has only keys."""
        if any(map(reads_bounds, (*block.having, *block.qualify, *block.order))):
            raise unsupported("a filter or sort on a bound")
        self._block, self._has_windows = block, block.has_windows
        self._having, self._qualify = (
            formulas.condition(trees.all_of(tests)) if tests else None
            for tests in (block.having, block.qualify)
        )
        self.sorts = not is_sorted or any(map(has_aggregate, block.order))
        self._keys = [formulas.sort_key(item) for item in block.order] if self.sorts else []
        self._leading = next((i for i, key in enumerate(self._keys) if not key.is_exact), None)
        is_top = self._leading == 0 and block.limit is not None
        # Whether a group that was not seen could be shown not to matter.
        self.can_exclude = (bool(block.having) or is_top) and not (
            self._has_windows and not block.having
        )

    def select(self, frame: Frame, unseen: Frame | None, target: float) -> Selection | None:
        """None if the sample cannot settle it. `unseen` stands for any group that it lacks."""
        found = self._select(frame, unseen, target)
        return None if found and self._block.must_be_sure and found.uncertain.any() else found

    def _select(self, frame: Frame, unseen: Frame | None, target: float) -> Selection | None:
        block, groups = self._block, np.arange(len(frame))
        if block.ceiling and (unseen or len(frame) > block.ceiling):
            return None
        if not (self._having or self._keys or self._has_windows or block.is_cut):
            return None if unseen else Selection(frame, groups, groups, groups < 0, 0)
        sure, possible = _passing(self._having, frame, _CAUTION)
        contenders = _passing(self._having, frame, _CONTENDING)[1]
        if unseen and not _passing(self._having, unseen, 1.0)[1].any():
            unseen = None
        if self._has_windows:
            if unseen or (sure != possible).any() or not sure.any():
                return None
            frame = frame.take(groups := groups[sure])
            sure, possible = _passing(self._qualify, frame, _CAUTION)
            contenders = _passing(self._qualify, frame, _CONTENDING)[1]

        rows = np.flatnonzero(possible)
        keys = [key.ascending(frame.times(_CAUTION)) for key in self._keys]
        if keys:
            rows = rows[in_order([np.asarray(key.value)[rows] for key in keys])]
        stop = len(rows) if block.limit is None else block.offset + block.limit
        before, kept, after = rows[: block.offset], rows[block.offset : stop], rows[stop:]
        uncertain = ~sure[kept]
        if not sure[before].all():
            return None
        for key in self._keys[self._leading :] if self._leading is not None else ():
            # A key that may be NULL is harmless only if that would put a row that is cut off later.
            is_harmless = key.is_strict and not key.nulls_first
            if key.may_be_null(frame)[rows[:stop] if is_harmless else rows].any() or (
                unseen and not is_harmless
            ):
                return None
        if self._leading is None or not len(kept) or not (len(before) or len(after) or unseen):
            count = int(contenders.sum()) - len(before) - len(after)
            return None if unseen else Selection(frame, groups, kept, uncertain, count)

        prefix = np.array([key.value for key in keys[: self._leading]]).reshape(-1, len(frame))
        lead = keys[self._leading]
        value, low, high = (frame.spread(x) for x in (lead.value, lead.ends.low, lead.ends.high))
        if unseen:
            floor = self._keys[0].ascending(unseen).ends.low
            if self._leading or len(rows) < stop or not np.all(floor > high[kept[-1]]):
                return None
        count = len(kept)
        for others, edge, sign in ((after, kept[-1], 1), (before, kept[0], -1)):
            tied = (prefix == prefix[:, [edge]]).all(axis=0)
            near, far = (low, high) if sign > 0 else (-high, -low)
            rivals = _rivals(others[tied[others]], near, far[kept[tied[kept]]])
            if len(rivals):
                best = near[rivals].min()
                # A row that is cut off cannot be marked, so it must be at worst near the cut-off.
                if not sign * value[edge] - best <= 2 * target * abs(value[edge]):
                    return None
                uncertain |= tied[kept] & (far[kept] >= best)
                count += len(rivals)
        return Selection(frame, groups, kept, uncertain, count)


def _passing(condition: Formula | None, frame: Frame, caution: float) -> tuple[Mask, Mask]:
    """The groups that surely pass, and those that may."""
    if condition is None:
        return (everything := np.ones(len(frame), bool)), everything
    truth = condition.bracket(frame.times(caution))
    sure, possible = (
        np.broadcast_to(f(truth), len(frame)) for f in (truths.surely, truths.possibly)
    )
    blank = condition.may_be_null(frame)
    return sure & ~blank, possible if condition.is_strict else possible | blank


def _rivals(others: Positions, near: Array, kept_far: Array) -> Positions:
    return np.asarray(others[near[others] <= kept_far.max()])
