"""Answering from the smallest level of a sample that meets the target."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from aqua.answer import Column
from aqua.kinds.base import Plan, Result
from aqua.kinds.sample import probes
from aqua.kinds.sample.attempts import Attempt, Attempts
from aqua.kinds.sample.memory import MEMORY
from aqua.kinds.sample.pool import Pool
from aqua.rewriter import costs
from aqua.rewriter.decline import Decline, NotWorthwhile
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.sieves import sieves
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.levels import steps

# A first attempt on fewer rows would say little about the size that is needed,
_FIRST_ROWS = 16_000
# and a smaller level than this would be no faster.
_FEWEST_ROWS = 4_000
# A distinct count is so slow exactly that a sample of this size is a small price for accuracy.
_AMPLE_ROWS = 60_000
# With fewer rows than this in a group, a forecast is itself worth checking on a modest level.
_ENOUGH_TO_FORECAST = 50
# A forecast that could be off by more than this factor is given a level to spare.
_SURE = 1.1


class SamplePlan(Plan):
    def __init__(self, known: Knowledge, pool: Pool, columns: Sequence[Column]) -> None:
        self._name, self._block, source = pool.name, known.block, pool.main
        self._attempts = attempts = Attempts(known, pool, columns)
        self._levels, self._first = pool.levels, pool.first
        self._start, self._last = (
            max(self._levels.holding(rows), self._first) for rows in (_FIRST_ROWS, _FEWEST_ROWS)
        )
        self._ample = self._levels.holding(_AMPLE_ROWS) if source.counts_values else self._last
        # What a template needed says little once its table has grown by a third.
        self._identity = attempts.moments.text.sql, steps(max(pool.rows, 1)) // 2, *known.tables
        self._revisions = tuple(one.revision for one in known.synopses)
        self._is_even, self._unit_rows = not source.is_boosted, source.unit_rows
        self._is_capped = bool(source.layout.capped)
        self._rows = pool.rows * source.unit_rows

        probed = [alias for alias in source.scanned if costs.is_probed(source.known, alias)]
        scanned = [alias for one in pool.sampled for alias in one.scanned if alias not in probed]
        self._scan_seconds, self._other_seconds = costs.exact_seconds(known)
        # Then the exact query could do no more than twice the work.
        self._reads_as_much = any(known.rows(alias) >= pool.rows for alias in scanned)
        self._fixed_seconds = costs.fixed_seconds(
            known, attempts.moments.width, scanned, len(source.partners) + len(pool.parts) - 1
        ) + sum(sum(costs.exact_seconds(one)) for one in pool.parts if isinstance(one, Knowledge))
        others = sum(map(known.rows, source.partners)) / max(source.rows, 1)
        joins = len(source.joined_back) + (source.unit is not None)
        self._row_seconds = costs.sampled_row_seconds(source.known, joins, len(probed)) * (
            1 + others
        )
        self.cost = (self._fixed_seconds, -self._levels.rate(self._first))

        # These look at one sample, which says little of a union.
        is_alone, joined = len(pool.parts) == 1, set(source.joined_back) - {*known.block.optional}
        self._sieves = sieves(known, sorted(joined)) if is_alone else []
        self._scanned = probes.share_scanned(source, self._levels) if is_alone else None
        is_open = is_alone and attempts.coverage.obstacle
        self._largest_group = probes.largest_group(source, self._levels) if is_open else None

    def dominates(self, other: Plan) -> bool:
        if not (isinstance(other, SamplePlan) and other._is_even):
            return False
        ours, theirs = (plan._levels.rate(plan._first) for plan in (self, other))
        return not self._is_capped and ours >= theirs and self._unit_rows <= other._unit_rows

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        attempts = self._attempts
        obstacle = attempts.coverage.obstacle
        if obstacle and settings.groups == "all" and not attempts.selector.can_exclude:
            raise Decline(obstacle)
        probe = self._largest_group
        if probe and probe(warehouse, constants) < attempts.rows_wanted(settings):
            raise Decline(f"no group has enough rows in {self._name}")
        largest = self._largest_worthwhile(settings.min_gain, 1.0)
        if self._scanned and settings.min_gain:  # asked only now, since that takes a query
            share = self._scanned(warehouse, constants)
            largest = self._largest_worthwhile(settings.min_gain, share)
        target = settings.error, settings.confidence, settings.groups, settings.min_gain
        template = hash((self._identity, target, constants.shape))
        statement = hash((template, self._revisions, constants.identity(constants.names)))
        recalled = MEMORY.outcome(statement)
        if isinstance(recalled, str):
            raise Decline(recalled)
        if recalled is None and self._is_hopeless(warehouse, constants, settings, largest):
            raise Decline(f"too few rows of {self._name} pass the filters")

        level = self._first_level(template, largest) if recalled is None else recalled
        while True:
            with np.errstate(all="ignore"):
                attempt = attempts.at(level, self._last, warehouse, constants, settings)
            following = None if attempt.result else self._next_level(level, attempt, largest)
            if following is None:
                break
            level = following

        reason = attempt.shortfall
        if largest > self._first and attempt.needed >= self._first and not attempt.result:
            reason = str(NotWorthwhile(settings.min_gain))
        outcome = level if attempt.result else reason
        if recalled is None and not MEMORY.record(template, attempt.needed, statement, outcome):
            return self.answer(warehouse, constants, settings)
        if attempt.result is None:
            raise Decline(reason)
        return attempt.result

    def _largest_worthwhile(self, min_gain: float, share: float) -> int:
        """`share` is how much of its table the exact query would read."""
        if min_gain == 0:
            return self._first
        spare = (share * self._scan_seconds + self._other_seconds) / min_gain - self._fixed_seconds
        level = self._levels.holding(spare / share / self._row_seconds) if spare > 0 else math.inf
        if level > self._start or (self._reads_as_much and min_gain > 1):
            raise NotWorthwhile(min_gain)
        return max(int(level), self._first)

    def _first_level(self, template: int, largest: int) -> int:
        usual = MEMORY.usual_need(template)
        level = self._start if usual is None or usual < largest else usual
        return min(level, self._last, max(self._ample, largest))

    def _next_level(self, level: int, attempt: Attempt, largest: int) -> int | None:
        """Go straight to the size foreseen. Give up unless even a hopeful reading fits."""
        doubt = 1 + 3 / math.sqrt(attempt.rows_seen) if attempt.rows_seen else 1
        if level <= largest or attempt.needed + steps(doubt) + 2 < largest:
            return None
        following = min(attempt.needed - (doubt > _SURE), level - 1)
        if following < largest and 0 < attempt.rows_seen < _ENOUGH_TO_FORECAST:
            following = level - steps(2 * _ENOUGH_TO_FORECAST / attempt.rows_seen)
        return max(following, largest)

    def _is_hopeless(
        self, warehouse: Warehouse, constants: Constants, settings: Settings, level: int
    ) -> bool:
        """Whether filters on large tables leave too few rows. Joining them to find out is dear."""
        coverage, block = self._attempts.coverage, self._block
        shows_all = not (block.is_cut or block.having or block.qualify) and settings.groups == "all"
        if not (self._sieves and self._attempts.cells.has_total and shows_all):
            return False
        passing = self._rows * math.prod(one.share(warehouse, constants) for one in self._sieves)
        passing *= 1 << max(floors.highest for floors in coverage.floors(warehouse, constants))
        rate, groups = self._levels.rate(level), coverage.most_groups(warehouse, constants)
        return rate * passing < (1 - rate) * groups * self._attempts.rows_wanted(settings)
