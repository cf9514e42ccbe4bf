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
_INSERT = """
    INSERT INTO orders FROM tpch_refresh.{0}_orders;
    INSERT INTO lineitem FROM tpch_refresh.{0}_items
"""
_DELETE = """
    DELETE FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM tpch_refresh.{0}_orders);
    DELETE FROM orders WHERE o_orderkey IN (SELECT o_orderkey FROM tpch_refresh.{0}_orders)
"""
_SAVED = ("old_orders", "old_items", "new_orders", "new_items")
FUNCTIONS = {"RF1": _INSERT.format("new"), "RF2": _DELETE.format("old")}


@dataclass
class Refresh:
    function: str
    rows: int  # in both tables
    write_ms: float  # on the warehouse alone, less its commit
    upkeep_ms: float  # what Aqua adds to the write, and REFRESH SYNOPSES after it
    share_of_build: float


def save(connection: Connection) -> None:
    connection.execute(_SAVE)


def run(connection: Connection, warehouse: Warehouse, name: str, build_ms: float) -> Refresh:
    write = FUNCTIONS[name]
    alone_ms, _ = timed(partial(warehouse.fetch, f"BEGIN; {write}; ROLLBACK"))
    write_ms, _ = timed(partial(connection.execute, f"BEGIN; {write}; COMMIT"))
    rows = sum(warehouse.watch.written().values())
    upkeep_ms, _ = timed(partial(connection.execute, "REFRESH SYNOPSES"))
    upkeep_ms += max(write_ms - alone_ms, 0)
    return Refresh(name, rows, alone_ms, upkeep_ms, upkeep_ms / build_ms)


def restore(connection: Connection, warehouse: Warehouse) -> None:
    """Undo either function, if it has run."""
    if TableName(_SCHEMA, _SAVED[0]) in warehouse.tables():
        steps = [_DELETE.format("new"), _DELETE.format("old"), _INSERT.format("old")]
        steps += [*(f"DROP TABLE {_SCHEMA}.{name}" for name in _SAVED)]
        connection.execute("; ".join(["BEGIN", *steps, "COMMIT", f"DROP SCHEMA {_SCHEMA}"]))
