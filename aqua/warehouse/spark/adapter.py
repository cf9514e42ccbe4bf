"""A session on a Spark Connect server."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark.sql import DataFrame
from sqlglot import TokenType, exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Answer, Column, Parameters, Row
from aqua.errors import Error, OperationalError, ProgrammingError, ReadOnlyError
from aqua.warehouse.change import Effect
from aqua.warehouse.frames import as_arrow
from aqua.warehouse.inlining import InliningWarehouse, tokens_of
from aqua.warehouse.model import (
    SCHEMA,
    Access,
    Costs,
    Family,
    Field,
    Link,
    Nature,
    Record,
    TableName,
    Traits,
)
from aqua.warehouse.spark import hashing, language, reach
from aqua.warehouse.spark.driver import Driver, MissingError
from aqua.warehouse.spark.files import Files, Listing
from aqua.warehouse.spark.recall import Recall
from aqua.warehouse.spark.schema import FORMATS, Relation, Schema
from aqua.warehouse.spark.storage import Storage
from aqua.warehouse.spark.tables import ROW_ID, Tables
from aqua.warehouse.spark.watch import SparkWatch

_PLAINLY_SORTED = ("boolean", "tinyint", "smallint", "int", "bigint", "date", "string")
_EXPLAINED = ("SELECT", "WITH", "VALUES", "TABLE", "INSERT", "CREATE", "ALTER", "DROP", "TRUNCATE")
_STRIPE_ROWS = 16_000
_WRITTEN: defaultdict[str, Counter[TableName]] = defaultdict(Counter)  # by address


class Spark(InliningWarehouse):
    dialect = language.DIALECT
    costs = Costs(
        statement=0.08,
        value=1.5e-8,
        aggregate=6e-8,
        function=4e-8,
        lookup=4e-8,
        sort=1e-7,
        crowded=3e-7,
        row=5e-9,
        absorbing=20.0,
    )
    traits = Traits("files", hashing.BITS, row_bytes=0, has_row_order=False, has_deletes=False)
    block_bytes = 16_384
    watch: SparkWatch

    def __init__(self, address: str, access: Access) -> None:
        super().__init__()
        self.read_only, self._access = access in (Access.READ, Access.CONFINED), access
        self._driver = driver = Driver(address, reach.CONFINED if access is Access.CONFINED else {})
        self.recall = recall = Recall()
        self._schema, self._files = Schema(driver, recall), Files(driver, recall)
        self._storage = Storage(driver, self._schema, recall)
        self._tables = Tables(driver, self._storage, self._frame)
        self.watch = SparkWatch(self, driver, self._storage, _WRITTEN[address])
        self._sizes: dict[str, int] = {}  # of parts
        self._hash_family = ""

    @classmethod
    def open(cls, target: str, access: Access) -> Spark:
        warehouse = cls(target, access)
        with warehouse._driver.session():
            return warehouse

    def clone(self) -> Spark:
        return Spark(self._driver.address, self._access)

    def close(self) -> None:
        with suppress(Error):
            self.drop_scratch()
        self._driver.close()

    def cancel(self) -> None:
        self._driver.cancel()

    @property
    def in_transaction(self) -> bool:
        return False

    def forget(self) -> None:
        self.recall.forget()

    def run(self, sql: str, parameters: Parameters = None, effect: Effect | None = None) -> Answer:
        tokens = tokens_of(sql, self.dialect)
        if (effect and not effect.is_setting) or reach.inserts(tokens):
            self._require_writable()
        self._list_files_of(tokens, sql, set())
        try:
            frame = self._driver.frame(*self._prepared(sql, parameters))
            answer = Answer(self._driver.columns(frame))
            answer.rows = iter(self._driver.rows(frame) if answer.columns else ())
        finally:
            (self.recall.doubt if effect else self.forget)()
            if effect and not effect.rows:
                self._schema.doubt()
        if effect and effect.rows:
            self._wrote(effect.tables[0])
        return answer

    def append(self, table: exp.Table, data: Any, *, by_name: bool) -> Answer:
        self._require_writable()
        rows, view = as_arrow(data), f"aqua_{uuid4().hex}"
        source = trees.select([exp.Star()], exp.table_(view))
        with self._driver.session() as session:
            session.createDataFrame(rows).createTempView(view)
            try:
                self.query(exp.Insert(this=table.copy(), expression=source, by_name=by_name))
            finally:
                session.catalog.dropTempView(view)
        self.recall.doubt()
        self._wrote(table)
        return Answer(rowcount=len(rows))

    def load(self, table: exp.Table, file: Path, keys: Sequence[Sequence[str]]) -> None:
        try:
            with self._driver.session() as session:
                session.read.parquet(f"file:{file}").write.saveAsTable(self.sql(table), "parquet")
        except MissingError:
            raise OperationalError(
                f"the cluster cannot see {file}; use a folder that it has under the same path"
            ) from None
        self.forget()

    def _require_writable(self) -> None:
        if self.read_only:
            raise ReadOnlyError("this connection is read-only")

    def _wrote(self, table: exp.Table) -> None:
        """Spark does not say how many rows."""
        if written := self.resolve(table):
            self.watch.writes[written] += 1

    def _list_files_of(self, tokens: list[Token], sql: str, seen: set[str]) -> None:
        """So that an exact answer is as fresh as an estimate would be."""
        tree = self.read(tokens, sql)
        for table in tree.find_all(exp.Table) if tree else ():
            found = self._schema.named(table) if table.name else None
            if found and found.is_table:
                self._files.of(found)
            elif found and (text := found.about.get("view_text")) and text not in seen:
                self._list_files_of(tokens_of(text, self.dialect), text, seen | {text})

    def fetch(self, sql: str, parameters: Parameters = None) -> list[Row]:
        text, values = self._prepared(sql, parameters)
        self.recall.check()
        return self._driver.rows(
            self._driver.frame(text, values) if values else self._driver.query(text)
        )

    def describe(self, sql: str, parameters: Parameters = None) -> list[Column]:
        return self._driver.columns(self._driver.frame(*self._prepared(sql, parameters)))

    def explain(self, sql: str, parameters: Parameters = None) -> list[Row]:
        if not reach.inserts(tokens_of(sql, self.dialect)):
            self.describe(sql, parameters)  # EXPLAIN would give its error as the plan
        return [("plan", text) for (text,) in self.fetch(f"EXPLAIN {sql}", parameters)]

    def check_syntax(self, sql: str) -> None:
        """Of those statements that EXPLAIN is sure not to run."""
        if any(one.text.upper() in _EXPLAINED for one in tokens_of(sql, self.dialect)[:1]):
            try:
                self._driver.frame(f"EXPLAIN {self._numbered(sql)}")
            except ProgrammingError as error:
                if "PARSE_SYNTAX_ERROR" in str(error):
                    self._driver.frame(sql)  # which fails alike, and quotes only the user's words

    def is_contained(self, sql: str) -> bool:
        with suppress(TokenError):
            return reach.is_contained(self.dialect.tokenize(sql))
        return False

    def _parameter(self, number: int) -> str:
        return f":p{number}"

    def failure(self, message: exp.Expr) -> exp.Expr:
        return exp.cast(trees.call("raise_error", message), "BOOLEAN")

    def may_convert(self, field: Field, value: exp.Expr) -> exp.Expr:
        kind = trees.call("typeof", value)
        if field.family is Family.TEXT:
            return kind.neq("string")
        return exp.false() if field.places is None else kind.isin("float", "double")

    def read(self, tokens: list[Token], sql: str) -> exp.Expr | None:
        return language.read(tokens, sql)

    def sql(self, tree: exp.Expr) -> str:
        with_ids = any(node.name == ROW_ID for node in tree.find_all(exp.Column))

        def stand_in(node: exp.Table) -> exp.Expr | None:
            name, query = TableName(node.db, node.name), None
            if name.schema == SCHEMA:
                query = self._tables.read(name.name, with_ids=with_ids)
                if query and self.watch.is_answering:
                    query = _in_one_task(query)
            elif (listing := self.watch.pinned.get(name)) and not node.catalog:
                query = self.watch.rows(name, listing)
            if query is None:
                return None
            source = trees.source(query, node.alias or node.name)
            source.set("sample", node.args.get("sample"))
            return source

        return language.write(tree, {exp.Table: stand_in})

    def _frame(self, query: exp.Query) -> DataFrame:
        return self._driver.query(self.sql(query))

    def context(self) -> Hashable:
        return self._schema.context()

    def unusual_setting(self) -> str | None:
        return self._schema.unusual_setting()

    def sorts_plainly(self, type_name: str) -> bool:
        return type_name in _PLAINLY_SORTED

    def function_natures(self) -> Mapping[str, Nature]:
        return self._schema.natures()

    def tables(self) -> list[TableName]:
        return [*self._schema.tables(), *(TableName(SCHEMA, name) for name in self.own_tables())]

    def has(self, table: TableName) -> bool:
        return self._schema.get(table) is not None

    def own_tables(self) -> set[str]:
        return self._storage.whole_tables()

    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        found = self._schema.named(table)
        return found.name if found and found.is_table else None

    def obstacle(self, table: exp.Table) -> str | None:
        if (found := self._schema.named(table)) is None:
            return None
        if "view_text" in found.about or not found.is_stored:
            return (
                f"{table.name} is a view, and Aqua sees through only those that are stored, and "
                "were made in the current schema under the current settings"
            )
        return f"only tables of files that are USING {', '.join(FORMATS)} can have synopses"

    def view(self, table: exp.Table, *, in_view: bool = False) -> str | None:
        return self._schema.view(table)

    def names_a_view(self, tokens: Iterable[Token]) -> bool:
        words = {token.text.lower() for token in tokens if token.token_type is not TokenType.NUMBER}
        return "from" in words and not words.isdisjoint(self._schema.view_names())

    def listing(self, table: TableName) -> Listing | None:
        found = self._schema.get(table)
        return self.watch.pinned.get(table) or (found and self._files.of(found))

    def _relation(self, table: TableName) -> Relation:
        if (found := self._schema.get(table)) is None:
            raise OperationalError(f"{table.name} has just been dropped")
        return found

    def fields(self, table: TableName) -> list[Field]:
        return self._relation(table).fields

    def declared_keys(self, table: TableName) -> list[tuple[str, ...]]:
        return []

    def declared_links(self, table: TableName) -> list[Link]:
        return []

    def indexed(self, table: TableName) -> list[str]:
        return self._relation(table).partitioning

    def rough_rows(self, table: TableName) -> int:
        return self.watch.count(table, self._files.of(self._relation(table)))

    def table(self, table: TableName) -> exp.Table:
        return exp.table_(table.name, table.schema, quoted=True)

    def hash(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return hashing.mixed(values)

    def hashable(self, field: Field, value: exp.Expr) -> exp.Expr:
        return hashing.hashable(field, value)

    def fingerprint(self, values: Iterable[tuple[Field, exp.Expr]]) -> exp.Expr:
        return hashing.fingerprint(values)

    def hash_family(self) -> str:
        probe = "SELECT xxhash64(-2L, 'a long text', 1.5D, 1.5, DATE '2000-01-01')"
        self._hash_family = self._hash_family or f"Spark {self.fetch(probe)[0][0]}"
        return self._hash_family

    def glimpse(self, table: TableName, rate: float) -> exp.Select:
        is_drawn = trees.call("rand", trees.integer(0)) < trees.real(rate)
        return trees.select([exp.Star()], self.table(table), where=[is_drawn])

    def stripes(self, table: TableName, rows: int) -> exp.Select:
        """Spark has no way to skip through a file, so these are only the first."""
        return trees.select([exp.Star()], self.table(table)).limit(_STRIPE_ROWS)

    def row_id(self, alias: str) -> exp.Expr:
        return trees.column(ROW_ID, alias)

    def scratch(self, query: exp.Query) -> exp.Table:
        if not self.read_only:
            return exp.table_(self._storage.scratch(self._frame(query)), SCHEMA, quoted=True)
        with self._driver.session():
            self._frame(query).createTempView(name := f"aqua_{uuid4().hex}")
        return exp.table_(name)

    def drop_scratch(self) -> None:
        self._storage.drop_scratch()

    def stored_bytes(self, table: TableName) -> int:
        if table.schema != SCHEMA:
            return listing.size if (listing := self.listing(table)) else 0
        parts = self._storage.tables.get(table.name)
        return sum(map(self._part_bytes, parts.names if parts else ()))

    def trial_bytes(self, query: exp.Query) -> int:
        return self._part_bytes(self.scratch(query).name)

    def _part_bytes(self, part: str) -> int:
        if part not in self._sizes:
            self._sizes[part] = self._files.size(self._relation(TableName(SCHEMA, part)))
        return self._sizes[part]

    def create(self, name: str, query: exp.Query, index: Sequence[str] = ()) -> None:
        self._tables.create(name, query, index)

    def change(self, statement: exp.Expr) -> int:
        return self._tables.change(statement)

    def drop(self, table: exp.Table) -> None:
        """One of Aqua's goes with the edition that last lists it."""
        self._storage.drop_scratch([table.name])

    def records(self) -> list[tuple[str, str]]:
        return self._storage.records()

    def save(self, records: Sequence[Record]) -> None:
        self._storage.save(records)


def _in_one_task(query: exp.Query) -> exp.Query:
    """A level is small, and then its groups need no shuffle, which would take as long again."""
    hint = exp.Hint(expressions=[trees.call("COALESCE", trees.integer(1))])
    return exp.Select(**trees.select([exp.Star()], trees.source(query, "parts")).args, hint=hint)
