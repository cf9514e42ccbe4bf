"""The only code that talks to an engine."""

from aqua.errors import NotSupportedError
from aqua.warehouse.base import Access, Warehouse


def open_warehouse(target: str, access: Access) -> Warehouse:
    """Connect to the warehouse that a target names. An engine is imported on first use."""
    scheme, separator, _ = target.partition("://")
    if separator:
        raise NotSupportedError(f"Aqua has no adapter for {scheme}:// targets")
    from aqua.warehouse.duckdb import DuckDB

    return DuckDB.open(target, access)
