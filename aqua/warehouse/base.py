"""What Aqua asks of a warehouse. An adapter is one connection to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from numpy.typing import NDArray
from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError
from aqua.warehouse.change import Effect, Watch
from aqua.warehouse.model import SCHEMA, Access, Costs, Field, Link, Nature, TableName


class Warehouse(ABC):
    dialect: Dialect
    costs: Costs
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

    @abstractmethod
    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        """Run a user's statement. A query has no `effect`. Rows are fetched as they are read."""

    @abstractmethod
    def holding(self, data: Any) -> AbstractContextManager[exp.Table]:
        """An Arrow table or a data frame, as a table that this connection can read meanwhile."""

    @abstractmethod
    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        """Run a statement of Aqua's own."""

    @abstractmethod
    def with_arrays(self, values: Sequence[exp.Expr], lists: Sequence[exp.Expr]) -> list[exp.Expr]:
        """The select list for `fetch_arrays`."""

    @abstractmethod
    def fetch_arrays(self, sql: str, parameters: Parameters = None) -> list[Row]:
        """As `fetch`, with each list of numbers as a NumPy array, which is far faster."""

    @abstractmethod
    def arrays(self, query: exp.Query) -> list[NDArray[Any]]:
        """Each column of a query whose values are numbers, and never NULL."""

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

    def sql(self, tree: exp.Expr) -> str:
        return tree.sql(self.dialect, unsupported_level=ErrorLevel.RAISE, comments=False)

    def data_type(self, name: str) -> exp.DataType:
        return exp.DataType.build(name, dialect=self.dialect, udt=True)

    def as_value_of(self, field: Field, value: exp.Expr) -> exp.Expr:
        """In the column's type and collation, or NULL if it cannot be."""
        cast = exp.TryCast(this=value.copy(), to=self.data_type(field.type))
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

    @abstractmethod
    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        """The one of `tables` that a name in a query, or in a view's definition, surely means."""

    @abstractmethod
    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        """The CREATE VIEW statement for a name that surely means a view, and none of `tables`."""

    @abstractmethod
    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        """Whether any of these words is the name of a view."""

    @abstractmethod
    def fields(self, table: TableName) -> list[Field]: ...

    @abstractmethod
    def declared_keys(self, table: TableName) -> list[tuple[str, ...]]: ...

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
        """A well-mixed hash of 64 bits."""

    @abstractmethod
    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        """A value of the column, in a form that hashes alike for all that equal it."""

    @abstractmethod
    def fingerprint(self, values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
        """A hash of columns' values that tells apart even those that are equal, as 0.0 and -0.0."""

    @abstractmethod
    def hash_family(self) -> str:
        """Differs if `hash` does, as it may after an upgrade."""

    @abstractmethod
    def bit(self, position: exp.Expr) -> exp.Expr:
        """A word of 64 bits with just this one set."""

    @abstractmethod
    def unit(self, values: Sequence[exp.Expr]) -> exp.Expr:
        """A hash spread evenly over [0, 1)."""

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

    @abstractmethod
    def flush(self) -> None:
        """Bring storage up to date, so that `stored_bytes` is accurate."""

    def create(self, name: str, query: exp.Query) -> None:
        self.query(exp.Create(this=self.own(name), kind="TABLE", expression=query.copy()))

    def change(self, statement: exp.Expr) -> int:
        """Run a write to one of Aqua's tables. Returns how many rows it changed."""
        rows: int = self.query(statement)[0][0]
        return rows

    def drop(self, table: exp.Table) -> None:
        self.query(exp.Drop(tables=[table.copy()], kind="TABLE", exists=True))

    def drop_own_schema(self) -> None:
        """Unless anything is left in it."""
        schema = exp.Table(db=trees.name(SCHEMA))  # qualified, it could be taken for a nested one
        with suppress(DatabaseError):
            self.query(exp.Drop(tables=[schema], kind="SCHEMA", exists=True))

    def count(self, relation: exp.Table | exp.Query) -> int:
        rows: int = self.query(trees.select([trees.count()], trees.source(relation, "r")))[0][0]
        return rows
