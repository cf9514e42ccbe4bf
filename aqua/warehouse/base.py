"""What Aqua asks of a warehouse. An adapter is one connection to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.reading import read, write
from aqua.warehouse.change import Effect, Watch
from aqua.warehouse.model import (
    SCHEMA,
    Access,
    Costs,
    Field,
    Link,
    Nature,
    Record,
    TableName,
    Traits,
)


class Warehouse(ABC):
    dialect: Dialect
    costs: Costs
    traits: Traits
    block_bytes: int  # the step in which storage grows
    read_only: bool
    watch: Watch

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """Whether the user has one open."""

    # Connections

    @classmethod
    @abstractmethod
    def open(cls, target: str, access: Access) -> Warehouse: ...

    @abstractmethod
    def clone(self) -> Warehouse:
        """Another connection to the same database, in its default state."""

    @abstractmethod
    def close(self) -> None:
        """Close this connection."""

    @abstractmethod
    def cancel(self) -> None:
        """From another thread, make the running statement fail, and every later one."""

    # Statements

    def forget(self) -> None:  # noqa: B027 - most engines are cheap to ask
        """An adapter may keep what it has seen of tables until this is called."""

    @abstractmethod
    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        """Run a user's statement. A query has no `effect`. Rows are fetched as they are read."""

    @abstractmethod
    def append(self, table: exp.Table, data: Any, *, by_name: bool) -> Answer:
        """Insert the rows of an Arrow table or a data frame."""

    @abstractmethod
    def load(self, table: exp.Table, file: Path, keys: Sequence[Sequence[str]]) -> None:
        """Make a table of a Parquet file, ready for queries.

        `keys` are the columns by which it is joined, of which the first are unique.
        """

    @abstractmethod
    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        """Run a statement of Aqua's own."""

    def with_arrays(self, values: Sequence[exp.Expr], lists: Sequence[exp.Expr]) -> list[exp.Expr]:
        """The select list for `fetch_arrays`."""
        return [*values, *lists]

    def fetch_arrays(self, sql: str, parameters: Parameters, lists: int) -> list[Row]:
        """As `fetch`, where the last columns are lists of numbers: NumPy arrays, or else None."""
        return [
            (*row[:at], *(np.array(one) if one else None for one in row[at:]))
            for row in self.fetch(sql, parameters)
            for at in [len(row) - lists]
        ]

    def arrays(self, query: exp.Query) -> list[NDArray[Any]]:
        """Each column of a query whose values are numbers, and never NULL."""
        columns = zip(*self.query(query), strict=True)
        return [*map(np.array, columns)] or [np.empty(0, np.int64) for _ in query.selects]

    @abstractmethod
    def describe(self, sql: str, parameters: Parameters = None) -> list[Column]:
        """The columns a query would return, or its error, without running it."""

    @abstractmethod
    def explain(self, sql: str, parameters: Parameters = None) -> list[Row]:
        """The engine's own plan for a query, as pairs of a heading and a text."""

    @abstractmethod
    def check_syntax(self, sql: str) -> None:
        """Raise the engine's own syntax error, if there is one."""

    @abstractmethod
    def is_contained(self, sql: str) -> bool:
        """Whether the engine sees one query, which calls nothing that has other effects."""

    @abstractmethod
    def define_identities(self, names: Sequence[str]) -> None:
        """Make these functions return their argument on this connection, unless they exist."""

    @abstractmethod
    def define_function(self, name: str, parameters: Sequence[str], body: exp.Expr) -> bool:
        """Define it on this connection until `forget_functions`. False if the user has one."""

    @abstractmethod
    def forget_functions(self) -> None: ...

    @abstractmethod
    def failure(self, message: exp.Expr) -> exp.Expr:
        """A condition that fails the statement with this message, if it is evaluated."""

    @abstractmethod
    def may_convert(self, field: Field, value: exp.Expr) -> exp.Expr:
        """The test for a value that may equal others of the column than the one it is cast to."""

    def read(self, tokens: list[Token], sql: str) -> exp.Expr | None:
        """A statement's tree, in which each node means what the rewriter takes it to."""
        return read(tokens, sql, self.dialect)

    def sql(self, tree: exp.Expr) -> str:
        return write(tree, self.dialect)

    def data_type(self, name: str) -> exp.DataType:
        return exp.DataType.build(name, dialect=self.dialect, udt=True)

    def as_value_of(self, field: Field, value: exp.Expr) -> exp.Expr:
        """In the column's type and collation, or else NULL or a DataError."""
        cast = exp.TryCast(this=value.copy(), to=self.data_type(field.type), safe=True)
        if not field.collation:
            return cast
        parts: list[exp.Expr] = [*map(trees.name, field.collation)]
        return exp.Collate(this=cast, expression=exp.Dot.build(parts) if parts[1:] else parts[0])

    def query(self, tree: exp.Expr) -> list[Row]:
        return self.fetch(self.sql(tree))

    # The schema

    @abstractmethod
    def context(self) -> Hashable:
        """Equal whenever the same text means the same query: tables, views and settings."""

    @abstractmethod
    def unusual_setting(self) -> str | None:
        """A setting that makes SQL mean something other than the dialect says, if any."""

    @abstractmethod
    def sorts_plainly(self, type_name: str) -> bool:
        """Whether its values, with no collation named, come to Python as ones that sort alike."""

    @abstractmethod
    def function_natures(self) -> Mapping[str, Nature]:
        """The functions that are not known to be a fixed function of their arguments."""

    @abstractmethod
    def tables(self) -> list[TableName]:
        """The tables of the database, Aqua's own included, and its views that only read files."""

    def has(self, table: TableName) -> bool:
        return table in self.tables()

    def own_tables(self) -> set[str]:
        return {table.name for table in self.tables() if table.schema.lower() == SCHEMA}

    @abstractmethod
    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        """The one of `tables` that a name in a query, or in a view's definition, surely means."""

    def obstacle(self, table: exp.Table) -> str | None:
        """Why a table that exists is none of `tables`, and what would help."""
        return None

    @abstractmethod
    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        """The CREATE VIEW statement for a name that surely means a view, and none of `tables`."""

    @abstractmethod
    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        """Whether any of these words is the name of a view."""

    @abstractmethod
    def fields(self, table: TableName) -> list[Field]: ...

    @abstractmethod
    def declared_keys(self, table: TableName) -> list[tuple[str, ...]]:
        """Those that the engine enforces."""

    def indexed(self, table: TableName) -> list[str]:
        """The columns by which its rows are found without a scan, whatever their order."""
        return []

    def rough_rows(self, table: TableName) -> int:
        """Exact up to a million."""
        return self.count(self.table(table))

    @abstractmethod
    def declared_links(self, table: TableName) -> list[Link]: ...

    @abstractmethod
    def table(self, table: TableName) -> exp.Table:
        """A reference that means this table on any connection."""

    def own(self, name: str) -> exp.Table:
        return self.table(TableName(SCHEMA, name))

    def normalise(self, identifier: exp.Identifier) -> str:
        return self.dialect.normalize_identifier(identifier.copy()).name

    # Building

    @abstractmethod
    def hash(self, values: Sequence[exp.Expr]) -> exp.Expr:
        """A well-mixed hash of whole numbers, and of what `hashable` and `fingerprint` give."""

    @abstractmethod
    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        """A value of the column, in a form that hashes alike for all that equal it."""

    @abstractmethod
    def fingerprint(self, values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
        """A hash of columns' values that tells apart even those that are equal, as 0.0 and -0.0."""

    @abstractmethod
    def hash_family(self) -> str:
        """Differs if `hash` does, as it may after an upgrade."""

    def bit(self, position: exp.Expr) -> exp.Expr:
        """A word of 64 bits with just this one set."""
        one = exp.cast(trees.integer(1), "BIGINT")
        return exp.BitwiseLeftShift(this=one, expression=exp.cast(position, "INT"))

    def unit(self, values: Sequence[exp.Expr]) -> exp.Expr:
        """A hash spread evenly over [0, 1)."""
        spare = trees.integer(self.traits.hash_bits - 53)
        top = exp.BitwiseRightShift(this=trees.enclosed(self.hash(values)), expression=spare)
        return trees.double(top) * trees.real(2.0**-53)

    @abstractmethod
    def glimpse(self, table: TableName, rate: float) -> exp.Select:
        """About this share of the rows, chosen cheaply and alike each time. Not for answers."""

    @abstractmethod
    def stripes(self, table: TableName, rows: int) -> exp.Select:
        """A few thousand of a table's `rows`, from all over it, in far less time than a scan."""

    @abstractmethod
    def row_id(self, alias: str) -> exp.Expr:
        """A value that differs for each row of a stored table, within one query."""

    @abstractmethod
    def scratch(self, query: exp.Query) -> exp.Table:
        """Keep a query's rows until `drop_scratch`, or until this connection closes."""

    @abstractmethod
    def drop_scratch(self) -> None: ...

    @abstractmethod
    def stored_bytes(self, table: TableName) -> int: ...

    @abstractmethod
    def trial_bytes(self, query: exp.Query) -> int:
        """What a query's rows would take as a table, found without touching the database."""

    def flush(self) -> None:  # noqa: B027 - most engines have nothing to do
        """Bring storage up to date, so that `stored_bytes` is accurate."""

    @abstractmethod
    def create(self, name: str, query: exp.Query, index: Sequence[str] = ()) -> None:
        """Make one of Aqua's tables, whose rows will be looked up by these columns."""

    @abstractmethod
    def change(self, statement: exp.Expr) -> int:
        """Run a write to one of Aqua's tables. Returns how many rows it changed."""

    @abstractmethod
    def drop(self, table: exp.Table) -> None:
        """One of Aqua's tables, or a scratch one."""

    @abstractmethod
    def records(self) -> list[tuple[str, str]]:
        """The kind and the body of each record of the catalog that this user may see."""

    @abstractmethod
    def save(self, records: Sequence[Record]) -> None:
        """Replace the catalog, within a transaction."""

    def count(self, relation: exp.Table | exp.Query) -> int:
        rows: int = self.query(trees.select([trees.count()], trees.source(relation, "r")))[0][0]
        return rows
