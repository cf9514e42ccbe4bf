"""Views over files."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

import sqlglot
from sqlglot import exp

from aqua.warehouse.duckdb.driver import DIALECT

_PARQUET_READERS = {"read_parquet", "parquet_scan"}


def paths(definition: str) -> Iterator[str]:
    """Whatever a view's definition may give as a file or a pattern."""
    for table in _parsed(definition).find_all(exp.Table):
        if isinstance(table.this, exp.Func):
            first = next(table.this.iter_expressions(), exp.Null())
            yield from (path.name for path in first.find_all(exp.Literal) if path.is_string)
        elif "." in table.name:
            yield table.name


@lru_cache(maxsize=1024)
def parquet_patterns(definition: str) -> tuple[str, ...]:
    """The local Parquet files that a view reads. Nothing, if it may read anything else."""
    view = _parsed(definition)
    query = view.expression or exp.Null()
    if query.find(exp.Limit, exp.TableSample) or not all(
        map(_is_parquet, query.find_all(exp.Table))
    ):
        return ()
    patterns = tuple(paths(definition))
    return () if any("://" in pattern for pattern in patterns) else patterns


def computes(definition: str) -> bool:
    """Whether a view does more than pass on its files' columns."""
    query = _parsed(definition).expression
    return any(not node.find_ancestor(exp.Table) for node in query.find_all(exp.Func, exp.Binary))


def listing(patterns: tuple[str, ...]) -> tuple[tuple[str, int, int, int], ...]:
    """Each file's name, size and times, of which any write changes some."""
    found = []
    for pattern in patterns:
        path = Path(pattern).expanduser().absolute()
        within = str(path / "**" / "*" if path.is_dir() else path)
        for name in sorted(glob.iglob(within, recursive=True, include_hidden=True)):  # noqa: PTH207
            with suppress(FileNotFoundError):
                if S_ISREG((status := Path(name).stat()).st_mode):
                    found.append((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(found)


def _is_parquet(table: exp.Table) -> bool:
    if not isinstance(call := table.this, exp.Func):
        return table.name.lower().endswith(".parquet")
    name = call.name if isinstance(call, exp.Anonymous) else call.sql_name()
    first = next(call.iter_expressions(), exp.Null())
    listed = first.expressions if isinstance(first, exp.Array) else [first]
    return name.lower() in _PARQUET_READERS and all(path.is_string for path in listed)


@lru_cache(maxsize=1024)
def _parsed(definition: str) -> exp.Expr:
    return sqlglot.parse_one(definition, dialect=DIALECT, error_level=sqlglot.ErrorLevel.IGNORE)
