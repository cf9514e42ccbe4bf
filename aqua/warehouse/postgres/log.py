"""Reading a table's log. One of its rows is the *base*: the version that the rest lead on from."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from typing import NamedTuple
from uuid import uuid4

from aqua.errors import OperationalError
from aqua.warehouse.change import SIGN, Version
from aqua.warehouse.postgres import triggers
from aqua.warehouse.postgres.driver import Driver
from aqua.warehouse.postgres.language import own, quoted
from aqua.warehouse.postgres.schema import Relation

_WRITERS_SECONDS = 60.0
_LARGE = "rows IS NOT NULL AND base IS NULL AND added IS NULL AND removed IS NULL"  # inserts

_STATE = """
    SELECT max(base::text), coalesce(sum(rows), 0)::bigint, count(*) > count(rows),
           coalesce(pg_sequence_last_value($1::regclass), 0)
    FROM {log}
"""

# Partitions may have their columns in any order.
_LAYOUTS = """
    SELECT relation, relation::regclass::text AS name, (
        SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
    ) FROM {log} WHERE relation IS NOT NULL GROUP BY relation ORDER BY relation
"""

_COPIED = """
    SELECT {columns}, sign FROM (
        SELECT spelt::{table} AS r, sign FROM {log} AS log, LATERAL (
            SELECT unnest(added), 1 WHERE log.xmin NOT IN (SELECT xmin FROM {log} WHERE {large})
            UNION ALL SELECT unnest(removed), -1
        ) AS copies(spelt, sign)
        WHERE relation IN ({relations}) OFFSET 0
    ) AS parsed
"""

_APPENDED = """
    SELECT {columns}, 1 FROM {table} AS r
    WHERE r.xmin IN (SELECT xmin FROM {log} WHERE {large}) AND r.ctid >= '({page},0)'
"""

_EXPECTED = """
    SELECT coalesce(sum(CASE WHEN {large} THEN rows ELSE cardinality(added) END), 0)::bigint
    FROM {log}
    WHERE xmin IN (SELECT xmin FROM {log} WHERE {large})
"""

_PAGES = """
    SELECT oid::text, pg_relation_size(oid) / current_setting('block_size')::int,
           oid::regclass::text
    FROM pg_class WHERE oid = ANY ($1::oid[]) AND relkind = 'r'
"""

_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = ANY ($1::oid[]) AND mode = 'RowExclusiveLock' AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Base(NamedTuple):
    version: Version
    shape: str
    missed: int  # the last transaction that had found the log full, all of which it holds
    pages: dict[str, int]  # of each member, beyond which new rows are likely to be


class State(NamedTuple):
    base: Base | None = None  # None unless the log leads from it to the table
    rows: int = 0  # that were changed since
    missed: int = 0


class Log:
    def __init__(self, driver: Driver, relation: Relation) -> None:
        self._driver, self._relation = driver, relation
        self._table = own(triggers.log_name(relation))
        self._size, self._missed = triggers.sequences(relation)

    def state(self) -> State:
        query = _STATE.format(log=self._table)
        [(stored, rows, is_unknown, missed)] = self._driver.fetch(query, [self._missed])
        if stored is None or is_unknown:
            return State(missed=missed)
        version, *rest = json.loads(stored)
        base, relation = Base(Version(*version), *rest), self._relation
        is_followed = base.version.taken or (relation.is_guarded and base.missed == missed)
        return State(base if is_followed and base.shape == relation.shape else None, rows, missed)

    def restart(self, rows: int, missed: int, *, is_snapshot: bool = False) -> Version:
        """From the table as this transaction sees it."""
        version = Version(rows, uuid4().hex, taken=time.time() if is_snapshot else 0.0)
        pages = {oid: size for oid, size, _ in self._driver.fetch(_PAGES, [self._relation.members])}
        base = json.dumps(Base(version, self._relation.shape, missed, pages))
        self._driver.fetch(f"DELETE FROM {self._table}")
        self._driver.fetch(f"INSERT INTO {self._table} (rows, base) VALUES (0, $1)", [base])
        return version

    def give_up(self) -> None:
        self._driver.fetch(f"DELETE FROM {self._table}")

    def measure(self) -> None:
        """Tell writers how much room there is."""
        sizes = "coalesce(pg_column_size(added), 0) + coalesce(pg_column_size(removed), 0)"
        total = f"coalesce(sum({triggers.ROW_BYTES} + {sizes}), 1)::bigint"
        self._driver.fetch(f"SELECT setval($1::regclass, {total}) FROM {self._table}", [self._size])

    def reopen(self) -> int:
        """Make room in a log that leads nowhere. Any later snapshot holds the `missed` returned."""
        self.give_up()
        self.measure()
        if missed := self.state().missed:
            waiting, end = self._writers(), time.monotonic() + _WRITERS_SECONDS
            while waiting := waiting & self._writers():
                if time.monotonic() > end:
                    raise OperationalError(
                        f"a transaction that has written to {self._relation.name} is still open, "
                        "and may not have been logged; try again once it has ended"
                    )
                time.sleep(0.05)
        return missed

    def collect(self, base: Base, scratch: str, names: list[str]) -> bool:
        """Fill a table with the signed rows. False if some of a large insert have since changed."""
        words = {"log": self._table, "large": _LARGE}
        into = f"INSERT INTO {scratch} ({', '.join(map(quoted, [*names, SIGN]))})"
        if expected := self._driver.fetch(_EXPECTED.format(**words))[0][0]:
            words["columns"] = ", ".join(f"r.{quoted(name)}" for name in names)
            ends = [
                _APPENDED.format(
                    **words, table=f"ONLY {table}", page=max(base.pages.get(oid, 0) - 1, 0)
                )
                for oid, _, table in self._driver.fetch(_PAGES, [self._relation.members])
            ]
            whole = _APPENDED.format(**words, table=self._relation.sql, page=0)
            for query in (" UNION ALL ".join(ends), whole):
                if self._driver.run(f"{into} {query}").rowcount == expected:
                    break
                self._driver.fetch(f"TRUNCATE {scratch}")
            else:
                return False
        layouts = defaultdict(list)
        for oid, table, columns in self._driver.fetch(_LAYOUTS.format(**words)):
            layouts[tuple(columns)].append((str(oid), table))
        words["columns"] = ", ".join(f"(r).{quoted(name)}" for name in names)
        for members in layouts.values():
            oids, tables = zip(*members, strict=True)
            query = _COPIED.format(**words, table=tables[0], relations=", ".join(oids))
            self._driver.fetch(f"{into} {query}")
        self._driver.fetch(f"ANALYZE {scratch}")
        return True

    def _writers(self) -> set[str]:
        return {name for (name,) in self._driver.fetch(_WRITERS, [self._relation.members])}
