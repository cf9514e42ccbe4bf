"""A table's log and its tail."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable

from sqlglot import exp

from aqua import trees
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import SIGN, Change, Version
from aqua.warehouse.duckdb import hashing
from aqua.warehouse.model import TableName

PREFIX = "changes_"
ROW_ID = trees.column("rowid")
# DuckDB numbers the rows that a transaction has added, and not yet committed, from here.
FIRST_UNCOMMITTED = 36_028_797_018_960_000


class Log:
    """It is named for its table's columns too, so that one which no longer fits is never used."""

    def __init__(self, warehouse: Warehouse, table: TableName) -> None:
        self._warehouse, self._fields = warehouse, warehouse.fields(table)
        self._shape = hashing.digest(
            [(one.name, one.type, one.family.name) for one in self._fields]
        )
        self.name = PREFIX + hashing.digest(table, self._shape)[:16]
        self.source = warehouse.table(table)
        self.is_possible = all(one.name not in (ROW_ID.name, SIGN) for one in self._fields)

    def exists(self) -> bool:
        return bool(self._warehouse.resolve(self._warehouse.own(self.name)))

    def restart(self) -> None:
        if self.exists():
            self._warehouse.change(exp.delete(self._warehouse.own(self.name)))
        elif self.is_possible:
            self._warehouse.create(self.name, self.signed(1, self.source).limit(0))

    def signed(self, sign: int, source: exp.Expr, *conditions: exp.Expr) -> exp.Select:
        columns = [trees.column(one.name) for one in self._fields]
        mark = trees.named(exp.cast(trees.integer(sign), "TINYINT"), SIGN)
        return trees.select([*columns, mark], source, where=conditions)

    def fingerprint(self) -> exp.Expr:
        return self._warehouse.fingerprint((one, trees.column(one.name)) for one in self._fields)

    def tail(self, rows: int) -> exp.Select | None:
        """The table's last rows, if it has so many. A checkpoint renumbers rows, but in order."""
        # Deleted rows leave gaps, so no row has a lower number than its position.
        start = self._warehouse.count(self.source) - rows
        later = trees.select([ROW_ID], self.source, where=[start <= ROW_ID])
        last = trees.select([exp.Max(this=ROW_ID.copy())], trees.source(later, "later"))
        first = (self._warehouse.query(last)[0][0] or 0) - rows + 1
        if self._warehouse.count(later.where(first <= ROW_ID)) != rows:  # they have a gap too
            found = self._warehouse.query(later.order_by(ROW_ID.desc()).limit(1).offset(rows - 1))
            if not found:
                return None
            [(first,)] = found
        return self.signed(1, self.source, first <= ROW_ID)

    def version(self) -> Version:
        """By a scan."""
        totals = [trees.count(), exp.Sum(this=self.fingerprint())]
        [(rows, checksum)] = self._warehouse.query(trees.select(totals, self.source))
        return Version(rows, self._shape, checksum or 0)

    def change(self, since: Version) -> tuple[Change, int] | None:
        """What the log and the tail say has happened, with the length of the tail.

        None if they cannot account for the table's columns or its number of rows.
        """
        if since.digest != self._shape:
            return None
        rows, parts = self._warehouse.count(self.source), list[exp.Query]()
        added = removed = checksum = 0
        if self.exists():
            parts.append(trees.select([exp.Star()], self._warehouse.own(self.name)))
            added, removed, checksum = self._totals(parts[0])
        if length := rows - (since.rows + added - removed):
            tail = self.tail(length) if length > 0 and self.is_possible else None
            if tail is None:
                return None
            parts = [*parts[: added + removed], tail]
            added, checksum = added + length, checksum + self._totals(tail)[2]
        parts = parts or [self.signed(1, self.source).limit(0)]
        both = exp.union(*parts, distinct=False) if parts[1:] else parts[0]
        version = Version(rows, self._shape, since.tally + checksum)
        return Change(both, added, removed, version), length

    def _totals(self, rows: exp.Query) -> tuple[int, int, int]:
        sign = trees.column(SIGN)
        outputs = [sign, trees.count(), exp.Sum(this=self.fingerprint())]
        found = self._warehouse.query(
            trees.select(outputs, trees.source(rows, "signed"), group_by=[sign])
        )
        counts = {one: count for one, count, _ in found}
        return counts.get(1, 0), counts.get(-1, 0), sum(one * total for one, _, total in found)


class LogUsers:
    """Dropping a log would fail any transaction that writes to it, before or afterwards."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: Counter[str] = Counter()
        self._usable_from: dict[str, float] = {}  # by transactions that began later

    def acquire(self, name: str, start: float) -> bool:
        with self._lock:
            if is_usable := start > self._usable_from.get(name, 0.0):
                self._users[name] += 1
            return is_usable

    def release(self, name: str) -> None:
        with self._lock:
            self._users[name] -= 1

    def retire(self, names: Iterable[str]) -> None:
        with self._lock:
            self._usable_from |= dict.fromkeys(names, math.inf)

    def revive(self, name: str) -> None:
        with self._lock:
            if self._usable_from.get(name) == math.inf:
                self._usable_from[name] = time.monotonic()

    def droppable(self) -> list[str]:
        with self._lock:
            retired = (name for name, start in self._usable_from.items() if start == math.inf)
            return [name for name in retired if not self._users[name]]
