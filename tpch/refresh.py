"""TPC-H's two refresh functions: a thousandth of the orders is inserted, and another deleted.

The new orders are copies of old ones, under keys that the generator leaves unused for this. The
tables are put back afterwards, from rows that are saved in the warehouse in case of a crash.
"""

from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from aqua import Connection
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName
from tpch.benchmark import timed

_SCHEMA = "tpch_refresh"
_SAVE = """
    BEGIN;
    CREATE SCHEMA tpch_refresh;
    CREATE TABLE tpch_refresh.old_orders AS SELECT * FROM orders ORDER BY o_orderkey LIMIT {rows};
    CREATE TABLE tpch_refresh.old_items AS
        SELECT * FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM tpch_refresh.old_orders);
    CREATE TABLE tpch_refresh.new_orders AS
        SELECT * FROM orders
        WHERE o_orderkey > (SELECT max(o_orderkey) FROM tpch_refresh.old_orders)
        ORDER BY o_orderkey LIMIT {rows};
    DELETE FROM tpch_refresh.new_orders WHERE o_orderkey + 8 IN (SELECT o_orderkey FROM orders);
    CREATE TABLE tpch_refresh.new_items AS
        SELECT * FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM tpch_refresh.new_orders);
    UPDATE tpch_refresh.new_orders SET o_orderkey = o_orderkey + 8;
    UPDATE tpch_refresh.new_items SET l_orderkey = l_orderkey + 8;
    COMMIT
"""


def _inserting(age: str) -> list[str]:
    return [
        f"INSERT INTO orders SELECT * FROM {_SCHEMA}.{age}_orders",
        f"INSERT INTO lineitem SELECT * FROM {_SCHEMA}.{age}_items",
    ]


def _deleting(age: str) -> list[str]:
    keys = f"SELECT o_orderkey FROM {_SCHEMA}.{age}_orders"
    return [
        f"DELETE FROM lineitem WHERE l_orderkey IN ({keys})",
        f"DELETE FROM orders WHERE o_orderkey IN ({keys})",
    ]


FUNCTIONS = {"RF1": _inserting("new"), "RF2": _deleting("old")}


@dataclass
class Refresh:
    function: str
    rows: int  # in both tables
    write_ms: float  # through Aqua, which logs what it removes
    upkeep_ms: float  # of REFRESH SYNOPSES afterwards
    share_of_build: float  # of the two together


@dataclass
class Refresher:
    connection: Connection
    warehouse: Warehouse

    def run(self, names: list[str], build_ms: float) -> list[Refresh]:
        execute, found = self.connection.execute, []
        execute(_SAVE.format(rows=self.warehouse.count(exp.table_("orders")) // 1000))
        for name in sorted(names):
            self.warehouse.flush()  # so that neither pays for what came before
            writes = [timed(partial(execute, sql)) for sql in FUNCTIONS[name]]
            upkeep_ms, _ = timed(partial(execute, "REFRESH SYNOPSES"))
            rows, ms = sum(one.rowcount for _, one in writes), sum(ms for ms, _ in writes)
            found.append(Refresh(name, rows, ms, upkeep_ms, (ms + upkeep_ms) / build_ms))
        return found

    def restore(self) -> None:
        """Undo either function, if it has run. This can be cut short, and done again."""
        if self.warehouse.has(TableName(_SCHEMA, "old_orders")):
            steps = [*_deleting("new"), *_deleting("old"), *_inserting("old")]
            self.connection.execute("; ".join([*steps, f"DROP SCHEMA {_SCHEMA} CASCADE"]))
