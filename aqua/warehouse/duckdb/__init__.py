"""The adapter for DuckDB, embedded in this process."""

from aqua.warehouse.duckdb.adapter import DuckDB

__all__ = ["DuckDB"]
