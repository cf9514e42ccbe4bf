"""Arrow tables and Parquet files, by COPY."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.csv
from sqlglot import exp

from aqua import trees
from aqua.errors import NotSupportedError
from aqua.warehouse.postgres.driver import Driver
from aqua.warehouse.postgres.language import write

_TYPES = {
    "int32": "INT",
    "int64": "BIGINT",
    "double": "DOUBLE",
    "date32[day]": "DATE",
    "bool": "BOOLEAN",
    "timestamp[us]": "TIMESTAMP",
    "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
}
_TYPES |= dict.fromkeys(["string", "large_string", "string_view"], "TEXT")
_BINARY = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def copy(
    driver: Driver,
    table: exp.Table,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    by_name: bool,
) -> int:
    for field in schema:
        if pa.types.is_nested(field.type) or any(test(field.type) for test in _BINARY):
            raise NotSupportedError(f"{field.name} is {field.type}, which only INSERT can add")
    target = exp.Schema(this=table.copy(), expressions=[*map(trees.name, schema.names)])
    return driver.copy(
        f"COPY {write(target if by_name else table)} FROM STDIN (FORMAT csv)", _as_csv(batches)
    )


def definition(table: exp.Table, schema: pa.Schema) -> exp.Create:
    columns = [exp.ColumnDef(this=trees.name(one.name), kind=_type(one.type)) for one in schema]
    return exp.Create(this=exp.Schema(this=table.copy(), expressions=columns), kind="TABLE")


def _type(kind: pa.DataType) -> exp.DataType:
    is_decimal = pa.types.is_decimal(kind)
    return exp.DataType.build(
        f"DECIMAL({kind.precision}, {kind.scale})" if is_decimal else _TYPES[str(kind)]
    )


def _as_csv(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    for batch in batches:
        kinds = [
            one.with_type(pa.string()) if one.type == pa.string_view() else one
            for one in batch.schema
        ]
        options, text = pyarrow.csv.WriteOptions(include_header=False), io.BytesIO()
        pyarrow.csv.write_csv(batch.cast(pa.schema(kinds)), text, options)
        yield text.getvalue()
