"""A connection to a DuckDB database."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from numpy.typing import NDArray
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError, Error, NotSupportedError, OperationalError
from aqua.warehouse.base import (
    Access,
    Costs,
    Effect,
    Field,
    Link,
    Nature,
    TableName,
    Version,
    Warehouse,
)
from aqua.warehouse.duckdb import files, hashing, storage
from aqua.warehouse.duckdb.confinement import confine, is_contained
from aqua.warehouse.duckdb.driver import DIALECT, Driver
from aqua.warehouse.duckdb.schema import Schema, fold, reference
from aqua.warehouse.duckdb.versions import CHANGED, Known, Versions

_COMMANDS = itertools.count(1)
# DuckDB would open these as an empty database in memory, where synopses would be lost.
_DATA_FILES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
# Not dates, of which the most distant come as text, nor floats, for NaN.
_PLAINLY_SORTED = {"VARCHAR", "BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DECIMAL"}
_VECTOR_ROWS, _ROWS_PER_VECTOR = 2048, 32
_STRIPES, _STRIPE_ROWS = 32, 512


class DuckDB(Warehouse):
    dialect = DIALECT
    costs = Costs(
        statement=5e-4,
        value=4e-10,
        aggregate=4e-10,
        function=2e-9,
        lookup=7e-10,
        sort=6e-9,
        crowded=1e-8,
    )
    block_bytes = storage.BLOCK_BYTES

    def __init__(self, driver: Driver, path: Path | None, versions: Versions, read_only: bool):
        self.read_only = read_only
        self.in_transaction = False
        self._driver = driver
        self._path = path
        self._versions = versions
        self._database: str = driver.fetch("SELECT current_database()")[0][0]
        self._snapshot: tuple[Hashable, Schema] | None = None
        self._uncommitted: list[Effect] = []
        self._scanned: Known = {}
        self._defined: set[str] = set()
        self._functions: dict[str, bool] = {}  # that Aqua has defined, and whether each is still
        # Differs on every connection that may have macros or variables of its own.
        self._commands = 0
        self._is_clone = False

    @classmethod
    def open(cls, target: str, access: Access) -> DuckDB:
        path = None if target == ":memory:" else _database_file(target, access)
        read_only = access in (Access.READ, Access.CONFINED)
        try:
            driver = Driver.open(path, read_only=read_only and path is not None)
        except Error as error:
            if "lock" in str(error).replace(str(path), "").lower():
                holder = re.search(r"\(PID \d+\)", str(error))
                who = f"another process {holder[0]}" if holder else "another process"
                raise OperationalError(f"{target} is locked: {who} has it open") from error
            raise OperationalError(f"cannot open {target}: {error}") from error
        warehouse = cls(driver, path, Versions(path, driver), read_only)
        if access is Access.CONFINED:
            confine(driver, warehouse._schema)
        return warehouse

    def clone(self) -> DuckDB:
        other = DuckDB(self._driver.clone(), self._path, self._versions, self.read_only)
        other._is_clone = True
        self._versions.connections.add(other._driver)
        return other

    def close(self) -> None:
        if not (self._is_clone or self.read_only or self.in_transaction) and self._versions.known():
            # Closing would fold the log into the file, after the last chance to stamp it.
            with suppress(Error):
                self.flush()
        self._versions.connections.discard(self._driver)
        self._driver.close()

    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        if effect is None:
            return self._driver.run(sql, parameters)
        with self._versions.carrying() as versions:
            try:
                answer = self._driver.run(sql, parameters)
            except BaseException:
                self._account(effect._replace(changes_rows=False), versions, failed=True)
                raise
            changed = effect.changes_rows and answer.rowcount != 0
            self._account(effect._replace(changes_rows=changed), versions, failed=False)
            return answer

    def _account(self, effect: Effect, versions: Known, *, failed: bool) -> None:
        """Update what is known of the tables' versions after a statement."""
        self._snapshot = None
        self._defined.clear()
        self._commands = next(_COMMANDS)
        if effect.transaction == "begin":
            self.in_transaction |= not failed
        elif effect.transaction and not failed:
            self.in_transaction = False
        elif effect.transaction or effect.anything:
            self.in_transaction = self._still_in_transaction()
        self._uncommitted.append(effect)
        if effect.anything:
            versions.clear()
        if not self.in_transaction:
            effects, self._uncommitted = self._uncommitted, []
            if effect.transaction != "rollback":
                for done in effects:
                    self._apply(done, versions)

    def _apply(self, effect: Effect, versions: Known) -> None:
        if effect.anything:
            versions.clear()
        elif effect.table is not None:
            for table in [name for name in versions if fold(name.name) == fold(effect.table.name)]:
                if effect.changes_rows and (
                    versions[table] == CHANGED or self.resolve(effect.table) == table
                ):
                    versions[table] = CHANGED
                else:
                    del versions[table]

    def _still_in_transaction(self) -> bool:
        try:
            return self.fetch("SELECT txid_current()") == self.fetch("SELECT txid_current()")
        except DatabaseError:
            return True  # it has failed, and waits for a rollback

    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return self._driver.fetch(sql, parameters)

    def with_arrays(self, values: Sequence[exp.Expr], lists: Sequence[exp.Expr]) -> list[exp.Expr]:
        # Inside a struct, values keep the Python types that NumPy lacks.
        columns = enumerate([trees.call("row", *values), *lists])
        return [trees.named(one, f"part{number}") for number, one in columns]

    def fetch_arrays(self, sql: str, parameters: Parameters = None) -> list[Row]:
        columns = (column.tolist() for column in self._driver.fetch_columns(sql, parameters))
        return [(*values, *lists) for values, *lists in zip(*columns, strict=True)]

    def arrays(self, query: exp.Query) -> list[NDArray[Any]]:
        return self._driver.fetch_columns(self.sql(query), None)

    def describe(self, sql: str, parameters: Parameters = None) -> list[Column]:
        return [Column(*row[:2]) for row in self.fetch(f"DESCRIBE {sql}", parameters)]

    def explain(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return self.fetch(f"EXPLAIN {sql}", parameters)

    def check_syntax(self, sql: str) -> None:
        self._driver.statement_kinds(sql)

    def is_contained(self, sql: str) -> bool:
        return is_contained(self._driver, self._schema, sql)

    def define_identities(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._defined and name not in self.function_natures():
                self.fetch(f"CREATE TEMP MACRO IF NOT EXISTS {self.sql(trees.name(name))}(x) AS x")
            self._defined.add(name)

    def define_function(self, name: str, parameters: Sequence[str], body: exp.Expr) -> bool:
        if name not in self._functions and name in self.function_natures():
            return False
        call = self.sql(trees.call(name, *map(trees.column, parameters)))
        self.fetch(f"CREATE OR REPLACE TEMP MACRO {call} AS {self.sql(body)}")
        self._functions[name] = True
        return True

    def forget_functions(self) -> None:
        for name in [name for name, exists in self._functions.items() if exists]:
            with suppress(DatabaseError):  # in a failed transaction, whose end will undo it
                self.fetch(f"DROP MACRO IF EXISTS temp.main.{self.sql(trees.name(name))}")
            self._functions[name] = False

    @property
    def _schema(self) -> Schema:
        epoch = self.epoch()
        if self._snapshot is None or self._snapshot[0] != epoch:
            self._snapshot = (epoch, Schema(self._driver, self._database))
        return self._snapshot[1]

    def context(self) -> Hashable:
        return self._schema.context, self._commands

    def unusual_setting(self) -> str | None:
        return next(iter(self._schema.unusual_settings), None)

    def sorts_plainly(self, type_name: str) -> bool:
        return type_name.partition("(")[0] in _PLAINLY_SORTED and not type_name.endswith("]")

    def function_natures(self) -> Mapping[str, Nature]:
        return self._schema.function_natures

    def tables(self) -> list[TableName]:
        return list(self._schema.tables)

    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        return self._schema.resolve(table, in_view=in_view)

    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        relation = self._schema.find(table, in_view=in_view)
        return relation.definition if relation and relation.is_view else None

    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        views = self._schema.view_names
        return bool(views) and any(fold(token.text) in views for token in tokens)

    def _definition(self, table: TableName) -> str | None:
        """Of a view over files. None for a table."""
        relation = self._schema.tables.get(table)
        return relation.definition if relation and relation.is_view else None

    def fields(self, table: TableName) -> list[Field]:
        return self._schema.fields(table)

    def declared_keys(self, table: TableName) -> list[tuple[str, ...]]:
        declared = self._schema.constraints.get(table, [])
        return [entry for entry in declared if not isinstance(entry, Link)]

    def declared_links(self, table: TableName) -> list[Link]:
        declared = self._schema.constraints.get(table, [])
        return [entry for entry in declared if isinstance(entry, Link)]

    def table(self, table: TableName) -> exp.Table:
        return reference(self._database, table)

    def hash(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return hashing.mixed(values)

    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        return hashing.hashable(field, value)

    def hash_family(self) -> str:
        return self._schema.hash_family

    def bit(self, position: exp.Expr) -> exp.Expr:
        return hashing.bit(position)

    def unit(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return hashing.unit(values)

    def glimpse(self, table: TableName, rate: float) -> exp.Select:
        if self._definition(table):
            number = self.unit([trees.column(one.name) for one in self.fields(table)])
        else:
            # A vector with no row chosen is not decompressed, so rows are taken from only some.
            rowid, vectors = trees.column("rowid"), min(rate * _VECTOR_ROWS / _ROWS_PER_VECTOR, 1)
            vector = exp.IntDiv(this=rowid, expression=trees.integer(_VECTOR_ROWS))
            is_read = self.unit([vector, trees.integer(0)]) < trees.real(vectors)
            number = exp.case().when(is_read, self.unit([rowid]) * trees.real(vectors))
        chosen = number < trees.real(rate)
        return trees.select([exp.Star()], self.table(table), where=[chosen])

    def row_id(self, alias: str) -> exp.Expr:
        return trees.column("rowid", alias)

    def stripes(self, table: TableName, rows: int) -> exp.Select:
        if self._definition(table):
            return trees.select([exp.Star()], self.table(table)).limit(_STRIPES * _STRIPE_ROWS)
        chosen = trees.column("rowid") % max(rows // _STRIPES, 1) < _STRIPE_ROWS
        return trees.select([exp.Star()], self.table(table), where=[chosen])

    def scratch(self, query: exp.Query) -> exp.Table:
        table = exp.table_(f"aqua_{uuid4().hex}", "main", "temp", quoted=True)
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        self.query(
            exp.Create(this=table, kind="TABLE", expression=query.copy(), properties=temporary)
        )
        return table.copy()

    def stored_bytes(self, table: TableName) -> int:
        if definition := self._definition(table):
            return sum(size for _, size, *_ in files.listing(files.parquet_patterns(definition)))
        return storage.stored_bytes(self._driver, self.table(table), in_file=bool(self._path))

    def trial_bytes(self, query: exp.Query) -> int:
        if self._path is None:
            return storage.stored_bytes(self._driver, self.scratch(query), in_file=False)
        return storage.trial_bytes(self._driver, query)

    def flush(self) -> None:
        # If another connection is writing, the log can wait.
        with suppress(OperationalError), self._versions.carrying():
            self.fetch("CALL checkpoint(?)", [self._database])

    def epoch(self) -> Hashable:
        return self._versions.stamp()

    def file_state(self, table: TableName) -> Hashable:
        definition = self._definition(table)
        return files.listing(files.parquet_patterns(definition)) if definition else None

    def _files_digest(self, table: TableName, definition: str) -> str:
        """Files are known by their sizes and times. What a view computes may depend on the zone."""
        zone = files.computes(definition) and self.fetch("SELECT current_setting('TimeZone')")
        return hashing.digest(definition, zone, self.file_state(table))

    def version(self, table: TableName) -> Version:
        if definition := self._definition(table):
            digest = self._files_digest(table, definition)  # first, so that a write meanwhile shows
            return Version(self.count(self.table(table)), digest)
        fields = self.fields(table)
        totals = trees.select([trees.count(), hashing.checksum(fields)], self.table(table))
        [(rows, checksum)] = self.query(totals)
        columns = [(one.name, one.type, one.family.name) for one in fields]
        version = self._scanned[table] = Version(rows, hashing.digest(checksum, columns))
        return version

    def unchanged(self, table: TableName, since: Version, *, patient: bool) -> bool | None:
        if definition := self._definition(table):
            return self._files_digest(table, definition) == since.digest

        def scan() -> Version:
            if table not in self._schema.tables:
                return CHANGED
            rows = self.count(self.table(table))
            return self.version(table) if rows == since.rows else Version(rows, digest="")

        version = self._versions.known().get(table)
        if version == Version(since.rows, digest=""):
            version = None  # it was only counted, to compare with a version of another size
        if version is None and (patient or self._versions.may_scan(table)):
            version = self._versions.learn(table, scan)
        return None if version is None else version == since

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._versions.carrying(learning=True) as versions:
            self._scanned.clear()
            try:
                with super().transaction():
                    yield
            finally:
                self._snapshot = None
            versions |= self._scanned

    def forget_versions(self) -> None:
        self._versions.forget()


def _database_file(target: str, access: Access) -> Path:
    if target.startswith(":memory:"):
        raise NotSupportedError("Aqua cannot watch a named in-memory database; use ':memory:'")
    path = Path(target).expanduser().resolve()
    if path.is_dir():
        raise OperationalError(f"{target or repr(target)} is a folder, not a DuckDB file")
    if Path(path.name.lower().removesuffix(".gz")).suffix in _DATA_FILES:
        raise OperationalError(f"{target} is a data file, not a DuckDB database; load it into one")
    if not path.exists() and access is not Access.CREATE:
        raise OperationalError(f"there is no database file {target}")
    return path
