"""SHOW SYNOPSES."""

from collections.abc import Collection

from sqlglot import exp

from aqua.answer import Answer, Column, Row
from aqua.catalog import store
from aqua.catalog.model import Synopsis
from aqua.tracker import Tracker
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import SCHEMA, TableName

_COLUMNS = [
    Column("name", "VARCHAR"),
    Column("table_name", "VARCHAR"),
    Column("kind", "VARCHAR"),
    Column("rows", "BIGINT"),
    Column("bytes", "BIGINT"),
    Column("fresh", "BOOLEAN"),
    Column("joins", "VARCHAR"),
    Column("lag", "BIGINT"),
]


def show(warehouse: Warehouse, names: Collection[str] | None = None) -> Answer:
    catalog = store.load(warehouse)
    tracker = Tracker(warehouse, catalog, patient=True)
    chosen = (
        one for name, one in sorted(catalog.synopses.items()) if names is None or name in names
    )
    return Answer(_COLUMNS, iter([_row(warehouse, tracker, one) for one in chosen]))


def stored_bytes(warehouse: Warehouse, synopsis: Synopsis) -> int:
    stored = store.own_tables(warehouse).intersection(synopsis.tables)
    return sum(warehouse.stored_bytes(TableName(SCHEMA, name)) for name in stored)


def _row(warehouse: Warehouse, tracker: Tracker, synopsis: Synopsis) -> Row:
    definition, table = synopsis.definition, synopsis.definition.table
    freshness = tracker.check(synopsis)
    lag = None if freshness.problem else freshness.lag
    joins = ", ".join(other.name for other in synopsis.versions if other != table)
    plain = warehouse.resolve(exp.table_(table.name, quoted=True)) in (table, None)
    label, size = table.name if plain else str(table), stored_bytes(warehouse, synopsis)
    return definition.name, label, definition.kind, synopsis.rows, size, lag == 0, joins, lag
