"""Data frames on their way to a server."""

from typing import Any

import pyarrow as pa

from aqua.errors import ProgrammingError


def as_arrow(data: Any) -> pa.Table:
    """Without a pandas index."""
    try:
        table = pa.table(data)
    except (TypeError, ValueError) as error:
        raise ProgrammingError(f"this is no Arrow table or data frame: {error}") from None
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([name for name in index if isinstance(name, str)])
