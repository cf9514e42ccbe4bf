"""Reading and writing Aqua's tables, each of which is the union of its parts."""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame
from sqlglot import exp

from aqua import trees
from aqua.warehouse.model import SCHEMA
from aqua.warehouse.spark import changes
from aqua.warehouse.spark.driver import Driver
from aqua.warehouse.spark.language import quoted
from aqua.warehouse.spark.schema import METADATA
from aqua.warehouse.spark.storage import Parts, Storage

ROW_ID = "aqua row"
_MOST_PARTS = 6  # beyond which all but the first are made one
# A larger table gets a folder for each level, so that a small level is read by few tasks.
_FOLDER_ROWS = 20_000_000


class Tables:
    def __init__(
        self, driver: Driver, storage: Storage, frame: Callable[[exp.Query], DataFrame]
    ) -> None:
        self._driver, self._storage, self._frame = driver, storage, frame

    def read(self, name: str, *, with_ids: bool) -> exp.Query | None:
        parts = self._storage.tables.get(name)
        return parts and _union(parts.names, parts.columns, with_ids=with_ids)

    def create(self, name: str, query: exp.Query, index: Sequence[str]) -> None:
        rows = self._frame(query)
        types = dict(self._driver.columns(rows))
        folders = [one for one in index[:1] if types[one] == "smallint"]
        folders = folders if folders and self._count(rows) > _FOLDER_ROWS else []
        part = self._storage.write(name, rows, folders)
        self._storage.tables[name] = Parts([part], [*types], folders)

    def change(self, statement: exp.Expr) -> int:
        """An insert adds a part. Any other write replaces them all."""
        parts = self._storage.tables[name := changes.target(statement).name]
        if isinstance(statement, exp.Insert):
            return self._insert(name, parts, statement.expression)
        changed, rows = changes.rewrite(statement, parts.columns)
        if count := self._count(self._frame(changed)):
            self._storage.tables[name] = parts._replace(names=[self._write(name, parts, rows)])
        return count

    def _insert(self, name: str, parts: Parts, query: exp.Query) -> int:
        names = [*parts.names, self._write(name, parts, query)]
        if count := self._count(self._stored(names[-1])):
            if len(names) > _MOST_PARTS:
                names[1:] = [self._write(name, parts, _union(names[1:], parts.columns))]
            self._storage.tables[name] = parts._replace(names=names)
        return count

    def _write(self, name: str, parts: Parts, query: exp.Query) -> str:
        with self._driver.session():
            rows = self._frame(query).to(self._stored(parts.names[0]).schema)
        return self._storage.write(name, rows, parts.partitioning)

    def _stored(self, part: str) -> DataFrame:
        with self._driver.session() as session:
            return session.table(quoted(SCHEMA, part))

    def _count(self, rows: DataFrame) -> int:
        with self._driver.session():
            return rows.count()


def _union(parts: Sequence[str], columns: Sequence[str], *, with_ids: bool = False) -> exp.Query:
    outputs: list[exp.Expr] = [*map(trees.column, columns)]
    if with_ids:
        place = (trees.column(one, METADATA) for one in ("file_path", "row_index"))
        outputs.append(trees.named(trees.call("xxhash64", *place), ROW_ID))
    queries = [trees.select(outputs, exp.table_(part, SCHEMA, quoted=True)) for part in parts]
    return exp.union(*queries, distinct=False) if queries[1:] else queries[0]
