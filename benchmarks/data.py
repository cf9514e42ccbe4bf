"""Generated columns, and tables of them."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import aqua
from synopses.allocation import Integers


def zipf(random: np.random.Generator, skew: float, keys: int, rows: int) -> Integers:
    """The keys are shuffled, so that their order says nothing of their frequency."""
    shares = np.cumsum(np.arange(1.0, keys + 1) ** -skew)
    ranks = np.searchsorted(shares, random.random(rows) * shares[-1])
    return np.asarray(random.permutation(keys)[ranks])


def load(connection: aqua.Connection, name: str, columns: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(columns), path := Path(folder, "rows.parquet"))
        connection.execute(f"CREATE TABLE {name} AS FROM read_parquet(?)", [str(path)])
