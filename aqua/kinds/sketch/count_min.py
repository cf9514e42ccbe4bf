"""Count-Min, beside a list of the most frequent values.

The list answers for the largest groups, since there is a bound on the rows of any other value.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.survey import Survey
from aqua.kinds.base import Changes, Design, Kind, Plan, Result
from aqua.kinds.checks import check_options
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sketch import counters
from aqua.kinds.sketch.counters import PLACE, ROWS, VALUE
from aqua.kinds.sketch.design import SketchDesign, hashed
from aqua.kinds.sketch.memory import loaded
from aqua.kinds.sketch.plan import SketchPlan
from aqua.rewriter.block import Block, as_ref, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.equalities import KEY, equality
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import never_null
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.countmin import CountMin

_HASH = trees.column("aqua hash")
_COUNTER_BYTES, _LISTED_BYTES = 4, 20
_SHARE, _NARROWEST = 0.03, 1_000


class CountMins(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return _Design(definition, survey)

    def follow(self, synopsis: Synopsis, changes: Changes) -> Synopsis:
        return counters.Follower(synopsis, changes.deltas[synopsis.definition.table]).follow()

    def suggestions(self, column: Identifier, room: float) -> Iterator[Design]:
        """Where some values are far more frequent than the average."""
        default, more = CountMin(width=1), column.survey.warehouse.traits.row_bytes
        spare = _SHARE * room - (_LISTED_BYTES + more) * default.heavy
        width = min(
            spare / (_COUNTER_BYTES + more) / default.depth, column.distinct, CountMin.width
        )
        if column.is_skewed and width >= _NARROWEST:
            options = {"error": float(np.e / width)}
            yield _Design(replace(column.definition("count_min"), options=options), column.survey)

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        block, [name] = known.block, synopsis.definition.columns
        for root in known.roots(synopsis.definition.table):
            used = {ref for ref in block.used if ref[0] == root}
            counts = block.aggregates and all(_counts_rows(one, known) for one in block.aggregates)
            if not (counts and used == {(root, name)} and known.keeps_rows(root)):
                continue
            test, keys = equality(known, block, (root, name)) or (None, None)
            if known.field((root, name)).has_spellings and _is_spelling_read(block, root, test):
                raise Decline(f"{synopsis.definition.name} knows one spelling of each value")
            if keys and synopsis.layout["rest"]:
                return [_Given(synopsis, known, root, columns, keys)]
            return [_Frequent(synopsis, known, root, columns)]
        return []


class _Design(SketchDesign):
    def _configure(self, options: Mapping[str, float]) -> None:
        check_options(self.definition, ["error", "heavy"])
        heavy: Any = options.get("heavy", CountMin.heavy)
        made = partial(CountMin.for_error, options["error"]) if "error" in options else CountMin
        sketch = made(heavy=int(heavy) if heavy == int(heavy) else heavy)
        self._width, self._depth, self._heavy = sketch.width, sketch.depth, sketch.heavy

    def size(self, warehouse: Warehouse) -> float:
        counters, more = self._width * self._depth, warehouse.traits.row_bytes
        return (_COUNTER_BYTES + more) * counters + (_LISTED_BYTES + more) * self._heavy

    def _fill(self, warehouse: Warehouse) -> tuple[Any, list[exp.Select]]:
        counts = counters.counts(warehouse, self.definition)
        rest = counters.rest_of(warehouse, counts, self._heavy)
        layout = {"width": self._width, "depth": self._depth, "heavy": self._heavy, "rest": rest}
        queries = counters.divided(warehouse, self.definition, layout, counts)
        return layout | {"listed": warehouse.count(queries[0])}, queries


class _Frequent(SketchPlan):
    """From the list alone."""

    def __init__(
        self, synopsis: Synopsis, known: Knowledge, root: str, columns: Sequence[Column]
    ) -> None:
        super().__init__(synopsis, known, root, columns)
        block, [name], self._rest = (
            known.block,
            synopsis.definition.columns,
            synopsis.layout["rest"],
        )
        is_by_value = (root, name) in map(as_ref, block.keys) and not block.sets
        if self._rest and not (is_by_value and self._assembly.selector.can_exclude):
            raise Decline(f"{self._name} knows only given values, and the most frequent")
        listed = known.warehouse.own(synopsis.storage)
        sketch = trees.select([trees.named(VALUE, name), ROWS], listed)
        rows = self._rows(sketch, [trees.column(ROWS.name, root)])
        self._query = self._text(rows, [trees.total(ROWS)], [])

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        query, rows = self._read(warehouse, constants, settings)
        counts = np.array([row[-1] or 0 for row in rows], float).repeat(3)
        width = len(self._assembly.aggregates)
        unseen = [self._rest, 0, self._rest] * width if self._rest else None
        answer = self._assembly.answer(rows, [counts] * width, settings, [self._name], unseen)
        return Result(answer, query, "the most frequent values")


class _Given(SketchPlan):
    """For values that a filter names: from the list, or else from the counters."""

    def __init__(
        self,
        synopsis: Synopsis,
        known: Knowledge,
        root: str,
        columns: Sequence[Column],
        keys: exp.Expr,
    ) -> None:
        super().__init__(synopsis, known, root, columns)
        warehouse, [name] = known.warehouse, synopsis.definition.columns
        field = known.field((root, name))
        if known.block.sets or (known.block.keys and field.has_spellings):
            raise Decline(f"{self._name} cannot tell which of these values exist")
        once = trees.source(trees.select([KEY], keys, distinct=True), "once")
        unlisted = hashed(warehouse, synopsis.definition, KEY)
        other = trees.named(exp.case().when(trees.is_null(ROWS), unlisted), _HASH.name)
        listed = trees.source(warehouse.own(synopsis.storage), "listed")
        join = exp.Join(this=listed, side="LEFT", on=KEY.eq(VALUE))
        sketch = trees.select([trees.named(KEY, name), ROWS, other], once, join)
        rows = self._rows(sketch, [trees.column(one.name, root) for one in (ROWS, _HASH)])
        self._query = self._text(rows, [trees.total(ROWS)], [trees.listed(_HASH, _HASH)])

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        query, rows = self._read(warehouse, constants, settings)
        found = np.array([row[-2] or 0 for row in rows], float).repeat(3).reshape(-1, 3)
        for interval, (*_, hashes) in zip(found, rows, strict=True):
            if hashes is not None:
                interval += self._sketch(warehouse).total(
                    hashes.astype(np.uint64), settings.confidence
                )
        if self._known.block.keys:
            _, surely, possibly = found.T > 0
            if (surely != possibly).any():
                raise Decline(f"{self._name} cannot tell which of these values exist")
            rows, found = list(compress(rows, surely)), found[surely]
        each = [found] * len(self._assembly.aggregates)
        return Result(self._assembly.answer(rows, each, settings, [self._name]), query, "counters")

    def _sketch(self, warehouse: Warehouse) -> CountMin:
        [storage], layout = self._synopsis.auxiliary, self._synopsis.layout

        def load() -> CountMin:
            sketch = CountMin(layout["width"], layout["depth"], family=self._synopsis.hash_family)
            places, counts = warehouse.arrays(trees.select([PLACE, ROWS], warehouse.own(storage)))
            sketch.counters.flat[places] = counts
            return sketch

        return loaded(
            (storage, self._synopsis.revision), 16 * layout["width"] * layout["depth"], load
        )


def _is_spelling_read(block: Block, root: str, equality: exp.Expr | None) -> bool:
    others = [tree for tree in (*block.joins, *block.conditions) if tree is not equality]
    return any(a == root for a, _ in refs(*others, *(k for k in block.keys if not as_ref(k))))


def _counts_rows(aggregate: exp.Expr, known: Knowledge) -> bool:
    if not isinstance(aggregate, exp.Count) or aggregate.expressions:
        return False
    return aggregate.this is None or aggregate.this.is_star or never_null(aggregate.this, known)
