"""Arrow, imported when it is first used. That is slow, and a warehouse's synopses do without it."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np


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
    is_table = hasattr(values, "columns") or isinstance(values, Mapping)
    if is_table or isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"a batch is a sequence of values, not a {type(values).__name__}")
    if isinstance(values, np.ndarray) and values.dtype.kind in "OSU":
        values = values.tolist()
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            column = values
        else:
            column = pa.array(values) if hasattr(values, "dtype") else _of_objects(list(values))
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"a batch must hold values of one type: {error}") from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _of_objects(values: list[Any]) -> Column:
    """Left to itself, Arrow would cut some times short, and refuse long numbers."""
    kinds = set(map(type, values)) - {type(None)}
    if any(hasattr(kind, "to_datetime64") for kind in kinds):  # pandas has nanoseconds
        moments = [v.to_datetime64() if hasattr(v, "to_datetime64") else v for v in values]
        return pa.array(np.array(moments, "datetime64[ns]"))
    if {date, datetime} <= kinds:
        return pa.array([datetime.combine(v, time()) if type(v) is date else v for v in values])
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        if not kinds <= {int, float, Decimal}:
            raise
        return pa.array([None if v is None else Decimal(str(v)) for v in values])


def as_table(rows: Any) -> Table:
    if isinstance(rows, Mapping):
        return pa.table({name: as_column(values) for name, values in rows.items()})
    if not hasattr(rows, "columns"):
        raise TypeError("a batch of rows is a dict of columns, a data frame or an Arrow table")
    table = pa.table(rows)
    return pa.table([*map(as_column, table.columns)], table.column_names)


def stacked(*tables: Table | None) -> Table:
    present = [table for table in tables if table is not None]
    try:
        return pa.concat_tables(present, promote_options="permissive").combine_chunks()
    except pa.ArrowException as error:
        raise TypeError(f"a batch must have the types of the earlier ones: {error}") from None
