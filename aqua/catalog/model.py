"""The catalog's records."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from aqua.warehouse.change import Version
from aqua.warehouse.model import TableName

# Below this a table is not sampled unasked, and is cheap enough to consult while planning.
SMALL_TABLE_ROWS = 100_000
HIGHEST_RATE = 0.5  # beyond this a sample saves no time

_UNKNOWN = Version(0, "")


class Range(NamedTuple):
    """The extremes of a column. Dates and timestamps count seconds since 1970."""

    low: float
    high: float


def widened(ranges: dict[str, Range], more: dict[str, Range]) -> dict[str, Range]:
    """Ranges that hold the values of both. NaN is above every number."""
    return ranges | {
        name: Range(float(np.fmin(low, other.low)), float(np.maximum(high, other.high)))
        for name, (low, high) in more.items()
        for other in [ranges.get(name, more[name])]
    }


def narrowed(ranges: dict[str, Range], limits: dict[str, Range]) -> dict[str, Range]:
    """What is left of ranges within others, where those are finite."""
    both = ranges | {
        name: Range(float(np.fmax(low, limits[name].low)), float(np.fmin(high, limits[name].high)))
        for name, (low, high) in ranges.items()
        if name in limits and np.isfinite(limits[name]).all()
    }
    return {name: ends for name, ends in both.items() if not ends.low > ends.high}


class Domain(NamedTuple):
    """Every combination of values that some columns of a table take."""

    number: int  # marks its rows among the table's other domains
    columns: tuple[str, ...]
    rows: int
    # A timestamp's domain has the first and the last value of each stretch of so many seconds.
    grain: int = 0


@dataclass(frozen=True)
class Facts:
    """What holds for every row of one version of a table."""

    table: TableName
    version: Version
    ranges: dict[str, Range]
    never_null: list[str]
    keys: list[tuple[str, ...]]  # unique among the rows where they are not NULL
    clustered: list[str]  # stored about in order, so that a filter on one skips most of the table
    domains: list[Domain]
    storage: str | None  # the table in Aqua's schema that holds the domains
    # Keys that have stopped being unique, each with how many rows are too many.
    repeats: list[tuple[tuple[str, ...], int]] = field(default_factory=list)
    has_followed: bool = False  # a change, since the table was profiled
    life: float = 0  # how many more rows may be removed before the table is due a fresh look


@dataclass(frozen=True)
class Definition:
    """A synopsis as it was asked for, which is all that a rebuild needs."""

    name: str
    table: TableName
    kind: str
    columns: list[str] = field(default_factory=list)  # as in USING congressional(a, b)
    options: dict[str, float] = field(default_factory=dict)
    seed: int = 0
    automatic: bool = False  # chosen by CREATE SYNOPSES, and replaced by the next one
    cells: list[str] = field(default_factory=list)  # as in BY (a, b)
    most_rows: int = 0  # its part of a budget in bytes, which stays as the table grows
    snapshot: bool = False  # its tables need not be tracked

    def room(self, table_rows: int) -> float:
        """The most rows that a sample may have."""
        if self.most_rows:
            return min(self.most_rows, HIGHEST_RATE * table_rows)
        return self.options["rate"] * table_rows


@dataclass(frozen=True)
class Synopsis:
    definition: Definition
    versions: dict[TableName, Version]  # of every table that it rests on
    storage: str  # a table in Aqua's schema, named anew by each build
    rows: int
    layout: Any  # whatever else its kind needs, as JSON values
    auxiliary: list[str] = field(default_factory=list)  # its other tables in Aqua's schema
    keys: list[tuple[TableName, list[str]]] = field(default_factory=list)  # that it takes as unique
    hash_family: str = ""  # the warehouse's, when it was built
    revision: str = ""  # new whenever its tables' contents change
    # Its answers are right whatever these say.
    is_untidy: bool = False  # its kind can make it smaller or quicker, or sharper
    is_worn: bool = False  # a rebuild would serve more queries

    @property
    def tables(self) -> list[str]:
        return [self.storage, *self.auxiliary]


@dataclass
class Catalog:
    synopses: dict[str, Synopsis] = field(default_factory=dict)
    facts: dict[TableName, Facts] = field(default_factory=dict)

    @property
    def storage(self) -> set[str]:
        """The tables in Aqua's schema that these records stand for."""
        names = {name for synopsis in self.synopses.values() for name in synopsis.tables}
        return names | {facts.storage for facts in self.facts.values() if facts.storage}

    def connected(self, tables: set[TableName]) -> set[TableName]:
        """These, and all that share a synopsis with one, directly or not."""
        sets = [one.versions.keys() for one in self.synopses.values()]
        while more := {table for one in sets if one & tables for table in one} - tables:
            tables = tables | more
        return tables

    def discredit(self, part: TableName | str) -> None:
        """Have a table's facts, or a named synopsis, count as those of an unknown version."""
        if isinstance(part, str):
            versions = dict.fromkeys(self.synopses[part].versions, _UNKNOWN)
            self.synopses[part] = replace(self.synopses[part], versions=versions)
        else:
            self.facts[part] = replace(self.facts[part], version=_UNKNOWN)
