"""HyperLogLog for each cell of some grouping columns, merged at query time.

A cell is stored as words of bits, one bit for each pair of a register and a rank that some value
had. So both filling and merging are a GROUP BY with BIT_OR, and a cell with few values is small.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from aqua import trees
from aqua.answer import Column
from aqua.catalog.domains import stored_value
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design, Kind, Plan, Result
from aqua.kinds.checks import check_options, grouping_field
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sketch.design import SketchDesign
from aqua.kinds.sketch.plan import SketchPlan
from aqua.rewriter.assembly import TooWide
from aqua.rewriter.block import as_ref
from aqua.rewriter.decline import Decline
from aqua.rewriter.distinct import counted, counted_columns, tested
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants
from aqua.settings import Settings
from aqua.warehouse.base import Family, Warehouse
from synopses.hyperloglog import MOST_RANK, HyperLogLog

_SLOT, _BITS = "aqua slot", "aqua bits"
_WORDS_PER_CELL, _WORD_BYTES = 0.2, 9  # the first is for each register
_MERGE_SECONDS, _GROUP_SECONDS = 1e-8, 4e-4  # for each word; for each estimate
_SHARE, _COARSE = 0.1, {"error": 0.035}


class HyperLogLogs(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return _Design(definition, survey)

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
        self._precision = sketch.precision

    def size(self, warehouse: Warehouse) -> float:
        table, by = self.definition.table, self.definition.cells
        words = (self._survey.combinations(table, by) if by else 1) * _WORDS_PER_CELL
        return _WORD_BYTES * min(words * 2**self._precision, self._survey.rows(table))

    def _fill(self, warehouse: Warehouse, table: exp.Table) -> tuple[Any, list[exp.Select]]:
        """Rows with NULL fill no register, but they show that their cell exists."""
        cells, hashed = self.definition.cells, trees.column("hash")
        present = exp.case().when(trees.is_null(self._value).not_(), self._hash(warehouse))
        keys = [trees.column(stored_value(name)) for name in cells]
        named = [trees.named(trees.column(name), stored_value(name)) for name in cells]
        rows = trees.select([*named, trees.named(present, hashed.name)], table)

        # The low bits choose the register, and the leading zeros give the rank.
        share = trees.double(hashed) * trees.real(2.0**-64) + trees.real(2.0**-MOST_RANK)
        rank = exp.cast(-exp.Floor(this=trees.call("log2", share)), "INT")
        width = 2**self._precision // 64
        slot = rank * width + exp.cast(trees.bits(hashed, 6, width), "INT")
        bits = trees.call("bit_or", warehouse.bit(trees.bits(hashed, 0, 64)))
        outputs = [*keys, trees.named(slot, _SLOT), trees.named(bits, _BITS)]
        query = trees.select(outputs, trees.source(rows, "hashed"), group_by=[*keys, slot])
        return {"precision": self._precision}, [query.order_by(*keys, trees.column(_SLOT))]


class _Plan(SketchPlan):
    def __init__(
        self, synopsis: Synopsis, known: Knowledge, root: str, columns: Sequence[Column]
    ) -> None:
        super().__init__(synopsis, known, root, columns)
        [name], cells = synopsis.definition.columns, synopsis.definition.cells
        if lacking := _read_by_rows(known, root, name) - set(cells):
            spoken = known.spoken((root, column) for column in lacking)
            raise Decline(f"{self._name} is not kept BY {spoken}")
        stored: list[exp.Expr] = [
            trees.named(trees.column(stored_value(cell)), cell) for cell in cells
        ]
        # It is NULL just where the counted column is.
        stored += trees.named(trees.column(_SLOT), name), trees.column(_BITS)
        sketch = trees.select(stored, known.warehouse.own(synopsis.storage))

        slot, merged, lists = trees.column(name, root), [], []
        for number, found in enumerate(filter(None, map(counted, self._assembly.aggregates))):
            bits: exp.Expr = trees.column(_BITS, root)
            bits = exp.case().when(exp.and_(*found.conditions), bits) if found.conditions else bits
            merged.append(trees.named(trees.call("bit_or", bits), f"bits{number}"))
            word = trees.column(f"bits{number}")
            lists += [trees.listed(one, word) for one in (trees.column(_SLOT), word)]
        rows = self._rows(sketch, [trees.named(slot, _SLOT), *merged], by=[slot])
        self._query = self._text(rows, [trees.count()], lists)
        self._precision, self._lists = int(synopsis.layout["precision"]), len(lists)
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
        answer = self._assembly.answer(rows, found, settings, [self._name])
        return Result(answer, query, "the cells that pass the filters")

    def _estimate(self, slots: Any, words: Any, settings: Settings) -> Sequence[float]:
        sketch = HyperLogLog(self._precision, family=self._synopsis.hash_family)
        if slots is not None:
            sketch.add_planes(slots, words)
        return sketch.estimate(settings.confidence)


def _read_by_rows(known: Knowledge, root: str, counted_name: str) -> set[str]:
    """The table's columns that the block reads, but to count one or to test it for NULL."""
    nodes = (node for tree in tested(known.block) for node in tree.find_all(exp.Column))
    return {
        node.name
        for node in nodes
        if node.table == root
        and not (as_ref(node) == (root, counted_name) and node.parent == trees.is_null(node))
    }
