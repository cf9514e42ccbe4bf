"""Answering from the smallest level of a sample that meets the target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqua.answer import Answer, Column
from aqua.catalog.model import Synopsis
from aqua.kinds.base import Plan, Result
from aqua.kinds.sample.floors import FloorFinder
from aqua.kinds.sample.layout import Layout
from aqua.kinds.sample.memory import MEMORY
from aqua.kinds.sample.moments import Moments
from aqua.kinds.sample.source import Source
from aqua.rewriter.block import has_aggregate
from aqua.rewriter.cells import Cells
from aqua.rewriter.costs import scan_seconds, seconds_per_row
from aqua.rewriter.decline import Decline, unsupported
from aqua.rewriter.formulas import Frame
from aqua.rewriter.groups import GroupProof
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.sieves import sieves
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.estimates import multipliers, rows_for_count
from synopses.intervals import Array
from synopses.levels import LEVELS_PER_HALVING, Levels

# A smaller level would be no faster, and would say less about the size that is needed.
_FEWEST_ROWS = 16_000
# With fewer rows than this in a group, a forecast is itself worth checking on a modest level.
_ENOUGH_TO_FORECAST = 50
# A sampled row costs more than a table's: its squares are summed too, and fewer threads share it.
_SAMPLE_SLOWDOWN = 2.5
_OWN_SECONDS = 3e-4
# A forecast that could be off by more than this factor is given a level to spare.
_SURE = 1.1


class _Attempt(NamedTuple):
    result: Result | None
    needed: int  # the smallest level foreseen to meet the target; negative if none is that large
    rows_seen: int  # in the smallest group
    shortfall: str = ""


class SamplePlan(Plan):
    def __init__(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> None:
        block, layout = known.block, Layout.from_json(synopsis.layout)
        if block.having:
            raise unsupported("a query with HAVING")
        self._synopsis, self._columns, self._block = synopsis, columns, block
        self._ranked = any(map(has_aggregate, block.order))
        source, root = _source(synopsis, layout, known)
        self._bands = np.array([[band] for band, _ in layout.bands], dtype=float)
        self._cells = Cells(known.by_band(root, [ranges for _, ranges in layout.bands]), columns)
        self._proof = GroupProof(known)
        self._floors = FloorFinder(known, layout, root)
        self._moments = Moments(known, layout, source, self._cells, self._floors.keys)

        self._sieves = sieves(known, source.joined_back)
        self._rows = known.rows(root)

        self._levels = Levels(layout.rate, layout.population)
        self._first = max(self._levels.reaching(0.9), 0) + (layout.rate > 0.9)
        self._last = max(self._levels.holding(_FEWEST_ROWS), self._first)

        statement = known.warehouse.costs.statement
        whole = known.rows(root) * seconds_per_row(known, joins=len(block.tables) - 1)
        others = [alias for alias in block.tables if alias != root]
        self._exact_seconds = statement + whole + scan_seconds(known, others)
        self._fixed_seconds = statement + _OWN_SECONDS + scan_seconds(known, source.joined_back)
        per_row = seconds_per_row(known, joins=len(source.joined_back), sampled=True)
        self._row_seconds = _SAMPLE_SLOWDOWN * per_row
        self.cost = (self._fixed_seconds, synopsis.rows)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        largest = self._largest_worthwhile(settings.min_gain)
        target = (self._synopsis.storage, settings.error, settings.confidence, largest)
        template = hash((target, constants.shape))
        statement = hash((template, constants.identity(constants.names)))
        recalled = MEMORY.outcome(statement)
        if isinstance(recalled, str):
            raise Decline(recalled)
        if recalled is None and self._is_hopeless(warehouse, constants, settings, largest):
            raise Decline(f"too few rows of {self._synopsis.definition.name} pass the filters")

        level = self._first_level(template, largest) if recalled is None else recalled
        while True:
            with np.errstate(all="ignore"):
                attempt = self._attempt(warehouse, constants, settings, level)
            following = None if attempt.result else self._next_level(level, attempt, largest)
            if following is None:
                break
            level = following

        reason = attempt.shortfall
        if largest > self._first and attempt.needed >= self._first and not attempt.result:
            reason = f"an estimate would not be {settings.min_gain:g} times faster (aqua.min_gain)"
        if recalled is None:
            MEMORY.record(template, attempt.needed, statement, level if attempt.result else reason)
        if attempt.result is None:
            raise Decline(reason)
        return attempt.result

    def _largest_worthwhile(self, min_gain: float) -> int:
        if min_gain == 0:
            return self._first
        spare = self._exact_seconds / min_gain - self._fixed_seconds
        level = self._levels.holding(spare / self._row_seconds) if spare > 0 else math.inf
        if level > self._last:
            raise Decline(f"an estimate would not be {min_gain:g} times faster (aqua.min_gain)")
        return max(int(level), self._first)

    def _first_level(self, template: int, largest: int) -> int:
        usual = MEMORY.usual_need(template)
        if usual is None or usual < largest:
            return self._last
        return min(usual, self._last)

    def _next_level(self, level: int, attempt: _Attempt, largest: int) -> int | None:
        """Go straight to the size foreseen. Give up unless even a hopeful reading fits."""
        doubt = 1 + 3 / math.sqrt(attempt.rows_seen) if attempt.rows_seen else 1
        if level <= largest or attempt.needed + _steps(doubt) < largest:
            return None
        following = min(attempt.needed - (doubt > _SURE), level - 1)
        if following < largest and 0 < attempt.rows_seen < _ENOUGH_TO_FORECAST:
            following = level - _steps(2 * _ENOUGH_TO_FORECAST / attempt.rows_seen)
        return max(following, largest)

    def _attempt(
        self, warehouse: Warehouse, constants: Constants, settings: Settings, level: int
    ) -> _Attempt:
        name, weight = self._synopsis.definition.name, 1 / self._levels.rate(level)
        floors = self._floors.find(warehouse, constants)
        whole = weight <= 2 ** (floors.highest + self._bands.min())
        reading = self._moments.read(warehouse, constants, level, weight, whole=whole)
        groups, missing = len(reading.rows), floors.missing(reading.tags)
        if not reading.seen.any() and not (groups and whole):
            shortfall = f"too few rows of {name} pass the filters"
            return _Attempt(None, self._for_unseen(level, settings, floors.highest), 0, shortfall)

        if self._block.is_cut:
            offset, limit = self._block.offset, self._block.limit
            reading = reading.cut(slice(offset, None if limit is None else offset + limit))
            if not reading.rows or (self._ranked and len(reading.rows) < groups):
                raise unsupported(
                    "a LIMIT that cuts off groups ranked by an aggregate, or every group,"
                )
        boosts = floors.of(reading.tags) + self._bands
        excess = self._levels.excess_weights(level, boosts)
        frame = self._moments.frame(reading, excess, settings.confidence)
        finished = self._cells.finish(reading.rows, frame, settings.error)
        sampled = excess[0] > 0
        seen = int(reading.seen.min(where=sampled, initial=reading.seen.max()))
        if finished is None:
            needed, shortfall = self._forecast(frame, boosts, settings)
        elif sampled.all():
            needed, shortfall = level + _room(finished.error, settings.error), ""
        else:
            needed, shortfall = level, ""
        hopeless = finished is None and needed < self._first
        in_doubt = missing is not None and weight > 2**missing
        if in_doubt and not hopeless and self._proof.most(groups, warehouse, constants) > groups:
            shortfall = f"a group that could exist is not in {name}"
            needed = min(needed, self._for_unseen(level, settings, missing or 0))
            return _Attempt(None, needed, 0, shortfall)
        if finished is None:
            return _Attempt(None, min(needed, level - 1), seen, shortfall)
        answer = Answer(
            self._columns,
            iter(finished.rows),
            bounds=finished.bounds,
            exact=False,
            confidence=settings.confidence,
            synopses=[name],
        )
        return _Attempt(Result(answer, reading.query, f"1 in {weight:,.1f} rows"), needed, seen)

    def _forecast(self, frame: Frame, boosts: Array, settings: Settings) -> tuple[int, str]:
        """The smallest level that should meet the target, and what to say if there is none."""
        foreseen = range(min(self._levels.reaching(1.0) + 1, self._first), self._last + 1)
        levels = np.array(foreseen, dtype=float)[:, np.newaxis, np.newaxis]
        excess = self._levels.excess_weights(levels, boosts)
        # Where a group that is whole here would no longer be, this is infinite: nothing is known.
        scales = np.where(excess[:, 0] > 0, excess[:, 0] / frame.noise.excess_weights[0], 0.0)
        errors = self._cells.errors(
            frame, replace(frame.noise, excess_weights=excess, scale=scales)
        )
        passing = np.flatnonzero(errors <= settings.error)
        best, name = errors[foreseen.index(self._first)], self._synopsis.definition.name
        reach = f"about {best:.1%}" if best < 1 else "no useful bound"
        return (
            foreseen[passing[-1]] if len(passing) else foreseen.start - _steps(1e6),
            f"{name} is too small for {100 * settings.error:g}%: it would give {reach}",
        )

    def _is_hopeless(
        self, warehouse: Warehouse, constants: Constants, settings: Settings, level: int
    ) -> bool:
        """Whether filters on large tables leave too few rows. Joining them to find out is dear."""
        if not (self._sieves and self._cells.has_total) or self._block.is_cut:
            return False
        passing = self._rows * math.prod(one.share(warehouse, constants) for one in self._sieves)
        floors = self._floors.find(warehouse, constants)
        rate, groups = self._levels.rate(level), self._proof.most(0, warehouse, constants)
        return rate * passing * (1 << floors.highest) < (1 - rate) * groups * rows_for_count(
            settings.error, settings.confidence
        )

    def _for_unseen(self, level: int, settings: Settings, boost: int) -> int:
        """The level at which a group that did not show here could, at best, meet the target."""
        unseen = multipliers(settings.confidence)[1]
        counted = rows_for_count(settings.error, settings.confidence)
        wanted = counted if self._cells.has_total else unseen / settings.error
        whole = self._levels.reaching(2.0**-boost)
        return max(level - max(_steps(wanted / unseen), LEVELS_PER_HALVING), whole)


def _steps(factor: float) -> int:
    """How many levels apart two samples are, when one is so many times the other."""
    return round(LEVELS_PER_HALVING * math.log2(factor))


def _room(error: float, target: float) -> int:
    """How many levels smaller a sample could be, with a little to spare, and meet the target."""
    return math.floor(1.75 * LEVELS_PER_HALVING * math.log2(target / max(error, target / 8)))


def _source(synopsis: Synopsis, layout: Layout, known: Knowledge) -> tuple[Source, str]:
    """The sample in the place of the first use of its table from which every join is to one."""
    *others, last = (a for a, t in known.block.tables.items() if t == synopsis.definition.table)
    for root in others:
        try:
            return Source(synopsis, layout, known, root), root
        except Decline:
            continue
    return Source(synopsis, layout, known, last), last
