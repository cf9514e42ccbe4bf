"""Count-Min, beside a list of the most frequent values.

The listed values have exact counts and are left out of the counters, which makes those far less
noisy. The list answers for the largest groups, since no other value has more rows than its last.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.survey import Survey
from aqua.errors import DataError
from aqua.kinds.base import Design, Kind, Plan, Result
from aqua.kinds.checks import check_options
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sketch.design import SketchDesign, hashed, loaded
from aqua.kinds.sketch.plan import SketchPlan, roots
from aqua.rewriter.block import as_ref
from aqua.rewriter.decline import Decline
from aqua.rewriter.equalities import equality
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import never_null
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.countmin import CountMin

_VALUE, _ROWS, _HASH, _PLACE = map(trees.column, ("value", "aqua rows", "aqua hash", "place"))
_COUNTER_BYTES, _LISTED_BYTES = 4, 20
_SHARE, _SKEWED, _NARROWEST = 0.03, 50, 1_000


class CountMins(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return _Design(definition, survey)

    def suggestions(self, column: Identifier, room: float) -> Iterator[Design]:
        """Where some values are far more frequent than the average."""
        default = CountMin(width=1)
        spare = _SHARE * room - _LISTED_BYTES * default.heavy
        width = min(spare / _COUNTER_BYTES / default.depth, column.distinct, CountMin.width)
        if column.most_rows >= _SKEWED * column.rows_per_value and width >= _NARROWEST:
            options = {"error": float(np.e / width)}
            yield _Design(replace(column.definition("count_min"), options=options), column.survey)

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        block, [name] = known.block, synopsis.definition.columns
        for root in roots(synopsis, known):
            used = {ref for ref in block.used if ref[0] == root}
            counts = block.aggregates and all(_counts_rows(one, known) for one in block.aggregates)
            if counts and used == {(root, name)} and known.keeps_rows(root):
                return [_Plan(synopsis, known, root, columns)]
        return []


class _Design(SketchDesign):
    def _configure(self, options: Mapping[str, float]) -> None:
        check_options(self.definition, ["error", "heavy"])
        heavy: Any = options.get("heavy", CountMin.heavy)
        made = partial(CountMin.for_error, options["error"]) if "error" in options else CountMin
        sketch = made(heavy=int(heavy) if heavy == int(heavy) else heavy)
        self._width, self._depth, self._heavy = sketch.width, sketch.depth, sketch.heavy

    def size(self, warehouse: Warehouse) -> float:
        return _COUNTER_BYTES * self._width * self._depth + _LISTED_BYTES * self._heavy

    def _fill(self, warehouse: Warehouse, table: exp.Table) -> tuple[Any, list[exp.Select]]:
        outputs = [trees.named(self._value, _VALUE.name), trees.named(trees.count(), _ROWS.name)]
        outputs.append(trees.named(self._hash(warehouse), _HASH.name))
        counts = warehouse.scratch(trees.select(outputs, table, group_by=[self._value]))
        ranked = trees.select([_ROWS], counts).order_by(_ROWS.desc()).limit(1).offset(self._heavy)
        [(rest,)] = warehouse.query(ranked) or [(0,)]  # the most rows of a value that is not listed
        is_listed = exp.or_(rest < _ROWS, trees.is_null(_VALUE))

        row = trees.column("row")
        start, step = (exp.cast(trees.bits(_HASH, at, 2**32), "BIGINT") for at in (0, 32))
        place = row * self._width + (start + row * step) % self._width
        counters = trees.select(
            [trees.named(place, _PLACE.name), trees.named(trees.total(_ROWS), _ROWS.name)],
            counts,
            exp.values([(number,) for number in range(self._depth)], "sketch", [row.name]),
            where=[is_listed.not_()],
            group_by=[place],
        )
        listed = trees.select([_VALUE, _ROWS], counts, where=[is_listed])
        layout = {"width": self._width, "depth": self._depth, "rest": rest}
        return layout, [listed.order_by(_ROWS.desc()), counters.order_by(_PLACE)]


class _Plan(SketchPlan):
    def __init__(
        self, synopsis: Synopsis, known: Knowledge, root: str, columns: Sequence[Column]
    ) -> None:
        super().__init__(synopsis, known, root, columns)
        warehouse, block, [name] = known.warehouse, known.block, synopsis.definition.columns
        listed = trees.source(warehouse.own(synopsis.storage), "listed")
        rest, self._unseen = synopsis.layout["rest"], None
        values = [trees.column(_ROWS.name, root)]
        totals: list[exp.Expr] = [trees.total(_ROWS)]
        lists: list[exp.Expr] = []
        self._is_lookup = bool(rest and (found := equality(known, block, (root, name))))
        if self._is_lookup and found:
            asked = trees.column("asked")
            each = exp.values([(one,) for one in found[1]], "constants", [asked.name])
            once = trees.source(trees.select([asked], each, distinct=True), "once")
            unlisted = hashed(warehouse, synopsis.definition, known.field((root, name)), asked)
            other = trees.named(exp.case().when(trees.is_null(_ROWS), unlisted), _HASH.name)
            join = exp.Join(this=listed, side="LEFT", on=asked.eq(_VALUE))
            sketch = trees.select([trees.named(asked, name), _ROWS, other], once, join)
            values.append(trees.column(_HASH.name, root))
            lists.append(trees.listed(_HASH, _HASH))
        else:
            sketch = trees.select([trees.named(_VALUE, name), _ROWS], listed)
            is_by_value = (root, name) in map(as_ref, block.keys) and not block.sets
            if rest and not (is_by_value and self._assembly.selector.can_exclude):
                raise Decline(f"{self._name} knows only given values, and the most frequent")
            if rest:
                self._unseen = np.tile(
                    [[rest], [0], [rest]], (len(self._assembly.aggregates), 1, 1)
                )
        if block.sets and self._is_lookup:
            raise Decline(f"{self._name} cannot tell which of these values exist")
        self._query = self._text(self._rows(sketch, values), totals, lists)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        self._require_gain(settings)
        try:
            rows = warehouse.fetch_arrays(*(query := self._query.render(constants)))
        except DataError:
            raise Decline("a filter fails on a value that the table may not have") from None
        at = len(self._assembly.values)
        intervals = np.array([row[at] or 0 for row in rows], float) * np.ones((3, 1))
        for number, row in enumerate(rows if self._is_lookup else ()):
            if row[-1] is not None:
                intervals[:, number] += self._sketch(warehouse).total(row[-1], settings.confidence)
        if self._is_lookup and self._known.block.keys:
            if ((intervals[1] == 0) & (intervals[2] > 0)).any():
                raise Decline(f"{self._name} cannot tell which of these values exist")
            rows = [row for row, most in zip(rows, intervals[2], strict=True) if most]
            intervals = intervals[:, intervals[2] > 0]
        each = np.tile(intervals, (len(self._assembly.aggregates), 1, 1))
        answer = self._assembly.answer(rows, each, settings, [self._name], self._unseen)
        return Result(answer, query, "counters" if self._is_lookup else "the most frequent values")

    def _sketch(self, warehouse: Warehouse) -> CountMin:
        [storage], layout = self._synopsis.auxiliary, self._synopsis.layout

        def load() -> CountMin:
            sketch = CountMin(layout["width"], layout["depth"], family=self._synopsis.hash_family)
            places, counts = warehouse.arrays(trees.select([_PLACE, _ROWS], warehouse.own(storage)))
            sketch.counters.flat[places] = counts
            return sketch

        return loaded(storage, min(16 * layout["width"] * layout["depth"], 2**28), load)


def _counts_rows(aggregate: exp.Expr, known: Knowledge) -> bool:
    if not isinstance(aggregate, exp.Count):
        return False
    return aggregate.this is None or aggregate.this.is_star or never_null(aggregate.this, known)
