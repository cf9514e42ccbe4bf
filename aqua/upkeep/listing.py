"""SHOW SYNOPSES."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlglot import exp

from aqua.answer import Answer, Column, Row
from aqua.catalog import store
from aqua.catalog.model import Synopsis
from aqua.tracker import Tracker, first_taken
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
    Column("tracking", "VARCHAR"),
]


def show(warehouse: Warehouse, names: Collection[str] | None = None) -> Answer:
    catalog = store.load(warehouse)
    tracker = Tracker(warehouse, catalog, patient=True)
    chosen = (
        one for name, one in sorted(catalog.synopses.items()) if names is None or name in names
    )
    return Answer(_COLUMNS, iter([_row(warehouse, tracker, one) for one in chosen]))


def stored_bytes(warehouse: Warehouse, synopsis: Synopsis) -> int:
    stored = warehouse.own_tables().intersection(synopsis.tables)
    return sum(warehouse.stored_bytes(TableName(SCHEMA, name)) for name in stored)


def _row(warehouse: Warehouse, tracker: Tracker, synopsis: Synopsis) -> Row:
    definition, table = synopsis.definition, synopsis.definition.table
    freshness = tracker.check(synopsis)
    taken = first_taken(synopsis.versions.values())
    lag = None if freshness.problem or taken else freshness.lag
    snapshot = f"snapshot of {datetime.fromtimestamp(taken, UTC):%F %T} UTC"
    tracking = snapshot if taken else warehouse.traits.tracking
    joins = ", ".join(other.name for other in synopsis.versions if other != table)
    plain = warehouse.resolve(exp.table_(table.name, quoted=True)) in (table, None)
    label, size = table.name if plain else str(table), stored_bytes(warehouse, synopsis)
    return (
        definition.name,
        label,
        definition.kind,
        synopsis.rows,
        size,
        lag == 0,
        joins,
        lag,
        tracking,
    )
