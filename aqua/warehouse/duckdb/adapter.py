"""A connection to a DuckDB database."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from numpy.typing import NDArray
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import DatabaseError, Error, OperationalError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Effect
from aqua.warehouse.duckdb import conversions, files, hashing, storage
from aqua.warehouse.duckdb.confinement import confine, is_contained
from aqua.warehouse.duckdb.database import Database, database_file
from aqua.warehouse.duckdb.driver import DIALECT, Driver
from aqua.warehouse.duckdb.ledger import Ledger
from aqua.warehouse.duckdb.logs import Log
from aqua.warehouse.duckdb.schema import Relation, Schema, fold, reference
from aqua.warehouse.duckdb.watch import DuckDBWatch
from aqua.warehouse.duckdb.writes import Writer
from aqua.warehouse.model import (
    CATALOG,
    SCHEMA,
    Access,
    Costs,
    Field,
    Link,
    Nature,
    Record,
    TableName,
    Traits,
)

_COMMANDS = itertools.count(1)
# Not dates, of which the most distant come as text, nor floats, for NaN.
_PLAINLY_SORTED = {"VARCHAR", "BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DECIMAL"}
_RECORD_COLUMNS = ("record", "body")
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
    traits = Traits(tracking="ledger", hash_bits=64, row_bytes=0, has_row_order=True)
    block_bytes = storage.BLOCK_BYTES

    watch: DuckDBWatch

    def __init__(self, database: Database, driver: Driver, *, read_only: bool) -> None:
        self.read_only = read_only
        self._database, self._driver, self._ledger = database, driver, Ledger.of(database)
        self.watch = DuckDBWatch(self, self._ledger)
        self._writer = Writer(self, driver, self._ledger)
        self._name: str = driver.fetch("SELECT current_database()")[0][0]
        self._snapshot: tuple[tuple[Hashable, Hashable], Schema] | None = None
        self._scratch: list[exp.Drop] = []
        self._defined: set[str] = set()
        self._functions: dict[str, bool] = {}  # that Aqua has defined, and whether each is still
        # Differs on every connection that may have macros or variables of its own.
        self._commands = 0
        self._has_own_view = False  # of the schema, from within a transaction

    @classmethod
    def open(cls, target: str, access: Access) -> DuckDB:
        path = None if target == ":memory:" else database_file(target, access)
        read_only = access in (Access.READ, Access.CONFINED)
        try:
            database, driver = Database.open(path, read_only=read_only and path is not None)
        except Error as error:
            if "lock" in str(error).replace(str(path), "").lower():
                holder = re.search(r"\(PID \d+\)", str(error))
                who = f"another process {holder[0]}" if holder else "another process"
                raise OperationalError(f"{target} is locked: {who} has it open") from error
            raise OperationalError(f"cannot open {target}: {error}") from error
        warehouse = cls(database, driver, read_only=read_only)
        if access is Access.CONFINED:
            confine(driver, warehouse._schema)
        return warehouse

    def clone(self) -> DuckDB:
        return DuckDB(self._database, self._database.connect(), read_only=self.read_only)

    def close(self) -> None:
        is_last = not (self._database.is_shared or self.read_only or self.in_transaction)
        if is_last and any(trail.base for trail in self._ledger.trails.values()):
            # Closing would fold the log into the file, after the last chance to stamp it.
            with suppress(Error):
                self.flush()
        if self.in_transaction:
            with suppress(Error):
                self._driver.fetch("ROLLBACK")
            self._writer.forget()
        self._database.disconnect(self._driver)

    def cancel(self) -> None:
        self._driver.cancel()

    @property
    def in_transaction(self) -> bool:
        return self._writer.in_transaction

    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        if effect is None:
            return self._driver.run(sql, parameters)
        try:
            return self._writer.run(sql, parameters, effect)
        finally:
            if not (effect.rows or effect.transaction):
                self._snapshot, self._commands = None, next(_COMMANDS)
            if self._has_own_view and not self.in_transaction:
                self._snapshot, self._has_own_view = None, False
            self._defined.clear()

    def append(self, table: exp.Table, data: Any, *, by_name: bool) -> Answer:
        with self._driver.holding(name := f"aqua_{uuid4().hex}", data):
            rows = trees.select([exp.Star()], exp.table_(name, quoted=True))
            sql = self.sql(exp.Insert(this=table, expression=rows, by_name=by_name))
            return self.run(sql, None, Effect((table,), "append"))

    def load(self, table: exp.Table, file: Path, keys: Sequence[Sequence[str]]) -> None:
        source = exp.Table(this=trees.call("read_parquet", exp.convert(str(file))))
        rows = trees.select([exp.Star()], source)
        self.run(
            self.sql(exp.Create(this=table, kind="TABLE", expression=rows)), None, Effect((table,))
        )

    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return self._driver.fetch(sql, parameters)

    def with_arrays(self, values: Sequence[exp.Expr], lists: Sequence[exp.Expr]) -> list[exp.Expr]:
        # Inside a struct, values keep the Python types that NumPy lacks.
        columns = enumerate([trees.call("row", *values), *lists])
        return [trees.named(one, f"part{number}") for number, one in columns]

    def fetch_arrays(self, sql: str, parameters: Parameters, lists: int) -> list[Row]:
        columns = (column.tolist() for column in self._driver.fetch_columns(sql, parameters))
        return [(*values, *arrays) for values, *arrays in zip(*columns, strict=True)]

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

    def failure(self, message: exp.Expr) -> exp.Expr:
        return conversions.failure(message)

    def may_convert(self, field: Field, value: exp.Expr) -> exp.Expr:
        return conversions.may_convert(field, value)

    @property
    def _schema(self) -> Schema:
        state = self._ledger.relations, self._ledger.definitions
        if self._snapshot is None or self._snapshot[0] != state:
            schema = Schema(self._driver, self._name)
            if self._snapshot and self._snapshot[0][1] == state[1]:
                schema.inherit(self._snapshot[1])
            self._snapshot, self._has_own_view = (state, schema), self.in_transaction
        return self._snapshot[1]

    def context(self) -> Hashable:
        self._ledger.notice()
        return self._ledger.definitions, self._commands, self._schema.context

    def unusual_setting(self) -> str | None:
        return next(iter(self._schema.unusual_settings), None)

    def sorts_plainly(self, type_name: str) -> bool:
        return type_name.partition("(")[0] in _PLAINLY_SORTED and not type_name.endswith("]")

    def function_natures(self) -> Mapping[str, Nature]:
        return self._schema.function_natures

    def tables(self) -> list[TableName]:
        self._ledger.notice()
        return list(self._schema.tables)

    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        return self._schema.resolve(table, in_view=in_view)

    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        relation = self._schema.find(table, in_view=in_view)
        return relation.definition if relation and relation.is_view else None

    def obstacle(self, table: exp.Table) -> str | None:
        problem = f"{table.name} is a view, and only those on local Parquet files can have synopses"
        return problem if self.view(table) else None

    def relation(self, table: exp.Table) -> Relation | None:
        return self._schema.find(table, in_view=False)

    def views(self) -> list[Relation]:
        return [one for one in self._schema.relations if one.is_view]

    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        views = self._schema.view_names
        return bool(views) and any(fold(token.text) in views for token in tokens)

    def definition(self, table: TableName) -> str | None:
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
        pinned = self.watch.pinned.get(table)
        return pinned.copy() if pinned else reference(self._name, table)

    def log(self, table: TableName) -> Log:
        return Log(self, table)

    def hash(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return hashing.mixed(values)

    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        return hashing.hashable(field, value)

    def fingerprint(self, values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
        return hashing.fingerprint(values)

    def hash_family(self) -> str:
        return self._schema.hash_family

    def bit(self, position: exp.Expr) -> exp.Expr:
        return hashing.bit(position)

    def glimpse(self, table: TableName, rate: float) -> exp.Select:
        if self.definition(table):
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
        if self.definition(table):
            return trees.select([exp.Star()], self.table(table)).limit(_STRIPES * _STRIPE_ROWS)
        chosen = trees.column("rowid") % max(rows // _STRIPES, 1) < _STRIPE_ROWS
        return trees.select([exp.Star()], self.table(table), where=[chosen])

    def scratch(self, query: exp.Query) -> exp.Table:
        return self._temporary(query, "TABLE")

    def scratch_view(self, query: exp.Query) -> exp.Table:
        return self._temporary(query, "VIEW")

    def _temporary(self, query: exp.Query, kind: str) -> exp.Table:
        table = exp.table_(f"aqua_{uuid4().hex}", "main", "temp", quoted=True)
        self.query(trees.temporary(table, query, kind))
        self._scratch.append(exp.Drop(tables=[table.copy()], kind=kind, exists=True))
        return table

    def drop_scratch(self) -> None:
        drops, self._scratch = self._scratch, []
        if drops:
            self.fetch("; ".join(map(self.sql, drops)))

    def stored_bytes(self, table: TableName) -> int:
        if definition := self.definition(table):
            return sum(size for _, size, *_ in files.listing(files.parquet_patterns(definition)))
        return storage.stored_bytes(
            self._driver, self.table(table), in_file=bool(self._database.path)
        )

    def trial_bytes(self, query: exp.Query) -> int:
        if self._database.path is None:
            return storage.stored_bytes(self._driver, self.scratch(query), in_file=False)
        return storage.trial_bytes(self._driver, query)

    def flush(self) -> None:
        self._ledger.expect_write()
        # If another connection is writing, the log can wait.
        with suppress(OperationalError), self._ledger.committing([]):
            self.fetch("CALL checkpoint(?)", [self._name])
        self._ledger.remember()

    def create(self, name: str, query: exp.Query, index: Sequence[str] = ()) -> None:
        self.query(exp.Create(this=self.own(name), kind="TABLE", expression=query.copy()))

    def change(self, statement: exp.Expr) -> int:
        rows: int = self.query(statement)[0][0]
        return rows

    def drop(self, table: exp.Table) -> None:
        self.query(exp.Drop(tables=[table.copy()], kind="TABLE", exists=True))

    def records(self) -> list[tuple[str, str]]:
        if not any((fold(one.schema), one.name) == CATALOG for one in self.tables()):
            return []
        return self.query(trees.select(map(trees.column, _RECORD_COLUMNS), self.table(CATALOG)))

    def save(self, records: Sequence[Record]) -> None:
        self.drop(self.table(CATALOG))
        if records:
            values = exp.values([one[:2] for one in records], "v", _RECORD_COLUMNS)
            self.create(CATALOG.name, trees.select([exp.Star()], values))

    def create_own_schema(self) -> None:
        schema = exp.Table(db=trees.name(SCHEMA), catalog=trees.name(self._name))
        self.query(exp.Create(this=schema, kind="SCHEMA", exists=True))

    def drop_own_schema(self) -> None:
        """Unless anything is left in it."""
        schema = exp.Table(db=trees.name(SCHEMA))  # qualified, it could be taken for a nested one
        with suppress(DatabaseError):
            self.query(exp.Drop(tables=[schema], kind="SCHEMA", exists=True))
