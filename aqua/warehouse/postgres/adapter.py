"""A connection to a PostgreSQL database."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import NotSupportedError, OperationalError, ProgrammingError
from aqua.warehouse.change import Effect
from aqua.warehouse.inlining import InliningWarehouse, tokens_of
from aqua.warehouse.model import (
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
from aqua.warehouse.postgres import hashing, language
from aqua.warehouse.postgres.driver import Driver
from aqua.warehouse.postgres.language import quoted
from aqua.warehouse.postgres.schema import Relation, Schema
from aqua.warehouse.postgres.storage import Storage
from aqua.warehouse.postgres.watch import PostgresWatch

# Not text, which sorts by a collation, nor numeric, for NaN.
_PLAINLY_SORTED = {"boolean", "smallint", "integer", "bigint"}
_HARMLESS = {"random", "clock_timestamp", "timeofday", "gen_random_uuid"}
_HARMLESS |= {
    f"pg_{what}_size" for what in ("database", "indexes", "relation", "table", "total_relation")
}
_COUNTED_BYTES, _COUNTED_ROWS = 32 * 2**20, 2_000_000  # up to which rows are not guessed
_STRIPE_ROWS, _BY_PAGES, _INDEX_BYTES, _BATCH_ROWS = 16_000, 0.01, 14, 65_536
_TEMPORARY = "pg_temp"
_VIEWS = "SELECT FROM pg_class WHERE relname = ANY ($1::name[]) AND relkind = 'v' LIMIT 1"
_BYTES = (
    "SELECT sum(pg_table_size(oid) + $2::int * pg_indexes_size(oid)) FROM unnest($1::oid[]) AS oid"
)
_HASHES = """
    SELECT hashint4extended(1, -2), hashtextextended('a long text' COLLATE "C", 0),
           hash_array_extended(ARRAY[1.5::float8], 0)
