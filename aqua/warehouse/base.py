"""What Aqua asks of a warehouse. An adapter is one connection to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import Error

SCHEMA = "aqua"


class Access(Enum):
    CREATE = auto()  # as WRITE, and a missing database is created
    WRITE = auto()
    READ = auto()
    CONFINED = auto()  # as READ, and statements reach nothing outside the warehouse


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


class Family(Enum):
    """Types that Aqua treats alike. Equal values of all but OTHER cannot be told apart."""

    INTEGER = auto()
    FRACTION = auto()
    TEXT = auto()
    DATE = auto()
    TIMESTAMP = auto()
    LABEL = auto()  # booleans, enums, UUIDs and times of day
    OTHER = auto()  # collated text, intervals, blobs and nested types

    @property
    def numeric(self) -> bool:
        return self in (Family.INTEGER, Family.FRACTION)


class Nature(Enum):
    USER_DEFINED = "user-defined"
    AGGREGATE = "aggregate"
    VOLATILE = "volatile"
    STABLE = "stable"  # fixed within one query, like now()


class Field(NamedTuple):
    name: str  # normalised, as the dialect compares names
    type: str
    family: Family
    is_unsteady: bool = False  # computed as it is read, in a way that a setting can change
    collation: tuple[str, ...] = ()  # its own, if it has one

    @property
    def is_float(self) -> bool:
        return self.family is Family.FRACTION and "(" not in self.type

    @property
    def is_collated(self) -> bool:
        return (self.type, self.family) == ("VARCHAR", Family.OTHER)

    @property
    def has_spellings(self) -> bool:
        """Whether equal values can be told apart, as 'a' from 'A' or 0.0 from -0.0."""
        return self.family is Family.OTHER or self.is_float

    @property
    def is_wide(self) -> bool:
        """Of more than 64 bits, which an engine may fold together before it hashes them."""
        digits = self.type.removeprefix("DECIMAL(").partition(",")[0]
        return self.type in ("HUGEINT", "UHUGEINT", "UUID") or (
            digits.isdigit() and int(digits) > 18
        )

    @property
    def is_hashable(self) -> bool:
        """Whether its values hash alike just when they are equal, whatever the settings."""
        is_plain = self.family is not Family.OTHER or self.type == "BLOB" or bool(self.collation)
        return is_plain and not self.is_unsteady

    @property
    def hashed_as(self) -> str:
        """The type in which it is hashed, so that integers of different widths agree."""
        fits = self.family is Family.INTEGER and self.type != "UBIGINT"
        return "VARCHAR" if self.is_wide else "BIGINT" if fits else self.type


class Link(NamedTuple):
    """A many-to-one join: `columns` of some table equal the unique `key` of `target`."""

    columns: tuple[str, ...]
    target: TableName
    key: tuple[str, ...]


class Version(NamedTuple):
    """Equal versions of a table hold the same rows under the same columns."""

    rows: int
    digest: str


class Effect(NamedTuple):
    """What a statement may change, as far as its words tell."""

    table: exp.Table | None = None  # nothing else is changed, unless `anything`
    changes_rows: bool = False  # if it reports any rows, the table is no longer what it was
    anything: bool = False
    is_setting: bool = False  # of the connection or the engine, so nothing stored is changed
    transaction: str | None = None  # "begin", "commit" or "rollback"


@dataclass(frozen=True)
class Costs:
    """Rough times in seconds, which only ever decide between two ways to get an answer."""

    statement: float
    value: float  # to read one value
    aggregate: float  # to add one value to an aggregate
    function: float  # to call a function on one value
    lookup: float  # to find one row's group; finding its partner in a join takes twice that
    sort: float  # to give one value its place in a quantile, or to read text that seldom repeats
    crowded: float  # to find one row's place among very many groups


class Warehouse(ABC):
    dialect: Dialect
    costs: Costs
    block_bytes: int  # the step in which storage grows
    read_only: bool
    in_transaction: bool

    # Connections

    @classmethod
    @abstractmethod
    def open(cls, target: str, access: Access) -> Warehouse: ...

    @abstractmethod
    def clone(self) -> Warehouse:
        """Another connection to the same database, in its default state."""

    @abstractmethod
    def close(self) -> None:
        """Close this connection. Close the clones before the connection they came from."""

    # Statements

    @abstractmethod
    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        """Run a user's statement. A query has no `effect`. Rows are fetched as they are read."""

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

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, on one snapshot, for changes to Aqua's own schema and no other."""
        self.fetch("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(Error):
                self.fetch("ROLLBACK")
            raise
        self.fetch("COMMIT")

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
        """Keep a query's rows until this connection closes."""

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

    def drop(self, table: exp.Table) -> None:
        self.query(exp.Drop(tables=[table.copy()], kind="TABLE", exists=True))

    def count(self, relation: exp.Table | exp.Query) -> int:
        rows: int = self.query(trees.select([trees.count()], trees.source(relation, "r")))[0][0]
        return rows

    # Change

    @abstractmethod
    def epoch(self) -> Hashable:
        """Differs from its last value if anything may have been committed since. Very cheap."""

    @abstractmethod
    def file_state(self, table: TableName) -> Hashable:
        """As `epoch`, for the files that a view reads. None for a table."""

    @abstractmethod
    def version(self, table: TableName) -> Version:
        """The table's version as this connection sees it. May scan the table."""

    @abstractmethod
    def unchanged(self, table: TableName, since: Version, *, patient: bool) -> bool | None:
        """Whether the table is still at a version. None if unknown and not worth a scan now."""

    @abstractmethod
    def forget_versions(self) -> None:
        """Remove whatever is kept outside the database to track change."""
