"""The PEP 249 client."""

from aqua.dbapi.connection import Connection, connect
from aqua.dbapi.cursor import Cursor

__all__ = ["Connection", "Cursor", "connect"]