"""

_WRITTEN: defaultdict[str, Counter[TableName]] = defaultdict(Counter)  # by address


class Postgres(InliningWarehouse):
    dialect = language.DIALECT
    costs = Costs(
        statement=3e-4,
        value=5e-9,
        aggregate=4e-8,
        function=6e-8,
        lookup=3e-8,
        sort=2e-7,
        crowded=3e-7,
        row=4e-8,
        absorbing=0.05,
        probe=4e-6,
    )
    traits = Traits(tracking="triggers", hash_bits=hashing.BITS, row_bytes=48, has_row_order=False)
    block_bytes = 4 * 8192
    watch: PostgresWatch

    def __init__(self, address: str, *, read_only: bool) -> None:
        super().__init__()
        self.read_only = read_only
        self._driver = driver = Driver(address, read_only=read_only)
        self._schema = Schema(driver)
        self._storage = Storage(driver, self._schema)
        self.watch = PostgresWatch(self, driver, self._schema, self._storage, _WRITTEN[address])
        self._scratch: list[exp.Table] = []
        self._hash_family = ""

    @classmethod
    def open(cls, target: str, access: Access) -> Postgres:
        warehouse = cls(target, read_only=access in (Access.READ, Access.CONFINED))
        warehouse._driver.connect()
        return warehouse

    def clone(self) -> Postgres:
        return Postgres(self._driver.address, read_only=self.read_only)

    def close(self) -> None:
        self._driver.close()

    def cancel(self) -> None:
        self._driver.cancel()

    @property
    def in_transaction(self) -> bool:
        return self._driver.in_transaction and not self._driver.is_inside

    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        if effect and language.copies_a_stream(tokens_of(sql, self.dialect)):
            raise NotSupportedError("COPY cannot use STDIN or STDOUT here; use append, or SELECT")
        answer = self._driver.run(*self._prepared(sql, parameters))
        if self.in_transaction:
            self._schema.doubt()
        if effect and effect.rows:
            self._wrote(effect.tables[0], answer.rowcount)
        return answer

    def append(self, table: exp.Table, data: Any, *, by_name: bool) -> Answer:
        from aqua.warehouse.frames import as_arrow  # Arrow is slow to import
        from aqua.warehouse.postgres import loading

        rows = as_arrow(data)
        count = loading.copy(
            self._driver, table, rows.schema, rows.to_batches(_BATCH_ROWS), by_name=by_name
        )
        self._wrote(table, count)
        return Answer(rowcount=count)

    def load(self, table: exp.Table, file: Path, keys: Sequence[Sequence[str]]) -> None:
        from pyarrow.parquet import ParquetFile

        from aqua.warehouse.postgres import loading

        source, name = ParquetFile(file), self.sql(table)
        unique, *others = (", ".join(map(quoted, key)) for key in keys)
        with self._driver.transaction():
            self.query(loading.definition(table, source.schema_arrow))
            loading.copy(
                self._driver,
                table,
                source.schema_arrow,
                source.iter_batches(_BATCH_ROWS),
                by_name=False,
            )
            self.fetch(f"ALTER TABLE {name} ADD PRIMARY KEY ({unique})")
            for key in others:
                self.fetch(f"CREATE INDEX ON {name} ({key})")
        self.fetch(f"VACUUM ANALYZE {name}")

    def _wrote(self, table: exp.Table, rows: int) -> None:
        if rows > 0 and (written := self._schema.named(table, looks=False)):
            self.watch.writes[TableName(written.schema, written.name)] += rows

    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return self._driver.fetch(*self._prepared(sql, parameters))

    def describe(self, sql: str, parameters: Parameters = None) -> list[Column]:
        text, values = self._prepared(sql, parameters)
        return list(
            self._driver.run(f"SELECT * FROM (\n{text}\n) AS described LIMIT 0", values).columns
        )

    def explain(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return [("plan", "\n".join(line for (line,) in self.fetch(f"EXPLAIN {sql}", parameters)))]

    def check_syntax(self, sql: str) -> None:
        check = self._driver.syntax_error
        if not self.in_transaction and (problem := check(sql)) and check(self._numbered(sql)):
            raise ProgrammingError(problem)

    def is_contained(self, sql: str) -> bool:
        """Judged by every word, even in strings, since a function can be called in several ways."""
        text = sql.lower()
        words = {"".join(run) for _, run in groupby(text, lambda one: one.isalnum() or one == "_")}
        is_plain = "u&" not in text and not words & self._schema.with_effects() - _HARMLESS
        return is_plain and not (";" in sql and self._driver.syntax_error(self._numbered(sql)))

    def _parameter(self, number: int) -> str:
        return f"${number}"

    def failure(self, message: exp.Expr) -> exp.Expr:
        return exp.cast(trees.call("concat", message), "BOOLEAN")  # an error that quotes it

    def may_convert(self, field: Field, value: exp.Expr) -> exp.Expr:
        kind = exp.cast(trees.call("pg_typeof", value), "TEXT")
        return exp.false() if field.places is None else kind.isin("real", "double precision")

    def read(self, tokens: list[Token], sql: str) -> exp.Expr | None:
        return language.read(tokens, sql)

    def sql(self, tree: exp.Expr) -> str:
        return language.write(tree)

    def normalise(self, identifier: exp.Identifier) -> str:
        return language.fold(identifier)

    def context(self) -> Hashable:
        self._schema.look()
        return self._schema.context

    def unusual_setting(self) -> str | None:
        return self._schema.unusual_setting()

    def sorts_plainly(self, type_name: str) -> bool:
        return type_name in _PLAINLY_SORTED

    def function_natures(self) -> Mapping[str, Nature]:
        return self._schema.natures()

    def tables(self) -> list[TableName]:
        return self._schema.tables()

    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        found = self._schema.named(table)  # a view's definition is written for this search path
        return TableName(found.schema, found.name) if found and found.is_table else None

    def obstacle(self, table: exp.Table) -> str | None:
        if (found := self._schema.named(table)) is None:
            return None
        if not found.is_readable:
            [(user,)] = self.fetch("SELECT current_user")
            return (
                f"synopses of {found.name} are only for roles that can read all of it, which "
                f"takes: GRANT SELECT ON {found.sql} TO {quoted(user)}, with USAGE on its schema"
            )
        if found.has_row_security:
            return f"{found.name} has row-level security, so it is always read itself"
        kind = (
            "a partition, and only its parent"
            if found.is_child
            else "no plain table, and only those"
        )
        return f"{found.name} is {kind} can have synopses"

    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        found = self._schema.named(table)
        if not (found and found.kind == "v" and found.is_readable):
            return None
        [(query,)] = self._driver.fetch("SELECT pg_get_viewdef($1::oid)", [found.oid])
        names = ", ".join(quoted(one.name) for one in self._schema.fields(found))
        return f"CREATE VIEW {found.sql} ({names}) AS {query.rstrip(';')}"

    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        words = {one for token in tokens for one in (token.text, token.text.lower())}
        return bool(self._driver.fetch(_VIEWS, [[one for one in words if "\0" not in one]]))

    def relation(self, table: TableName) -> Relation:
        if (found := self._schema.get(table)) is None:
            raise OperationalError(f"{table.name} has just been dropped")
        return found

    def fields(self, table: TableName) -> list[Field]:
        return self._schema.fields(self.relation(table))

    def declared_keys(self, table: TableName) -> list[tuple[str, ...]]:
        return [key for key, is_unique in self._schema.indexes(self.relation(table)) if is_unique]

    def declared_links(self, table: TableName) -> list[Link]:
        return self._schema.links(self.relation(table))

    def indexed(self, table: TableName) -> list[str]:
        return sorted({key[0] for key, _ in self._schema.indexes(self.relation(table))})

    def rough_rows(self, table: TableName) -> int:
        if (share := _COUNTED_BYTES / max(self.stored_bytes(table), 1)) < 0.2:
            rows = round(self.count(self._part(table, "SYSTEM", share)) / share)
            if rows > _COUNTED_ROWS:
                return rows
        return super().rough_rows(table)

    def table(self, table: TableName) -> exp.Table:
        return exp.table_(table.name, table.schema, quoted=True)

    def hash(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return hashing.mixed(values)

    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        return hashing.hashable(field, value)

    def fingerprint(self, values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
        return hashing.fingerprint(values)

    def hash_family(self) -> str:
        self._hash_family = self._hash_family or f"PostgreSQL {self.fetch(_HASHES)[0]}"
        return self._hash_family

    def glimpse(self, table: TableName, rate: float) -> exp.Select:
        return self._part(table, "SYSTEM" if rate < _BY_PAGES else "BERNOULLI", rate)

    def stripes(self, table: TableName, rows: int) -> exp.Select:
        return self._part(table, "SYSTEM", _STRIPE_ROWS / max(rows, 1))

    def _part(self, table: TableName, method: str, rate: float) -> exp.Select:
        source, percent = self.table(table), exp.convert(100 * min(rate, 1.0))
        source.set(
            "sample",
            exp.TableSample(method=exp.var(method), percent=percent, seed=trees.integer(0)),
        )
        return trees.select([exp.Star()], source)

    def row_id(self, alias: str) -> exp.Expr:
        return trees.column("ctid", alias)

    def scratch(self, query: exp.Query) -> exp.Table:
        table = exp.table_(f"aqua_{uuid4().hex}", _TEMPORARY, quoted=True)
        self._on_scratch(f"{self.sql(trees.temporary(table, query))}; ANALYZE {self.sql(table)}")
        self._scratch.append(table)
        return table

    def drop_scratch(self) -> None:
        tables, self._scratch = self._scratch, []
        if tables:
            self._on_scratch(self.sql(exp.Drop(tables=tables, kind="TABLE", exists=True)))

    def _on_scratch(self, sql: str) -> None:
        """A read-only connection may have temporary tables of Aqua's too."""
        is_barred = self.read_only and not self._driver.in_transaction
        with self._driver.transaction("BEGIN READ WRITE") if is_barred else nullcontext():
            self.fetch(sql)

    def stored_bytes(self, table: TableName) -> int:
        """A synopsis is charged for its index, and a budget counts none of the table's."""
        found = self._schema.get(table)
        is_own = table.schema == SCHEMA
        return int(self._driver.fetch(_BYTES, [found.members if found else [], is_own])[0][0] or 0)

    def trial_bytes(self, query: exp.Query) -> int:
        table = self.scratch(query)
        [(size,)] = self._driver.fetch("SELECT pg_table_size($1::regclass)", [self.sql(table)])
        return int(size + _INDEX_BYTES * self.count(table))

    def create(self, name: str, query: exp.Query, index: Sequence[str] = ()) -> None:
        self._storage.create(name, self.sql(query), [self.sql(trees.name(one)) for one in index])

    def change(self, statement: exp.Expr) -> int:
        return self._driver.run(self.sql(statement)).rowcount

    def drop(self, table: exp.Table) -> None:
        """Others may be reading one of Aqua's, so that waits until the transaction is over."""
        if table.db == _TEMPORARY:
            self.query(exp.Drop(tables=[table.copy()], kind="TABLE", exists=True))

    def records(self) -> list[tuple[str, str]]:
        return self._storage.records()

    def save(self, records: Sequence[Record]) -> None:
        self._storage.save(records)
