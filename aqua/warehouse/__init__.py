"""The only code that talks to an engine."""

from aqua.errors import NotSupportedError
from aqua.warehouse.base import Warehouse


def adapter_for(target: str) -> type[Warehouse]:
    """The adapter for the warehouse that a target names. An engine is imported on first use."""
    scheme, separator, _ = target.partition("://")
    if separator:
        raise NotSupportedError(f"Aqua has no adapter for {scheme}:// warehouses")
    from aqua.warehouse.duckdb import DuckDB

    return DuckDB
