"""The adapter for PostgreSQL 15 and later."""

from aqua.warehouse.postgres.adapter import Postgres

__all__ = ["Postgres"]
