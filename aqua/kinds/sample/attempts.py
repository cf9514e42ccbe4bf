"""Reading one level of a sample, and judging whether it answers the query."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from aqua.answer import Answer, Column
from aqua.kinds.base import Result
from aqua.kinds.sample.coverage import Coverage
from aqua.kinds.sample.moments import Moments, Reading
from aqua.kinds.sample.pool import Pool
from aqua.kinds.sample.rows import Rows
from aqua.kinds.sample.values import ValueCounts, ValueRows
from aqua.rewriter.aggregates import Aggregates
from aqua.rewriter.block import as_ref, has_aggregate
from aqua.rewriter.cells import Cells, Measured
from aqua.rewriter.decline import spoken_error, unsupported
from aqua.rewriter.formulas import Formulas
from aqua.rewriter.frames import Frame
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.selection import Selector
from aqua.rewriter.sorting import plain_keys
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.estimates import most_rows, multipliers, rows_for_count
from synopses.intervals import Array
from synopses.levels import LEVELS_PER_HALVING, steps

# Of groups too many to list, only so many of the largest are read, besides those of a LIMIT.
_LARGEST_GROUPS = 2_000
# Under groups = 'likely', a group may be left out if it has under this share of the rows,
# and all that are left out have under this.
_SMALL_GROUP, _SMALL_GROUPS = 0.01, 0.1
# So few rows in the largest group say nothing of its size.
_TOO_FEW = 3


class Attempt(NamedTuple):
    result: Result | None
    needed: int  # the smallest level foreseen to meet the target; negative if none is that large
    rows_seen: int  # in the smallest group that matters
    shortfall: str = ""


@dataclass
class _Evidence:
    """What was read at one level, from which other levels can be foreseen too."""

    level: int
    reading: Reading
    boosts: Array  # the least that a row of each group has, by band
    missing: int | None  # the least boost of a group that may exist unseen
    cut_off: float  # the most units that were seen of a group that was not read
    settings: Settings


class Attempts:
    def __init__(self, known: Knowledge, pool: Pool, columns: Sequence[Column]) -> None:
        block, source = known.block, pool.main
        root, layout = source.root, source.layout
        self._name, self._block, self._pool = pool.name, block, pool
        self.levels, self.first = pool.levels, pool.first

        self._bands = np.array(pool.bands, float)[:, np.newaxis]
        is_one_row = len(block.per) == 1 and as_ref(block.per[0])
        self._unit_rows = 1 if is_one_row else source.unit_rows * pool.overlap
        self._guarded_rows = 1 if source.counts_values else self._unit_rows  # that a unit adds
        counts = (
            ValueCounts(pool.known, has_doubt=source.has_doubt) if source.counts_values else None
        )
        formulas = Formulas(counts or Aggregates(pool.known))
        self.cells = Cells(known, formulas, columns)
        by_strata = source.is_boosted and source.unit is None and not block.branches
        self.coverage = Coverage(known, layout if by_strata else replace(layout, strata=None), root)
        self.selector = Selector(block, formulas, is_sorted=not self.coverage.obstacle)
        if not (formulas.aggregates.ordered or any(formulas.related)):
            raise unsupported("a query with no aggregate of rows")

        self._most_groups = None
        plain = [] if self.selector.sorts else plain_keys(known, columns)
        order: Sequence[exp.Expr] = [] if self.selector.sorts or plain else block.order
        if self.coverage.obstacle:
            self._most_groups = _LARGEST_GROUPS + block.offset + min(block.limit or 0, 10**5)
        self._may_be_whole = by_strata and (bool(layout.strata) or pool.bands[0] > 0)
        self.moments = Moments(
            known,
            ValueRows(known, pool, counts) if counts else Rows(known, pool, formulas.aggregates),
            formulas,
            self.coverage.tags,
            order=order,
            plain_order=plain,
            limit=self._most_groups,
            may_be_whole=self._may_be_whole,
        )
        self._is_ranked = block.is_cut and any(map(has_aggregate, block.order))
        self._write = known.warehouse.sql
        self._slots = lru_cache(maxsize=None)(self._find_slots)

    def at(
        self, level: int, last: int, warehouse: Warehouse, constants: Constants, settings: Settings
    ) -> Attempt:
        """Try a level. Levels up to `last` are foreseen."""
        weight = 1 / self.levels.rate(level)
        floors = self.coverage.floors(warehouse, constants)
        highest = max(one.highest for one in floors)
        whole = self._may_be_whole and weight <= 2 ** (highest + self._bands[0, 0])
        reading = self.moments.read(warehouse, constants, self._slots(level), whole=whole)
        seen = reading.seen
        if seen.max(initial=0) <= _TOO_FEW * self._is_ranked and not (len(seen) and whole):
            shortfall = f"too few rows of {self._name} pass the filters"
            return Attempt(None, self._for_unseen(level, settings, highest), 0, shortfall)

        boosts = self.coverage.boosts(floors, reading.tags) + self._bands
        cut_off = float(seen[-1]) if len(seen) == self._most_groups else 0.0
        evidence = _Evidence(level, reading, boosts, None, cut_off, settings)
        measured = self._measure(evidence, level)
        # The proof is dear, so it waits until there is some hope.
        if _error(measured) <= settings.error or self._passes(evidence, self.first):
            evidence.missing = self.coverage.missing(
                floors,
                reading.tags,
                math.inf if self._pool.main.has_doubt else weight,
                warehouse,
                constants,
            )
            if evidence.missing is not None:
                measured = self._measure(evidence, level)

        is_met = _error(measured) <= settings.error
        if measured and is_met and (answer := self._answer(evidence, measured)):
            result = Result(answer, reading.query, f"1 in {weight:,.1f} rows")
            is_plain = not whole and evidence.missing is None and not self._block.must_be_sure
            return Attempt(result, level + is_plain * _room(_error(measured), settings.error), 0)
        return self._shortfall(evidence, measured, last)

    def _shortfall(self, evidence: _Evidence, measured: Measured | None, last: int) -> Attempt:
        level, settings, seen = evidence.level, evidence.settings, evidence.reading.seen
        sampled = self.levels.excess_weights(level, evidence.boosts[0]) > 0
        if measured and len(measured.selection.kept):
            _, groups, kept, *_ = measured.selection
            seen, sampled = seen[groups[kept]], sampled[groups[kept]]
        elif self.selector.can_exclude or settings.groups == "likely":
            sampled = seen == seen.max()
        fewest = int(seen.min(where=sampled, initial=seen.max()))

        if (
            evidence.missing is not None
            and not self.selector.can_exclude
            and settings.groups == "all"
        ):
            needed = self._for_unseen(level, settings, evidence.missing)
            return Attempt(None, needed, 0, f"a group that could exist is not in {self._name}")
        best = _error(self._measure(evidence, self.first))
        if best <= settings.error:
            beyond = range(self.first, min(level, last + 1))
        else:  # the sample is too small, but by how much decides whether to look further
            beyond = range(self.first - steps(16), self.first, LEVELS_PER_HALVING)
        failing = bisect_left(beyond, True, key=lambda other: not self._passes(evidence, other))
        needed = beyond[failing - 1] if failing else self.first - steps(1e6)
        target, reach = f"{100 * settings.error:g}%", spoken_error(best)
        shortfall = f"{self._name} is too small for {target}: it would give {reach}"
        return Attempt(None, min(needed, level - 1), fewest, shortfall)

    def _passes(self, evidence: _Evidence, level: int) -> bool:
        return _error(self._measure(evidence, level)) <= evidence.settings.error

    def _measure(self, evidence: _Evidence, level: int) -> Measured | None:
        """The intervals that a level gives, or should. None if it cannot choose the rows."""
        settings, frame = evidence.settings, evidence.reading.frame
        excess = self.levels.excess_weights(level, evidence.boosts)
        scale: Array | float = 1.0
        if level != evidence.level:
            read = self.levels.excess_weights(evidence.level, evidence.boosts[0])
            scale = np.where(excess[0] > 0, excess[0] / read, 0.0)
        noise = replace(
            frame.noise,
            excess_weights=excess * self._guarded_rows,
            confidence=settings.confidence,
            scale=scale * self._pool.overlap,
        )
        is_exact = bool(frame.whole_values) or level != evidence.level
        frame = replace(frame, noise=noise, whole=(excess[0] == 0) & is_exact)

        unseen, is_open = self._unseen(evidence, level), evidence.missing is not None
        selection = self.selector.select(frame, unseen if is_open else None, settings.error)
        if selection is None and is_open and self._may_omit(settings):
            selection = self.selector.select(frame, None, settings.error)
        if selection is None:
            return None
        measured = self.cells.measure(selection)
        return self._without_small(evidence, measured) if self._may_omit(settings) else measured

    def _may_omit(self, settings: Settings) -> bool:
        return settings.groups == "likely" and not (
            self._block.has_windows or self._block.must_be_sure or self._pool.main.layout.capped
        )

    def _without_small(self, evidence: _Evidence, measured: Measured) -> Measured:
        selection = measured.selection
        sizes = evidence.reading.seen * (
            self.levels.excess_weights(evidence.level, evidence.boosts[0]) + 1
        )
        shares, failing = (
            (sizes / sizes.sum())[selection.kept],
            ~(measured.errors <= evidence.settings.error),
        )
        if (
            self._block.is_cut
            or self._block.sets
            or shares[failing].sum() > _SMALL_GROUPS
            or (shares[failing] > _SMALL_GROUP).any()
        ):
            return measured
        kept = selection._replace(
            kept=selection.kept[~failing], uncertain=selection.uncertain[~failing]
        )
        return Measured(
            kept,
            measured.brackets,
            measured.known[:, ~failing],
            measured.errors[~failing],
            selection.kept[failing],
        )

    def _unseen(self, evidence: _Evidence, level: int) -> Frame | None:
        """A group that was not read, with room for the most that any such group could hold."""
        if evidence.missing is None:
            return None
        confidence, frame = evidence.settings.confidence, self.moments.nothing_seen()
        excess = self.levels.excess_weights(level, self._bands + evidence.missing)
        seen = evidence.cut_off * self.levels.rate(level) / self.levels.rate(evidence.level)
        if seen:
            excess = self.levels.excess_weights(level, self._bands) + 1
        doubtful = self._pool.main.has_doubt * self._pool.main.layout.capped_at(level)
        room = self._most_units(seen + doubtful, excess + bool(doubtful), level, confidence)
        room = room / multipliers(confidence)[1]
        noise = replace(
            frame.noise, excess_weights=room * self._guarded_rows, confidence=confidence
        )
        return replace(frame, noise=noise)

    def _most_units(
        self, seen: Array | float, weights: Array, level: int, confidence: float
    ) -> Array:
        # Only groups with rows enough to expect one in the sample could surprise us by so much.
        return np.asarray(
            most_rows(seen, weights, self._pool.rows * self.levels.rate(level), confidence)
        )

    def _answer(self, evidence: _Evidence, measured: Measured) -> Answer | None:
        reading, settings, level = evidence.reading, evidence.settings, evidence.level
        if (answer := self.cells.answer(reading.rows, measured, self._pool.names)) is None:
            return None
        weights = self.levels.excess_weights(level, evidence.boosts[0]) + 1
        omitted = measured.omitted
        sizes = self._most_units(
            reading.seen[omitted], weights[omitted], level, settings.confidence
        ).tolist()
        if evidence.missing is not None and self._may_omit(settings):
            weight = (
                self.levels.excess_weights(level, 0 if evidence.cut_off else evidence.missing) + 1
            )
            sizes.append(
                float(self._most_units(evidence.cut_off, weight, level, settings.confidence))
            )
        answer.max_missing_group = math.ceil(max(sizes, default=0) * self._unit_rows)
        return answer

    def rows_wanted(self, settings: Settings) -> float:
        """The fewest sampled rows with which a group could meet the target."""
        if self.cells.has_total:
            return rows_for_count(settings.error, settings.confidence)
        return multipliers(settings.confidence)[1] / settings.error

    def _for_unseen(self, level: int, settings: Settings, boost: int) -> int:
        """The level at which a group that did not show here could, at best, meet the target."""
        unseen, wanted = multipliers(settings.confidence)[1], self.rows_wanted(settings)
        whole = self.levels.reaching(2.0**-boost)
        return min(max(level - max(steps(wanted / unseen), LEVELS_PER_HALVING), whole), level - 1)

    def _find_slots(self, level: int) -> dict[str, str]:
        return {name: self._write(value) for name, value in self._pool.slots(level).items()}


def _error(measured: Measured | None) -> float:
    return measured.error if measured else math.inf


def _room(error: float, target: float) -> int:
    """How many levels smaller a sample could be, with a little to spare, and meet the target."""
    return (
        math.floor(1.75 * LEVELS_PER_HALVING * math.log2(target / max(error, target / 8)))
        if error
        else 0
    )
