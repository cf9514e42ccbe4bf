"""What the designs of all sketches share."""

import zlib
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design
from aqua.kinds.checks import counted_field
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName

GROWTH = 1.25  # under a budget in bytes, a sketch that outgrows its plan by more is dropped


class SketchDesign(Design):
    index: tuple[str, ...] = ()  # the columns by which rows of its tables are looked up

    def __init__(self, definition: Definition, survey: Survey) -> None:
        self.definition, self.tables, self._survey = definition, [definition.table], survey
        self._field = counted_field(definition, survey.warehouse)
        try:
            self._configure(definition.options)
        except ValueError as error:
            raise ProgrammingError(f"{definition.kind}: {error}") from None

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        table = self.definition.table
        layout, queries = self._fill(warehouse)
        names = [storage_name(self.definition.kind) for _ in queries]
        for name, query in zip(names, queries, strict=True):
            warehouse.create(name, query, [n for n in self.index if n in query.named_selects])
        rows = sum(warehouse.count(warehouse.own(name)) for name in names)
        versions = {table: facts[table].version}
        return Synopsis(self.definition, versions, names[0], rows, layout, names[1:])

    @abstractmethod
    def _configure(self, options: Mapping[str, float]) -> None:
        """Raises ValueError for options that make no sense."""

    @abstractmethod
    def _fill(self, warehouse: Warehouse) -> tuple[Any, list[exp.Select]]:
        """The layout, and the contents of each table."""


def hashed(warehouse: Warehouse, definition: Definition, value: exp.Expr) -> exp.Expr:
    """Salted apart from every other use. A sketch over a sample with its hash is badly biased."""
    salt = zlib.crc32(f"{definition.kind} {definition.seed}".encode())
    return warehouse.hash(
        [warehouse.hashable(counted_field(definition, warehouse), value), trees.integer(salt)]
    )


def add_counts(warehouse: Warehouse, table: exp.Table, gains: exp.Select) -> None:
    """Both have some keys and then a count. A row whose count falls to zero is removed."""
    *keys, count = gains.named_selects
    old, new = trees.sides(gains.named_selects)
    changed = trees.select(
        [exp.Star()], trees.source(gains, "gains"), where=[trees.column(count).neq(0)]
    )
    warehouse.change(
        trees.merge(
            trees.source(table, "old"),
            trees.source(changed, "new"),
            [trees.same(old[key], new[key]) for key in keys],
            updated={count: old[count] + new[count]},
            inserted=new,
            deleted=(old[count] + new[count]).eq(0),
        )
    )
