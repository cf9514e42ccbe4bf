"""Generating the tables with tpchgen-cli, and loading them."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlglot import exp

import aqua
from aqua.warehouse import adapter_for, file_for, is_address
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Access

# Each table's primary key, and then the other columns by which queries join it.
KEYS = {
    "region": [["r_regionkey"]],
    "nation": [["n_nationkey"], ["n_regionkey"]],
    "supplier": [["s_suppkey"], ["s_nationkey"]],
    "customer": [["c_custkey"], ["c_nationkey"]],
    "part": [["p_partkey"]],
    "partsupp": [["ps_partkey", "ps_suppkey"], ["ps_suppkey"]],
    "orders": [["o_orderkey"], ["o_custkey"]],
    "lineitem": [["l_orderkey", "l_linenumber"], ["l_partkey", "l_suppkey"], ["l_suppkey"]],
}
TABLES = tuple(KEYS)
SUPPLIERS_PER_SCALE = 10_000


def provide(target: str, scale: float, cache: Path, progress: Callable[[str], None]) -> None:
    """Load the tables into a server that has none of them, or into a file that does not exist."""
    if is_address(target):
        with closing(adapter_for(target).open(target, Access.WRITE)) as warehouse:
            if len(missing(warehouse)) == len(TABLES):
                with _generated(cache, scale, progress) as folder:
                    _load(warehouse, folder, progress)
    elif not (path := Path(target).expanduser()).exists():
        with _generated(path.parent, scale, progress) as folder:
            draft = file_for(folder, "draft")  # it has its name only once it is whole
            with closing(adapter_for(draft).open(draft, Access.CREATE)) as warehouse:
                _load(warehouse, folder, progress)
            Path(draft).rename(path)


def missing(warehouse: Warehouse) -> list[str]:
    return [name for name in TABLES if not warehouse.resolve(exp.table_(name))]


def _load(warehouse: Warehouse, folder: Path, progress: Callable[[str], None]) -> None:
    start = time.perf_counter()
    for table, keys in KEYS.items():
        warehouse.load(exp.table_(table), folder / f"{table}.parquet", keys)
    progress(f"Loaded it in {time.perf_counter() - start:.1f} s")


@contextmanager
def _generated(parent: Path, scale: float, progress: Callable[[str], None]) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="generating-", dir=parent.absolute()) as name:
        progress(f"Generating TPC-H at scale {scale:g}")
        (folder := Path(name)).chmod(0o755)  # a server may read it
        _generate(folder, scale)
        yield folder


def _generate(folder: Path, scale: float) -> None:
    # It is installed beside this Python, which need not be on the PATH.
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("tpchgen-cli", path=places) or "tpchgen-cli"
    command = [program, "parquet", f"--scale-factor={scale:g}", f"--output-dir={folder}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise aqua.OperationalError(f"tpchgen-cli failed: {done.stderr.strip()}")
