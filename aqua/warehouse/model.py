"""The terms in which Aqua and an adapter speak of a warehouse."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

SCHEMA = "aqua"
MADE = "Synopses, made by Aqua"  # the comment on a schema that is Aqua's to drop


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


CATALOG = TableName(SCHEMA, "_catalog")  # every transaction of Aqua's changes it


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

    @property
    def temporal(self) -> bool:
        return self in (Family.DATE, Family.TIMESTAMP)


class Nature(Enum):
    USER_DEFINED = "user-defined"
    AGGREGATE = "aggregate"
    VOLATILE = "volatile"
    STABLE = "stable"  # fixed within one query, like now()


class Field(NamedTuple):
    name: str  # normalised, as the dialect compares names
    type: str  # VARCHAR, BOOLEAN, UUID, BLOB and DECIMAL(p,s) are spelt so on every engine
    family: Family
    is_unsteady: bool = False  # computed as it is read, in a way that a setting can change
    collation: tuple[str, ...] = ()  # its own, if it has one
    is_generated: bool = False

    @property
    def is_float(self) -> bool:
        """Or a decimal with no fixed scale."""
        return self.family is Family.FRACTION and "(" not in self.type

    @property
    def places(self) -> int | None:
        """After the point, for a number that has a fixed scale."""
        if self.is_float or not self.family.numeric:
            return None
        return int(self.type.rstrip(")").partition(",")[2] or 0)

    @property
    def is_collated(self) -> bool:
        return (self.type, self.family) == ("VARCHAR", Family.OTHER) or bool(self.collation)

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
    row: float = 0.0  # to pass over one row, whatever is read of it
    absorbing: float = 0.0  # to take in a change, however small
    probe: float | None = None  # to find one key's rows by an index, if joins use those


@dataclass(frozen=True)
class Traits:
    """How engines differ, where the rest of Aqua must know."""

    tracking: str  # how changes are noticed, as SHOW SYNOPSES puts it
    hash_bits: int  # a hash is a whole number of so many bits, with no sign
    row_bytes: int  # that a stored row takes beside its values
    has_row_order: bool  # a scan keeps the order of storage, and skips by the ranges of its parts
    has_deletes: bool = True


class Record(NamedTuple):
    """An entry of the catalog. It and its storage may reveal what these tables hold."""

    kind: str
    body: str
    tables: tuple[TableName, ...] = ()
    storage: tuple[str, ...] = ()  # tables in Aqua's schema
