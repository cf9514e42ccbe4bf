"""Bloom filters, which let a query on an absent key be answered exactly without its table.

SELECT count(*) FROM t WHERE key = 5
SELECT count(*) FROM t WHERE false     -- if the filter lacks 5
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.answer import Answer, Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.survey import Survey
from aqua.errors import DataError
from aqua.kinds.base import Changes, Design, Kind, Plan, Result
from aqua.kinds.checks import check_options
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sketch import blocks
from aqua.kinds.sketch.blocks import BLOCK, WORDS
from aqua.kinds.sketch.design import GROWTH, SketchDesign, hashed
from aqua.kinds.sketch.memory import loaded
from aqua.rewriter import costs, writing
from aqua.rewriter.block import Block, Ref
from aqua.rewriter.branches import split
from aqua.rewriter.decline import Decline, NotWorthwhile
from aqua.rewriter.equalities import KEY, equality
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.lookups import Lookup
from aqua.rewriter.templates import Constants, Text
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from synopses.bloom import SHIFTS, blocks_for, holds
from synopses.hashing import Words

_DEFAULT_ERROR, _SHARE = 0.01, 0.1
_PAGE = 8_192  # blocks that are fetched and kept together


class BloomFilters(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return _Design(definition, survey)

    def follow(self, synopsis: Synopsis, changes: Changes) -> Synopsis:
        return blocks.follow(synopsis, changes.deltas[synopsis.definition.table])

    def tidy(self, warehouse: Warehouse, synopsis: Synopsis, facts: Facts) -> Synopsis:
        return blocks.tidy(warehouse, synopsis)

    def suggestions(self, column: Identifier, room: float) -> Iterator[Design]:
        """Where a lookup means a scan, and may well find nothing."""
        if not (column.is_clustered or column.is_dense):
            design = _Design(column.definition("bloom"), column.survey, column.distinct)
            if design.size(column.survey.warehouse) <= _SHARE * room:
                yield design

    def notices(self, synopsis: Synopsis) -> Sequence[str]:
        return synopsis.definition.columns

    def exact_plans(
        self, synopses: Sequence[Synopsis], known: Knowledge, columns: Sequence[Column]
    ) -> list[Plan]:
        block, branches = known.block, split(known.block)
        own = [_probe(synopses, known, branch) for branch in branches]
        if all(own) and (first := own[0]):  # then any one branch gives the answer, from no rows
            probes, rest = list(filter(None, own)), first.emptied
        else:
            inner = {name: _probe(synopses, known, one) for name, one in block.inner.items()}
            emptied = {name: probe.emptied for name, probe in inner.items() if probe}
            probes = list(filter(None, inner.values()))
            read = [block, *(one for name, one in block.inner.items() if name not in emptied)]
            if not probes or not all(known.is_small(a) for one in read for a in one.tables):
                return []
            subqueries = block.subqueries | emptied
            subqueries |= {n: replace(one, subqueries=subqueries) for n, one in subqueries.items()}
            rest = replace(block, subqueries=subqueries)
        return [_Plan(probes, known, writing.as_query(rest, known.table), columns)]


class _Design(SketchDesign):
    index = (BLOCK.name,)

    def __init__(self, definition: Definition, survey: Survey, distinct: int = 0) -> None:
        self._distinct = distinct or survey.rows(definition.table)
        super().__init__(definition, survey)

    def _configure(self, options: Mapping[str, float]) -> None:
        check_options(self.definition, ["error"])
        self._error = options.get("error", _DEFAULT_ERROR)
        self._blocks = blocks_for(self._distinct, self._error)

    def size(self, warehouse: Warehouse) -> float:
        return (8 * len(SHIFTS) + warehouse.traits.row_bytes) * self._blocks

    def most_rows(self) -> int:
        return round(GROWTH * self._blocks)

    def _fill(self, warehouse: Warehouse) -> tuple[Any, list[exp.Select]]:
        layout, rows = blocks.fill(warehouse, self.definition, self._error)
        return layout, [rows]


def might_contain(warehouse: Warehouse, synopsis: Synopsis, key: exp.Expr) -> exp.Expr:
    """For a value of the column's type."""
    return blocks.passes(warehouse, synopsis, hashed(warehouse, synopsis.definition, key))


class _Probe:
    """Whether a condition's constants are all absent. If so, its block is as `emptied`."""

    def __init__(
        self, synopsis: Synopsis, known: Knowledge, column: Ref, keys: exp.Expr, emptied: Block
    ) -> None:
        self.name, self.column, self.emptied = synopsis.definition.name, column, emptied
        self._storage, self._blocks = synopsis.storage, int(synopsis.layout["blocks"])
        warehouse, self._revision = known.warehouse, synopsis.revision
        first = hashed(warehouse, synopsis.definition, KEY)
        self.text = Text(warehouse.sql(trees.select([KEY, first, warehouse.hash([first])], keys)))

    def is_absent(self, warehouse: Warehouse, constants: Constants) -> bool:
        # What a comparison with a key of another type means is for the warehouse to say.
        try:
            keys, firsts, seconds = zip(*warehouse.fetch(*self.text.render(constants)), strict=True)
        except DataError:
            return False
        if None in keys:
            return False
        places = (divmod(first % self._blocks, _PAGE) for first in firsts)
        size = 8 * len(SHIFTS) * _PAGE
        found = [
            loaded(
                (self._storage, self._revision, page), size, partial(self._page, warehouse, page)
            )[place]
            for page, place in places
        ]
        return not holds(np.array(found), np.array(seconds, np.uint64)).any()

    def _page(self, warehouse: Warehouse, number: int) -> Words:
        within = BLOCK.between(number * _PAGE, (number + 1) * _PAGE - 1)
        query = trees.select([BLOCK, *WORDS], warehouse.own(self._storage), where=[within])
        places, *words = warehouse.arrays(query)
        page = np.zeros((_PAGE, len(SHIFTS)), np.uint64)
        page[places % _PAGE] = np.transpose([one.astype(np.uint64) for one in words])
        return page


class _Plan(Plan):
    def __init__(
        self, probes: list[_Probe], known: Knowledge, rest: exp.Select, columns: Sequence[Column]
    ) -> None:
        self._probes, self._columns = probes, columns
        is_short = not known.block.tables or probes[0].column[0] in known.block.tables
        self._rows = Lookup(known, rest, lambda rows: rows, None, is_kept=is_short)
        self.cost = (known.warehouse.costs.statement * len(probes),)
        scans = (costs.lookup_seconds(known, probe.column) for probe in probes)
        self._exact_seconds = sum(scans)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        if settings.min_gain * self.cost[0] > self._exact_seconds:
            raise NotWorthwhile(settings.min_gain)
        for probe in self._probes:
            if not probe.is_absent(warehouse, constants):
                raise Decline(f"{probe.name} cannot rule the key out")
        if (rows := self._rows(warehouse, constants)) is None:
            raise Decline("a constant of the query is of the wrong type")
        names = list(dict.fromkeys(probe.name for probe in self._probes))
        answer = Answer(self._columns, iter(rows), synopses=names)
        return Result(answer, self._probes[0].text.render(constants), "one block for each key")


def _probe(synopses: Sequence[Synopsis], known: Knowledge, block: Block) -> _Probe | None:
    for synopsis in synopses:
        for alias, table in block.tables.items():
            column = alias, synopsis.definition.columns[0]
            if table == synopsis.definition.table and (found := equality(known, block, column)):
                tests = [exp.false() if one is found[0] else one for one in block.conditions]
                return _Probe(synopsis, known, column, found[1], replace(block, conditions=tests))
    return None
