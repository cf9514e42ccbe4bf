"""Generating the tables with tpchgen-cli, and loading them."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sqlglot import exp

import aqua
from aqua import trees

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
SUPPLIERS_PER_SCALE = 10_000


def create(path: Path, scale: float, progress: Callable[[str], None]) -> None:
    """Make a DuckDB file. It has its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="generating-", dir=path.parent) as name:
        folder = Path(name)
        progress(f"Generating TPC-H at scale {scale:g}")
        _generate(folder, scale)
        start, draft = time.perf_counter(), folder / "draft.duckdb"
        with aqua.connect(draft, create=True) as connection:
            for table in TABLES:
                file = trees.call("read_parquet", exp.convert(str(folder / f"{table}.parquet")))
                rows = trees.select([exp.Star()], exp.Table(this=file))
                statement = exp.Create(this=exp.table_(table), kind="TABLE", expression=rows)
                connection.execute(statement.sql("duckdb"))
        draft.rename(path)
        progress(f"Loaded it into {path} in {time.perf_counter() - start:.1f} s")


def _generate(folder: Path, scale: float) -> None:
    # It is installed beside this Python, which need not be on the PATH.
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("tpchgen-cli", path=places) or "tpchgen-cli"
    command = [program, "parquet", f"--scale-factor={scale:g}", f"--output-dir={folder}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise aqua.OperationalError(f"tpchgen-cli failed: {done.stderr.strip()}")
