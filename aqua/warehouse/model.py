"""The terms in which Aqua and an adapter speak of a warehouse."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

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
    is_generated: bool = False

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
