"""The aqua schema, on an engine with no transactions and no way to change a stored row.

Each of Aqua's tables is a list of *parts*: Parquet tables that are written once. An edition of the
catalog holds the records and those lists. It takes effect when its view, `_catalog_<number>`, is
created, which only one of several processes can do. Until then readers see nothing of it.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import uuid4

from pyspark.sql import DataFrame

from aqua.errors import DatabaseError, Error, ProgrammingError
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import CATALOG, MADE, SCHEMA, Record
from aqua.warehouse.spark.driver import Driver, ExistsError, MissingError
from aqua.warehouse.spark.language import quoted
from aqua.warehouse.spark.recall import Recall
from aqua.warehouse.spark.schema import Schema

_VIEW, _RECORDS, _PARTS = f"{CATALOG.name}_", "_records_", "parts"
_DESCRIBE = f"DESCRIBE SCHEMA {SCHEMA}"
_ABANDONED_SECONDS = 7 * 86_400  # until then, a part that is in no edition may be a running build's
# Small groups of rows let a scan skip most of a sample, and leave others' tasks little to read.
_OPTIONS = {"compression": "zstd", "parquet.block.size": str(16 * 2**20)}


class Parts(NamedTuple):
    names: list[str]
    columns: list[str]
    partitioning: list[str]


@dataclass
class _Edition:
    mark: Hashable = None
    number: int = 0
    records: list[tuple[str, str]] = field(default_factory=list)
    tables: dict[str, Parts] = field(default_factory=dict)


class Storage:
    def __init__(self, driver: Driver, schema: Schema, recall: Recall) -> None:
        self._driver, self._schema, self._recall = driver, schema, recall
        self._edition = _Edition()
        self._draft: _Edition | None = None
        self._written: set[str] = set()  # for the draft
        self._scratch: set[str] = set()

    def forget(self) -> None:
        self._recall.doubt(SCHEMA)

    @property
    def tables(self) -> dict[str, Parts]:
        """Within `drafting`, these can be changed."""
        return (self._draft or self._current()).tables

    def whole_tables(self) -> set[str]:
        present = self._names() | self._written
        return {name for name, parts in self.tables.items() if present.issuperset(parts.names)}

    def mark(self) -> Hashable:
        lost = self._parts(self._current()) - self._names()
        return self._current().mark, frozenset(lost)

    def records(self) -> list[tuple[str, str]]:
        return self._current().records

    def save(self, records: Sequence[Record]) -> None:
        assert self._draft is not None
        self._draft.records = [(one.kind, one.body) for one in records]
        used = {name for one in records for name in one.storage}
        self._draft.tables = {name: one for name, one in self.tables.items() if name in used}

    def write(self, name: str, rows: DataFrame, partitioning: Sequence[str] = ()) -> str:
        """A new part, for the draft."""
        return self._store(self._written, name, rows, partitioning)

    def scratch(self, rows: DataFrame) -> str:
        return self._store(self._scratch, "scratch", rows, ())

    def drop_scratch(self, among: Iterable[str] | None = None) -> None:
        names = self._scratch.intersection(self._scratch if among is None else among)
        self._discard(names)
        self._scratch -= names
        if names and not self._scratch and not self._draft:
            self.forget()
            self._drop_schema()

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """From the edition that was last read."""
        base = self._current()
        self._draft = draft = _Edition(None, base.number + 1, base.records, dict(base.tables))
        try:
            yield
            self._publish(draft, base)
        finally:
            self._draft = None
            self.forget()
            with suppress(Error):
                self._discard(self._written)
            self._written.clear()

    def sweep(self) -> None:
        """Remove what is left of abandoned work. Once the last synopsis is dropped, everything."""
        self.forget()
        edition, oldest = self._current(), time.time() - _ABANDONED_SECONDS
        unused = self._names() - self._parts(edition) - self._scratch
        if edition.number and not edition.records:
            oldest = math.inf
        else:
            own = f"{_VIEW}{edition.number}", f"{_RECORDS}{edition.number}"
            unused = {name for name in unused if name.partition("__")[0] not in own}
        self._discard(n for n in unused if n.startswith(_VIEW) or 0 < _time_of(n) < oldest)
        self.forget()
        self._drop_schema()

    def _drop_schema(self) -> None:
        """If it is empty, and Aqua made it."""
        with suppress(DatabaseError):
            if not self._names() and ("Comment", MADE) in self._driver.fetch(_DESCRIBE):
                self._driver.frame(f"DROP SCHEMA {SCHEMA}")

    def _store(self, into: set[str], name: str, rows: DataFrame, folders: Sequence[str]) -> str:
        if not (self._names() or self._written or self._scratch):
            self._driver.frame(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA} COMMENT '{MADE}'")
        into.add(part := f"{name}__{int(time.time())}_{uuid4().hex[:8]}")
        with self._driver.session():
            writer = rows.write.format("parquet").options(**_OPTIONS).partitionBy(*folders)
            writer.saveAsTable(quoted(SCHEMA, part))
        return part

    def _discard(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            form = "VIEW IF EXISTS {}" if name.startswith(_VIEW) else "TABLE IF EXISTS {} PURGE"
            with suppress(MissingError):
                self._driver.frame("DROP " + form.format(quoted(SCHEMA, name)))

    def _publish(self, draft: _Edition, base: _Edition) -> None:
        with self._driver.session() as session:
            listed = [*draft.records, (_PARTS, json.dumps(draft.tables))]
            rows = session.createDataFrame(listed, "kind string, body string").coalesce(1)
        records = self.write(f"{_RECORDS}{draft.number}", rows)
        self.forget()
        if self._highest() != base.number:
            raise Overtaken
        kept, view = self._parts(draft) | {records}, quoted(SCHEMA, f"{_VIEW}{draft.number}")
        # If the connection fails now, the edition may stand, and then needs its parts.
        own, self._written = self._written & kept, self._written - kept
        try:
            self._driver.frame(f"CREATE VIEW {view} AS TABLE {quoted(SCHEMA, records)}")
        except ExistsError:
            self._written |= own
            raise Overtaken from None
        self.forget()
        if self._highest() != draft.number:  # its number may have come and gone meanwhile
            raise Overtaken
        older = (f"{_VIEW}{base.number}", f"{_RECORDS}{base.number}")
        retired = {name for name in self._names() if name.partition("__")[0] in older}
        self._written |= retired | (self._parts(base) - kept)

    def _names(self) -> set[str]:
        return self._recall.get(SCHEMA, lambda: self._schema.names_in(SCHEMA))

    def _highest(self) -> int:
        numbers = (name.removeprefix(_VIEW) for name in self._names() if name.startswith(_VIEW))
        return max((int(text) for text in numbers if text.isdigit()), default=0)

    def _current(self) -> _Edition:
        while self._edition.mark != (mark := self._identity()):
            try:
                self._edition = self._read(mark)
            except ProgrammingError:  # unless a later edition has just replaced it
                self.forget()
                if self._identity() == mark:
                    raise
        return self._edition

    def _identity(self) -> Hashable:
        """Numbers begin again after DROP SYNOPSES, but the names of records never recur."""
        number = self._highest()
        return number, frozenset(n for n in self._names() if n.startswith(f"{_RECORDS}{number}__"))

    def _read(self, mark: Hashable) -> _Edition:
        if not (number := self._highest()):
            return _Edition(mark)
        rows = self._driver.fetch(f"TABLE {quoted(SCHEMA, f'{_VIEW}{number}')}")
        [listed] = (json.loads(body) for kind, body in rows if kind == _PARTS)
        tables = {name: Parts(*one) for name, one in listed.items()}
        return _Edition(mark, number, [(k, body) for k, body in rows if k != _PARTS], tables)

    @staticmethod
    def _parts(edition: _Edition) -> set[str]:
        return {name for parts in edition.tables.values() for name in parts.names}


def _time_of(name: str) -> int:
    """When a part was written. 0 for any other table."""
    time, _, tag = name.rpartition("__")[2].partition("_")
    return int(time) if "__" in name and time.isdigit() and len(tag) == 8 else 0
