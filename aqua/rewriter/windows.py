"""Windows over estimated groups. Each value is a weighted sum across groups, or a rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import has_aggregate
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.frames import Evaluator, Frame, Mask, Positions, Value, bracket
from synopses.estimates import Bracket, Estimate
from synopses.intervals import Array, Interval

# The work grows with the square of the groups.
MOST_GROUPS = 2_000
# A value that depends on the order of estimates stands only if twice their intervals agree on it.
_SURE_ORDER = 2.0**2

_RANKS = {"row_number", "rank", "dense_rank"}
_SHIFTS = {"lag": -1, "lead": 1}
_OVER_FRAMES = {"sum", "avg", "mean", "count", "count_star", "first_value", "last_value"}


class SortKey(NamedTuple):
    evaluate: Callable[[Frame], Bracket]
    may_be_null: Callable[[Frame], Mask]
    is_exact: bool
    is_descending: bool = False
    nulls_first: bool = False
    is_strict: bool = True

    def ascending(self, frame: Frame) -> Bracket:
        """Numbers that rise along the order. An end that is not known is infinite."""
        found = self.evaluate(frame)
        found = Bracket.point(0.0) - found if self.is_descending else found
        null = -np.inf if self.nulls_first else np.inf
        value = np.where(np.isnan(found.value), null, found.value)
        unknown = np.isnan(found.ends.magnitude + found.value)
        ends = found.ends.replaced(unknown, Interval(-np.inf, np.inf))
        return Bracket(value, ends.replaced(unknown & frame.whole, Interval.point(value)))


def in_order(columns: Sequence[Array]) -> Positions:
    return np.lexsort(columns[::-1])


class _Layout(NamedTuple):
    """Each is a matrix that says how the group of a row stands to the group of a column."""

    together: Mask  # in one partition
    distance: Array  # how many rows later
    peers_apart: Array  # how many sets of peers later


class Window:
    def __init__(
        self,
        node: exp.Window,
        partition: Evaluator,
        keys: list[SortKey],
        compile_: Callable[[exp.Expr], Evaluator],
    ) -> None:
        self._name, arguments = node.this.name.lower(), node.this.expressions
        self._partition, self._keys = partition, keys
        is_plain = not any(isinstance(one, exp.Distinct | exp.Order) for one in arguments)
        if not is_plain or self._name not in {*_RANKS, *_SHIFTS, *_OVER_FRAMES}:
            raise unsupported(f"{self._name.upper()} over aggregates")
        self._argument = compile_(arguments[0] if arguments else trees.integer(1))
        if any(map(has_aggregate, arguments[1:])):
            raise unsupported(f"{self._name.upper()} with an aggregate as its default")
        has_default = len(arguments) > 2 and not isinstance(arguments[2], exp.Null)
        self._default = compile_(arguments[2]) if has_default else None
        self._by_rows, self._first, self._last = _extent(node.args.get("spec"))
        if self._name in _SHIFTS:
            shift = _SHIFTS[self._name] * (_whole_number(arguments[1]) if arguments[1:] else 1)
            self._by_rows, self._first, self._last = True, shift, shift

    def __call__(self, frame: Frame) -> Value:
        if self._name in _RANKS:
            return self._rank(frame)
        weights = self._weights(frame)
        value, counts = self._argument(frame), weights.sum(axis=0)
        if self._name.startswith("count"):  # an estimate that has an interval is not NULL
            value = Estimate.known(1 + 0 * bracket(value, frame).ends.magnitude)
        elif self._name in ("avg", "mean"):
            weights = weights / np.maximum(counts, 1)
        low, high = self._ahead(frame.times(_SURE_ORDER))
        is_sure = np.array_equal(low, high)
        missing = np.nan if self._default is None else frame.spread(self._default(frame).value)
        missing = 0.0 if self._name.startswith("count") else missing
        added = Estimate.known(np.where(counts > 0, 0.0, missing) if is_sure else np.nan)
        if isinstance(value, Estimate) and frame.independent:
            return value.summed(weights, frame.noise) + added
        found = bracket(value, frame).through(lambda x: frame.spread(x) @ weights)
        return found + bracket(added, frame)

    def nulls(self, frame: Frame) -> Mask:
        never = self._name in _RANKS or self._name.startswith("count") or self._default
        return np.zeros(len(frame), bool) if never else self._weights(frame).sum(axis=0) == 0

    def _layout(self, frame: Frame) -> _Layout:
        if len(frame) > MOST_GROUPS:
            raise Decline(f"a window over more than {MOST_GROUPS:,} groups cannot be estimated")
        part = frame.spread(self._partition(frame).value)
        columns = np.array([part, *(key.ascending(frame).value for key in self._keys)])
        order = in_order(list(columns))
        row, peer = np.empty((2, len(frame)))
        row[order] = np.arange(len(frame))
        peer[order] = np.cumsum([0, *(columns[:, order[1:]] != columns[:, order[:-1]]).any(axis=0)])
        return _Layout(np.equal.outer(part, part), *(np.subtract.outer(x, x) for x in (row, peer)))

    def _weights(self, frame: Frame) -> Array:
        together, distance, peers_apart = self._layout(frame)
        offset = distance if self._by_rows else peers_apart
        inside = together & (offset >= self._first) & (offset <= self._last)
        if self._name.endswith("_value"):
            signed = np.where(
                inside, distance if self._name == "first_value" else -distance, np.inf
            )
            inside &= signed == signed.min(axis=0)
        return inside.astype(float)

    def _rank(self, frame: Frame) -> Bracket:
        together, distance, peers_apart = self._layout(frame)
        before = together & ((distance if self._name == "row_number" else peers_apart) < 0)
        value = 1.0 + before.sum(axis=0)
        if self._name == "dense_rank":
            value = 1.0 - np.where(together, peers_apart, 0).min(axis=0)
        low, high = self._ahead(frame)
        ahead = (together & (distance < 0)).sum(axis=0)
        ends = Interval(value - (ahead - low), value + (high - ahead))
        return Bracket(value, ends.replaced(low == high, Interval.point(value)))

    def _ahead(self, frame: Frame) -> tuple[Array, Array]:
        """How many groups surely come before each, and how many may, as far as estimates decide."""
        leading = next((i for i, key in enumerate(self._keys) if not key.is_exact), None)
        if leading is None:
            return np.zeros(len(frame)), np.zeros(len(frame))
        together, distance, _ = self._layout(frame)
        tied = together & (distance != 0)
        for key in self._keys[:leading]:
            tied &= np.equal.outer(*[key.ascending(frame).value] * 2)
        ends = self._keys[leading].ascending(frame).ends
        blank = self._keys[leading].may_be_null(frame)
        below = np.less.outer(ends.high, ends.low) & ~np.logical_or.outer(blank, blank)
        doubtful = tied & ~below & ~below.T
        surely = (together & (distance < 0) & ~doubtful).sum(axis=0)
        return surely, surely + doubtful.sum(axis=0)


def _extent(spec: exp.WindowSpec | None) -> tuple[bool, float, float]:
    """Whether a frame counts rows or sets of peers, and its first and last offsets."""
    if spec is None:
        return False, -np.inf, 0
    kind, offsets = spec.text("kind").upper(), []
    for end in ("start", "end"):
        value = spec.args.get(end) or "CURRENT ROW"
        if isinstance(value, str):
            size = np.inf if value.upper() == "UNBOUNDED" else 0
        elif kind == "RANGE":
            raise unsupported("a window over a RANGE of values")
        else:
            size = _whole_number(value)
        offsets.append(-size if spec.text(f"{end}_side").upper() == "PRECEDING" else size)
    if spec.args.get("exclude"):
        raise unsupported("a window with EXCLUDE")
    return kind == "ROWS", offsets[0], offsets[1]


def _whole_number(node: exp.Expr) -> int:
    if not (node := trees.bare(node)).is_int:
        raise unsupported("a window whose offset is not a plain number")
    return int(node.to_py())
