"""Each engine's own client, which gives the true answers and writes behind Aqua's back."""

from contextlib import closing
from itertools import count

import duckdb
import psycopg
import pyarrow.parquet as pq
from sqlglot import exp

import aqua
from aqua.comparison import compare
from aqua.warehouse import adapter_for
from aqua.warehouse.model import Access
from tests.engines.servers import HOST

_NUMBERS = count()


class Client:
    url: str
    port = None

    def aqua(self, **options):
        return aqua.connect(self.url, **{"min_gain": 0, "background": False} | options)

    def rows(self, sql):
        return self.result(sql)[1]

    def load(self, folder, **tables):
        """The first column of each is its key."""
        with closing(adapter_for(self.url).open(self.url, Access.WRITE)) as warehouse:
            for name, rows in tables.items():
                pq.write_table(rows, folder / f"{name}.parquet")
                warehouse.load(
                    exp.table_(name), folder / f"{name}.parquet", [rows.column_names[:1]]
                )

    def check(self, connection, sql, parameters=None, *, spelt=None):
        """Hold one answer to the promises. `spelt` is the query with its parameters written in."""
        answer = connection.answer(sql, parameters)
        rows, (names, truth) = list(answer.rows), self.result(spelt or sql)
        found = compare(rows, answer.bounds, truth, answer.uncertain_rows)
        assert [one.name for one in answer.columns] == names
        assert found.same_rows, (rows[:5], truth[:5])
        assert {tuple(map(type, row)) for row in rows} == {tuple(map(type, row)) for row in truth}
        assert found.promised <= connection.settings.error * (1 + 1e-9)
        assert found.actual <= 3 * connection.settings.error
        answer.rows = rows
        return answer


class DuckDB(Client):
    name = "duckdb"

    def __init__(self, folder):
        self.url = str(folder / "test.duckdb")
        self.own = duckdb.connect(self.url)

    def result(self, sql):
        cursor = self.own.execute(sql)
        return [one[0] for one in cursor.description], cursor.fetchall()

    def close(self):
        self.own.close()


class Postgres(Client):
    """A new database, whose owner is no superuser."""

    name = "postgres"

    def __init__(self, port):
        self.port, self.database = port, f"test{next(_NUMBERS)}"
        with psycopg.connect(self.url_for("postgres", "postgres"), autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {self.database} LOGIN")
            admin.execute(f"CREATE DATABASE {self.database} OWNER {self.database}")
        self.url = self.url_for(self.database)
        self.own = self.connect()

    def url_for(self, role, database=None):
        return f"postgresql://{role}@{HOST}:{self.port}/{database or self.database}"

    def connect(self, role=None):
        return psycopg.connect(self.url_for(role or self.database), autocommit=True)

    def role(self):
        with self.connect("postgres") as admin:
            admin.execute(f"CREATE ROLE {(name := f'role{next(_NUMBERS)}')} LOGIN")
        return name

    def result(self, sql):
        cursor = self.own.execute(sql)
        if cursor.description is None:
            return [], []
        return [one.name for one in cursor.description], cursor.fetchall()

    def close(self):
        self.own.close()


class Spark(Client):
    name = "spark"

    def __init__(self, port, folder):
        from pyspark.sql.connect.session import SparkSession  # which is slow to import

        self.port, self.folder, self.url = port, folder, f"sc://{HOST}:{port}"
        self.own = SparkSession(self.url)

    def result(self, sql):
        frame = self.own.sql(sql)
        return frame.columns, [*map(tuple, frame.collect())]

    def close(self):
        """The server has one catalog, which the next test finds empty."""
        for (schema,) in self.rows("SHOW SCHEMAS"):
            if schema != "default":
                self.rows(f"DROP SCHEMA {schema} CASCADE")
        views = {name for _, name, _ in self.rows("SHOW VIEWS")}
        for _, name, _ in self.rows("SHOW TABLES"):
            self.rows(f"DROP {'VIEW' if name in views else 'TABLE'} {name}")
        self.own.stop()
