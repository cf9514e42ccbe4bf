"""How much space DuckDB tables take."""

import tempfile
from pathlib import Path
from uuid import uuid4

from sqlglot import exp

from aqua import trees
from aqua.warehouse.duckdb.driver import DIALECT, Driver

BLOCK_BYTES = 262_144

# Whole blocks, less the unused part of the emptiest, which small tables share. DuckDB gives no
# size for a segment, so a block's last one counts as uncompressed. Those not yet on disk are taken
# to compress as the others have.
_BYTES = """
    WITH segments AS (
        SELECT persistent AND $3 AS on_disk, block_id, block_offset,
               len(additional_block_ids) AS overflow,
               "count" * CASE
                   WHEN segment_type = 'VALIDITY' THEN 0.125
                   WHEN segment_type IN ('BOOLEAN', 'TINYINT', 'UTINYINT') THEN 1
                   WHEN segment_type IN ('SMALLINT', 'INTEGER', 'FLOAT', 'DATE') THEN 4
                   WHEN segment_type IN ('VARCHAR', 'BLOB', 'UUID', 'HUGEINT') THEN 16
                   ELSE 8 END AS raw
        FROM pragma_storage_info($1)
    ), blocks AS (
        SELECT least($2, arg_max(block_offset + raw, block_offset)) - min(block_offset) AS used,
               1 + sum(overflow) AS spanned
        FROM segments WHERE on_disk AND block_id >= 0 GROUP BY block_id
    ), sizes AS (
        SELECT (SELECT coalesce((sum(spanned) - 1) * $2 + min(used), 0) FROM blocks) AS stored,
               sum(raw) FILTER (on_disk) AS compressed, sum(raw) FILTER (NOT on_disk) AS waiting
        FROM segments
    )
    SELECT stored + coalesce(waiting * least(stored / compressed, 1), 0) FROM sizes
"""


def stored_bytes(driver: Driver, table: exp.Table, *, in_file: bool) -> int:
    return int(driver.fetch(_BYTES, [table.sql(DIALECT), BLOCK_BYTES, in_file])[0][0])


def trial_bytes(driver: Driver, query: exp.Query) -> int:
    """Store the rows in a throwaway database file, and measure them there."""
    alias = trees.name(f"aqua_trial_{uuid4().hex}")
    table = exp.table_("trial", "main", alias)
    with tempfile.TemporaryDirectory() as folder:
        file = exp.convert(str(Path(folder, "trial.duckdb")))
        driver.fetch(exp.Attach(this=exp.Alias(this=file, alias=alias.copy())).sql(DIALECT))
        try:
            driver.fetch(exp.Create(this=table, kind="TABLE", expression=query.copy()).sql(DIALECT))
            driver.fetch("CALL checkpoint(?)", [alias.name])
            return stored_bytes(driver, table, in_file=True)
        finally:
            driver.fetch(exp.Detach(this=alias.copy()).sql(DIALECT))
