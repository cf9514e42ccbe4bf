"""Arrow, imported when it is first used. That is slow, and a warehouse's synopses do without it."""

from importlib import import_module
from typing import Any


class _Late:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


pa: Any = _Late("pyarrow")
pc: Any = _Late("pyarrow.compute")

Column = Any  # a pyarrow.Array
Table = Any  # a pyarrow.Table


def as_column(values: Any) -> Column:
    if isinstance(values, str | bytes):
        raise TypeError("a batch is a sequence of values; put a single one in a list")
    try:
        column = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"a batch must hold values of one type: {error}") from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_table(rows: Any) -> Table:
    """From a dict of columns, a data frame or an Arrow table."""
    table = pa.table(rows)
    return pa.table([*map(as_column, table.columns)], table.column_names)


def stacked(*tables: Table | None) -> Table:
    present = [table for table in tables if table is not None]
    return pa.concat_tables(present, promote_options="permissive").combine_chunks()
