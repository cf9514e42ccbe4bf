"""What the columns of a stored sample hold."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from aqua.catalog.model import Range
from aqua.warehouse.model import Link, TableName

BY_KEY = ("join_key", "distinct")  # the kinds whose unit is a value of a column

LEVEL = "level"  # the smallest level that the row is in
BOOST = "aqua boost"  # how often its probability was doubled; it stands among users' own names
CAPPED = "aqua capped"  # its value has rows that a distinct sample left out


@dataclass
class Role:
    """A table as reached from the sampled one. A nation may be both a buyer's and a seller's."""

    number: int  # 0 for the sampled table itself
    table: TableName
    parent: int
    link: Link | None  # from the parent
    columns: dict[str, str]  # where each of its columns is stored
    flag: str | None = None  # true where the join found a row; None when it always did


class Stratification(NamedTuple):
    columns: list[str]
    storage: str  # the table that has each stratum's values, boost and size
    rows: int


@dataclass
class Layout:
    rate: float  # of a row with no boost
    roles: list[Role]  # parents come first
    population: list[int] = field(default_factory=list)  # how many rows had each boost
    unit: str | None = None  # the column whose values were drawn, if it was just one
    unit_rows: int = 1  # the most rows that share a value of it
    strata: Stratification | None = None
    thresholds: dict[str, float] = field(default_factory=dict)  # where each column's tail begins
    # Each band that has rows, with the ranges of the sampled table's columns in it.
    bands: list[tuple[int, dict[str, Range]]] = field(default_factory=lambda: [(0, {})])
    # By their smallest level, how many values lost rows to a cap. Empty if none did.
    capped: list[int] = field(default_factory=list)

    # The rest is needed only to draw more rows, and to store them.
    seed: int = 0
    key: list[str] = field(default_factory=list)  # what is hashed, if not the row's contents
    counted_rows: int = 1  # the most that a key is known to have had, where unit_rows is a bound
    cap: int = 0  # on the rows of one value
    dormant: dict[str, float] = field(default_factory=dict)  # thresholds that no row has reached
    labels: list[str] = field(default_factory=list)  # columns that may yet get a rare value
    locators: list[str] = field(default_factory=list)  # columns by which a row is quick to find
    lapsed: list[Role] = field(default_factory=list)  # whose keys have stopped being unique
    time: str | None = None  # the stored column by which rows are placed
    loose: int = 0  # rows that were added or removed since they were put in order
    ordinary: float = 1.0  # the rate when it was built, over the share that there was room for

    @property
    def is_boosted(self) -> bool:
        return len(self.population) > 1

    @property
    def is_vague(self) -> bool:
        """Whether the bound on a key's rows may have grown far above the truth."""
        return self.unit_rows > 1.5 * self.counted_rows

    def capped_at(self, level: int) -> int:
        return sum(self.capped[max(level, 0) :])

    def to_json(self) -> Any:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Any) -> Layout:
        roles, lapsed = ([Role(**role) for role in stored[part]] for part in ("roles", "lapsed"))
        for role in (*roles, *lapsed):
            role.table = TableName(*role.table)
            if role.link:
                columns, _, key = role.link
                role.link = Link(tuple(columns), role.table, tuple(key))
        strata = stored["strata"] and Stratification(*stored["strata"])
        bands = [
            (band, {name: Range(*ends) for name, ends in ranges.items()})
            for band, ranges in stored["bands"]
        ]
        read = {"roles": roles, "lapsed": lapsed, "strata": strata, "bands": bands}
        return cls(**stored | read)
