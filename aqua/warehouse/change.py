"""What Aqua asks of a warehouse about change."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import TableName

SIGN = "aqua sign"  # 1 on a row that a table gained, and -1 on one that it lost
GAIN = trees.total(trees.column(SIGN))


class Overtaken(Exception):  # noqa: N818 - an outcome, not an error
    """Another connection got in the way. Nothing was changed, and the work can be tried again."""


class Version(NamedTuple):
    """Equal versions of a table hold the same rows under the same columns."""

    rows: int
    digest: str
    tally: int = 0  # whatever else the adapter needs to tell what was added to this version
    taken: float = 0.0  # when, if it is a snapshot whose table is not tracked


class Effect(NamedTuple):
    """What a statement may change, as far as its words tell."""

    tables: tuple[exp.Table, ...] = ()  # no other is changed, unless `anything`
    rows: str | None = None  # if only rows of one table change: "append", "delete" or "any"
    anything: bool = False
    is_setting: bool = False  # of the connection or the engine, so nothing stored is changed
    is_exclusive: bool = False  # it fails while another connection is writing
    transaction: str | None = None  # "begin", "commit" or "rollback"


class Lag(NamedTuple):
    """How far a table has moved on from a version."""

    rows: int | None  # that were inserted, updated or deleted; None if they are not known
    is_settled: bool = True  # False if asking again later might tell


class Change(NamedTuple):
    """The way from one version of a table to another. An update both removes and adds a row.

    A row that came and went in between may be listed twice, so apply the additions first.
    """

    rows: exp.Query  # the table's columns, and SIGN
    added: int
    removed: int
    version: Version  # the later one
    is_remote: bool = False  # the earlier rows are dear to read, even a column of them

    @classmethod
    def none(cls, version: Version) -> "Change":
        return cls(exp.Select(), 0, 0, version)


class Watch(ABC):
    """One connection's view of what has changed."""

    database: Hashable  # equal for this process's connections to one database

    def steady(self) -> AbstractContextManager[None]:
        """Around the making of one answer. Where it can, the warehouse stands still for it.

        Raises Overtaken at the end if what was read may not belong together.
        """
        return nullcontext()

    def alone(self, patience: float) -> AbstractContextManager[None]:
        """Keep other processes from changing the catalog, on a connection of Aqua's own.

        Raises Overtaken after waiting so many seconds, and ReadOnlyError if this user may not.
        """
        return nullcontext()

    def track(self, tables: Collection[TableName], *, snapshot: bool) -> list[str]:
        """Prepare tables for their `version`. Returns what the user should be told of that.

        A `snapshot` will do, if the engine would otherwise have to alter them.
        """
        return []

    @abstractmethod
    def mark(self, table: TableName) -> Hashable:
        """Differs from its last value if the table may have changed since. Very cheap."""

    @abstractmethod
    def lag(self, table: TableName, since: Version, *, patient: bool) -> Lag:
        """An impatient caller may be spared a scan, and then gets an unsettled lag."""

    @abstractmethod
    def written(self) -> dict[TableName, int]:
        """How many rows this process has changed in each table, that no transaction has taken."""

    @abstractmethod
    def holding_writers(self) -> AbstractContextManager[bool]:
        """Keep this process's commits waiting. False if this is no time to absorb changes."""

    @abstractmethod
    def transaction(
        self, tables: Collection[TableName], scanned: Collection[TableName]
    ) -> AbstractContextManager[None]:
        """All or nothing, for changes to Aqua's schema. These tables stand still for it.

        `scanned` are those whose `version` it may ask.
        """

    @abstractmethod
    def version(self, table: TableName) -> Version:
        """Within the transaction. It may scan the table, and changes count from here on."""

    @abstractmethod
    def change(self, table: TableName, since: Version) -> Change | None:
        """Within the transaction, what `lag` had found. Later changes count from here on.

        None if the table has changed in a way that is not known. A transaction that scans nothing
        is Overtaken instead, if that has yet to be verified.
        """

    @abstractmethod
    def follow_only(self, tables: Collection[TableName]) -> None:
        """Remove whatever is kept to track other tables, outside the database too."""
