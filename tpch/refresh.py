"""TPC-H's two refresh functions: a thousandth of the orders is inserted, and another deleted.

The new orders are copies of old ones, under keys that the generator leaves unused for this. The
tables are put back afterwards, from rows that are saved in the warehouse in case of a crash.
"""

from dataclasses import dataclass
from functools import partial

from aqua import Connection
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName
from tpch.benchmark import timed

_SCHEMA = "tpch_refresh"
_SAVE = """
    BEGIN;
    CREATE SCHEMA tpch_refresh;
    CREATE TABLE tpch_refresh.old_orders AS
        FROM orders ORDER BY o_orderkey LIMIT (SELECT count(*) // 1000 FROM orders);
    CREATE TABLE tpch_refresh.old_items AS
        FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM tpch_refresh.old_orders);
    CREATE TABLE tpch_refresh.new_orders AS
        SELECT * REPLACE (o_orderkey + 8 AS o_orderkey) FROM orders
        WHERE orders.o_orderkey > (SELECT max(o_orderkey) FROM tpch_refresh.old_orders)
        ORDER BY orders.o_orderkey LIMIT (SELECT count(*) FROM tpch_refresh.old_orders);
    DELETE FROM tpch_refresh.new_orders WHERE o_orderkey IN (SELECT o_orderkey FROM orders);
    CREATE TABLE tpch_refresh.new_items AS
        SELECT * REPLACE (l_orderkey + 8 AS l_orderkey) FROM lineitem
        WHERE lineitem.l_orderkey IN (SELECT o_orderkey - 8 FROM tpch_refresh.new_orders);
    COMMIT
"""


def _inserting(age: str) -> list[str]:
    return [
        f"INSERT INTO orders FROM {_SCHEMA}.{age}_orders",
        f"INSERT INTO lineitem FROM {_SCHEMA}.{age}_items",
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


def run(connection: Connection, names: list[str], build_ms: float) -> list[Refresh]:
    connection.execute(_SAVE)
    found = []
    for name in sorted(names):
        connection.execute("CHECKPOINT")  # so that neither pays for what came before
        writes = [timed(partial(connection.execute, sql)) for sql in FUNCTIONS[name]]
        upkeep_ms, _ = timed(partial(connection.execute, "REFRESH SYNOPSES"))
        rows, write_ms = sum(one.rowcount for _, one in writes), sum(ms for ms, _ in writes)
        found.append(Refresh(name, rows, write_ms, upkeep_ms, (write_ms + upkeep_ms) / build_ms))
    return found


def restore(connection: Connection, warehouse: Warehouse) -> None:
    """Undo either function, if it has run. This can be cut short, and done again."""
    if TableName(_SCHEMA, "old_orders") in warehouse.tables():
        steps = [*_deleting("new"), *_deleting("old"), *_inserting("old")]
        connection.execute("; ".join([*steps, f"DROP SCHEMA {_SCHEMA} CASCADE"]))
