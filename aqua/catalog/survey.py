"""A quick look at tables before a build. It guides choices; no answer rests on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import SMALL_TABLE_ROWS
from aqua.errors import DatabaseError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import SCHEMA, Family, Field, TableName
from synopses.allocation import Integers
from synopses.intervals import Array

_KEY_FAMILIES = {Family.INTEGER, Family.TEXT, Family.DATE, Family.LABEL}
_LONGEST_KEY = 40
_IN_ORDER = 0.9


@dataclass(frozen=True)
class Impression:
    """One column, as it looks in the glimpse."""

    field: Field
    values: int  # that are not NULL
    distinct: int
    width: float  # in characters; 0 for types of a fixed size

    @property
    def keylike(self) -> bool:
        whole = self.field.family in _KEY_FAMILIES or self.field.type.endswith(",0)")
        return whole and self.values > 0 and self.width <= _LONGEST_KEY


@dataclass(frozen=True)
class Glimpse:
    """A table, or a random part of it as large as a small table."""

    source: exp.Table
    rows: int
    columns: dict[str, Impression]

    @property
    def unique(self) -> list[str]:
        return [
            name
            for name, seen in self.columns.items()
            if seen.keylike and seen.distinct == seen.values > self.rows / 2
        ]


class Frequencies(NamedTuple):
    """So many `values` of a column have each number of rows in `sizes`. NULL counts as one."""

    sizes: Integers  # ascending
    values: Array


def frequencies(warehouse: Warehouse, table: TableName, column: str) -> Frequencies:
    """This reads the whole column."""
    size, whole = trees.column("size"), warehouse.table(table)
    counted = [trees.named(trees.count(), size.name)]
    sizes = trees.source(trees.select(counted, whole, group_by=[trees.column(column)]), "sizes")
    query = trees.select([size, trees.double(trees.count())], sizes, group_by=[size])
    return Frequencies(*warehouse.arrays(query.order_by(size)))


class Survey:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        # Composite keys that looked unique when a join was inferred.
        self.suspected_keys: dict[TableName, set[tuple[str, ...]]] = {}
        self._rows: dict[TableName, int] = {}
        self._glimpses: dict[TableName, Glimpse] = {}
        self._frequencies = cache(lambda table, column, _: frequencies(warehouse, table, column))
        users = (name for name in warehouse.tables() if name.schema.lower() != SCHEMA)
        self.tables = sorted(filter(self._is_readable, users))

    def _is_readable(self, table: TableName) -> bool:
        """A view's files may be missing, or half written."""
        with suppress(DatabaseError):
            return self.rows(table) >= 0
        return False

    def rows(self, table: TableName) -> int:
        if table not in self._rows:
            self._rows[table] = self.warehouse.rough_rows(table)
        return self._rows[table]

    def frequencies(self, table: TableName, column: str) -> Frequencies:
        """Exact, even within a later transaction: they are read again if the table may differ."""
        return self._frequencies(table, column, self.warehouse.watch.mark(table))

    def glimpse(self, table: TableName) -> Glimpse:
        if table not in self._glimpses:
            self._glimpses[table] = self._look(table)
        return self._glimpses[table]

    def combinations(self, table: TableName, columns: Sequence[str]) -> int:
        """How many different combinations of values the columns take in the glimpse."""
        source = self.glimpse(table).source
        return self.warehouse.count(trees.select(map(trees.column, columns), source, distinct=True))

    def likely_keys(self, table: TableName) -> list[tuple[str, ...]]:
        keys = {*self.warehouse.declared_keys(table), *self.suspected_keys.get(table, ())}
        return sorted(keys.union((name,) for name in self.glimpse(table).unique))

    def clustered(self, table: TableName) -> list[str]:
        """The columns on which a filter lets the warehouse skip most of the table."""
        if not self.warehouse.traits.has_row_order:
            return self.warehouse.indexed(table)
        # Then they are those whose values rise or fall with the rows' places.
        glimpse, values = self.glimpse(table), {}
        for name, seen in glimpse.columns.items():
            if seen.field.family.temporal:
                values[name] = trees.epoch(trees.column(name))
            elif seen.field.family.numeric and not seen.field.is_float:
                values[name] = trees.double(trees.column(name))
        if not values or self.rows(table) <= SMALL_TABLE_ROWS:
            return []
        outputs = [trees.named(value, f"v{i}") for i, value in enumerate(values.values())]
        numbered = trees.select(
            [*outputs, trees.named(exp.Window(this=exp.RowNumber()), "place")], glimpse.source
        )
        pairs = (
            trees.call("corr", trees.column(one.alias), trees.column("place")) for one in outputs
        )
        [found] = self.warehouse.query(trees.select(pairs, trees.source(numbered, "numbered")))
        return [name for name, r in zip(values, found, strict=True) if abs(r or 0) > _IN_ORDER]

    def _look(self, table: TableName) -> Glimpse:
        source = self.warehouse.table(table)
        if self.rows(table) > SMALL_TABLE_ROWS:
            rate = SMALL_TABLE_ROWS / self.rows(table)
            source = self.warehouse.scratch(self.warehouse.glimpse(table, rate))
        fields = self.warehouse.fields(table)
        outputs = [trees.count()]
        for field in fields:
            value = trees.column(field.name)
            hashed = self.warehouse.fingerprint([(field._replace(is_unsteady=False), value)])
            width = trees.double(exp.Avg(this=exp.Length(this=exp.cast(value, "TEXT"))))
            varying = field.family in (Family.TEXT, Family.OTHER)
            distinct = trees.count_distinct(hashed if field.family is Family.OTHER else value)
            outputs += [trees.count(value), distinct, width if varying else exp.Null()]
        [(rows, *found)] = self.warehouse.query(trees.select(outputs, source))
        columns = {
            field.name: Impression(field, found[3 * i], found[3 * i + 1], found[3 * i + 2] or 0.0)
            for i, field in enumerate(fields)
        }
        return Glimpse(source, rows, columns)
