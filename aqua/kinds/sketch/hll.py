"""HyperLogLog for each cell of some grouping columns, merged at query time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Column
from aqua.catalog.domains import stored_value
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds.base import Changes, Design, Kind, Plan, Result
from aqua.kinds.checks import check_options, grouping_field
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sketch import registers, tallies
from aqua.kinds.sketch.design import GROWTH, SketchDesign
from aqua.kinds.sketch.plan import SketchPlan
from aqua.kinds.sketch.registers import BITS, DOUBT, SLOT
from aqua.rewriter.assembly import TooWide
from aqua.rewriter.block import Ref, as_ref, refs
from aqua.rewriter.decline import Decline
from aqua.rewriter.distinct import counted, counted_columns, tested
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family, TableName
from synopses.hyperloglog import HyperLogLog

_WORDS_PER_CELL, _WORD_BYTES = 0.2, 9  # the first is for each register
_MERGE_SECONDS, _GROUP_SECONDS = 1e-8, 4e-4  # for each word; for each estimate
_SHARE, _COARSE = 0.1, {"error": 0.035}


class HyperLogLogs(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return _Design(definition, survey)

    def follow(self, synopsis: Synopsis, changes: Changes) -> Synopsis:
        delta = changes.deltas[synopsis.definition.table]
        return (tallies.follow if synopsis.auxiliary else registers.follow)(synopsis, delta)

    def tidy(self, warehouse: Warehouse, synopsis: Synopsis, facts: Facts) -> Synopsis:
        return registers.tidy(warehouse, synopsis)

    def suggestions(self, column: Identifier, room: float) -> Iterator[Design]:
        """One for the table, and one by day if there is room, at a lower precision if need be."""
        if column.is_unique:
            return
        survey, definition = column.survey, column.definition("hll")
        glimpse = survey.glimpse(definition.table).columns
        days = [name for name, seen in glimpse.items() if seen.field.family is Family.DATE]
        daily = replace(definition, cells=days[:1])
        designs = (_Design(one, survey) for one in (daily, replace(daily, options=_COARSE)))
        yield _Design(definition, survey)
        if days:
            yield from [one for one in designs if one.size(survey.warehouse) <= _SHARE * room][:1]

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        [name], wanted = synopsis.definition.columns, counted_columns(known)
        for root in known.roots(synopsis.definition.table):
            if wanted and wanted <= known.equal_to((root, name)):
                return [_Plan(synopsis, known, root, columns)]
        return []


class _Design(SketchDesign):
    def _configure(self, options: Mapping[str, float]) -> None:
        definition = self.definition
        check_options(definition, ["error"], cells=True)
        if self._field.name in definition.cells:
            raise ProgrammingError(f"hll cannot both count {self._field.name} and be kept BY it")
        for name in definition.cells:
            grouping_field(definition, name, self._survey.warehouse)
        sketch = HyperLogLog.for_error(options["error"]) if options else HyperLogLog()
        self._precision, table = sketch.precision, definition.table
        cells = self._survey.combinations(table, definition.cells) if definition.cells else 1
        rows, size = self._survey.rows(table), cells * 2**sketch.precision
        self._words = min(_WORDS_PER_CELL * size, rows)
        bits = tallies.BITS_PER_REGISTER * size
        self._tallies = bits if 0 < bits * tallies.ROWS_PER_BIT <= rows else 0

    def size(self, warehouse: Warehouse) -> float:
        more = warehouse.traits.row_bytes
        return (_WORD_BYTES + more) * self._words + (tallies.BYTES_PER_BIT + more) * self._tallies

    def most_rows(self) -> int:
        return round(GROWTH * self._words) if self.definition.cells else 0

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        built = super().build(warehouse, facts)  # answers read none of the tallies
        return replace(built, rows=warehouse.count(warehouse.own(built.storage)))

    def _fill(self, warehouse: Warehouse) -> tuple[Any, list[exp.Select]]:
        definition, precision = self.definition, self._precision
        table, layout = (
            warehouse.table(definition.table),
            {"precision": precision, "loose": 0, "has_doubt": False, "is_vague": False},
        )
        if not self._tallies:
            return layout, [registers.words(warehouse, definition, precision, table)]
        counted = warehouse.scratch(
            tallies.counted(warehouse, definition, precision, table, trees.count())
        )
        return layout, [
            registers.merged(warehouse, definition, counted),
            trees.select([exp.Star()], counted),
        ]


class _Plan(SketchPlan):
    def __init__(
        self, synopsis: Synopsis, known: Knowledge, root: str, columns: Sequence[Column]
    ) -> None:
        super().__init__(synopsis, known, root, columns)
        [name], cells = synopsis.definition.columns, synopsis.definition.cells
        if lacking := _read_by_rows(known, root, name) - set(cells):
            spoken = known.spoken((root, column) for column in lacking)
            raise Decline(f"{self._name} is not kept BY {spoken}")
        self._has_doubt = bool(synopsis.layout["has_doubt"])
        if self._has_doubt and _asks_for_nulls(known, (root, name)):
            raise Decline(f"after a delete, {self._name} cannot tell which cells have a NULL")
        stored: list[exp.Expr] = [
            trees.named(trees.column(stored_value(cell)), cell) for cell in cells
        ]
        # It is NULL just where the counted column is.
        stored += trees.named(trees.column(SLOT), name), trees.column(BITS), trees.column(DOUBT)
        sketch = trees.select(stored, known.warehouse.own(synopsis.storage))

        slot, merged, lists = trees.column(name, root), [], []
        sketches = [trees.column(BITS, root), *[registers.sure(root)] * self._has_doubt]
        counts = filter(None, map(counted, self._assembly.aggregates))
        for number, (found, bits) in enumerate(product(counts, sketches)):
            bits = exp.case().when(exp.and_(*found.conditions), bits) if found.conditions else bits
            merged.append(trees.named(trees.call("bit_or", bits), f"bits{number}"))
            word = trees.column(f"bits{number}")
            lists += [trees.listed(one, word) for one in (trees.column(SLOT), word)]
        rows = self._rows(sketch, [trees.named(slot, SLOT), *merged], by=[slot])
        self._query = self._text(rows, [trees.count()], lists)
        self._precision = int(synopsis.layout["precision"])
        self.cost = (self.cost[0] + _MERGE_SECONDS * synopsis.rows,)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        error = HyperLogLog(self._precision).error(settings.confidence)
        if error > 1.5 * settings.error:  # a small count does up to a third better than that
            raise TooWide([self._name], error, settings.error)
        query, rows = self._read(warehouse, constants, settings)
        self._require_gain(settings, _GROUP_SECONDS * len(rows) * self._lists / 2)
        found = [
            [self._estimate(row[at], row[at + 1], settings) for row in rows]
            for at in range(-self._lists, 0, 2)
        ]
        if self._has_doubt:
            found = [[*map(_between, *pair)] for pair in zip(found[::2], found[1::2], strict=True)]
        answer = self._assembly.answer(rows, found, settings, [self._name])
        return Result(answer, query, "the cells that pass the filters")

    def _estimate(self, slots: Any, words: Any, settings: Settings) -> Sequence[float]:
        sketch = HyperLogLog(self._precision, family=self._synopsis.hash_family)
        if slots is not None:
            sketch.add_planes(slots, words.astype(np.uint64))
        return sketch.estimate(settings.confidence)


def _between(most: Sequence[float], least: Sequence[float]) -> Sequence[float]:
    return (most[0] + least[0]) / 2, min(least[1], most[1]), max(least[2], most[2])


def _asks_for_nulls(known: Knowledge, column: Ref) -> bool:
    """In any other way than to filter them out."""
    present = trees.is_null(trees.column(column[1], column[0])).not_()
    return any(column in refs(tree) and tree != present for tree in tested(known.block))


def _read_by_rows(known: Knowledge, root: str, counted_name: str) -> set[str]:
    """The table's columns that the block reads, but to count one or to test it for NULL."""
    nodes = (node for tree in tested(known.block) for node in tree.find_all(exp.Column))
    return {
        node.name
        for node in nodes
        if node.table == root
        and not (as_ref(node) == (root, counted_name) and node.parent == trees.is_null(node))
    }
