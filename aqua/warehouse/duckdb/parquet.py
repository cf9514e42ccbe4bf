"""Following a view over Parquet files, which are known by their names, sizes and times."""

from collections.abc import Hashable

from sqlglot import exp

from aqua import trees
from aqua.errors import DatabaseError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import SIGN, Change, Version
from aqua.warehouse.duckdb import files, hashing
from aqua.warehouse.model import TableName


class Files:
    """A view's files at one moment."""

    def __init__(self, warehouse: Warehouse, table: TableName, definition: str) -> None:
        self._warehouse, self._table, self._definition = warehouse, table, definition
        self.listing = files.listing(files.parquet_patterns(definition))
        self._oldest_first = sorted(self.listing, key=lambda file: (file.changed, file.name))
        # What a view computes may depend on the zone.
        is_zoned = files.computes(definition)
        self._zone = is_zoned and warehouse.fetch("SELECT current_setting('TimeZone')")[0]

    def query(self) -> exp.Query | None:
        """The view on just these files, whatever is added later. None if it cannot be written."""
        return files.reading_only(self._definition, self.listing)

    def state(self, since: Version) -> Hashable:
        """Equal whenever the change from that version is."""
        return since, self._definition, self._zone, self.listing

    def version(self) -> Version:
        return self._version(self._warehouse.count(self._warehouse.table(self._table)))

    def change(self, since: Version) -> Change | None:
        """None unless files were only added. Those of an earlier version are the oldest."""
        if self._version(since.rows) == since:
            return Change.none(since)
        added = files.reading_only(self._definition, self._oldest_first[since.tally :])
        if added is None or self._digest(since.tally) != since.digest:
            return None
        warehouse, fields = self._warehouse, self._warehouse.fields(self._table)
        try:
            columns = warehouse.describe(warehouse.sql(added))
            rows = warehouse.count(added)
        except DatabaseError:
            return None  # such as a file that is still being written
        if [(warehouse.normalise(trees.name(name)), kind) for name, kind in columns] != [
            (one.name, one.type) for one in fields
        ]:
            return None
        sign = trees.named(trees.integer(1), SIGN)
        signed = trees.select([exp.Star(), sign], trees.source(added, "added"))
        return Change(signed, rows, 0, self._version(since.rows + rows), is_remote=True)

    def _version(self, rows: int) -> Version:
        return Version(rows, self._digest(len(self.listing)), tally=len(self.listing))

    def _digest(self, count: int) -> str:
        return hashing.digest(self._definition, self._zone, self._oldest_first[:count])
