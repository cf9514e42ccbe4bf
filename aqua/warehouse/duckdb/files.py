"""Views over files."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from aqua import trees
from aqua.reading import read
from aqua.warehouse.duckdb.driver import DIALECT

_PARQUET_READERS = {"read_parquet", "parquet_scan"}
_ACROSS_ROWS = (exp.Group, exp.Distinct, exp.Window, exp.Join, exp.Pivot)
_PLACES = ("filename", "file_index")  # which depend on how the files are named to the reader


class File(NamedTuple):
    """Any write changes the size or a time."""

    name: str
    size: int
    modified: int
    changed: int  # as it does on a rename, and which no program can set


def paths(definition: str) -> Iterator[str]:
    """Whatever a view's definition may give as a file or a pattern."""
    for table in parsed(definition).find_all(exp.Table):
        yield from paths_of(table)


def paths_of(table: exp.Table) -> Iterator[str]:
    if isinstance(table.this, exp.Func):
        first = next(table.this.iter_expressions(), exp.Null())
        yield from (path.name for path in first.find_all(exp.Literal) if path.is_string)
    elif "." in table.name:
        yield table.name


def called(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


@lru_cache(maxsize=1024)
def parquet_patterns(definition: str) -> tuple[str, ...]:
    """The local Parquet files that a view reads. Nothing, if it may read anything else."""
    view = parsed(definition)
    query = view.expression or exp.Null()
    if query.find(exp.Limit, exp.TableSample) or not all(
        map(_is_parquet, query.find_all(exp.Table))
    ):
        return ()
    patterns = tuple(paths(definition))
    return () if any("://" in pattern for pattern in patterns) else patterns


def computes(definition: str) -> bool:
    """Whether a view does more than pass on its files' columns."""
    query = parsed(definition).expression
    return any(not node.find_ancestor(exp.Table) for node in query.find_all(exp.Func, exp.Binary))


def listing(patterns: tuple[str, ...]) -> tuple[File, ...]:
    found = []
    for pattern in patterns:
        path = Path(pattern).expanduser().absolute()
        within = str(path / "**" / "*.parquet" if path.is_dir() else path)
        for name in sorted(glob.iglob(within, recursive=True, include_hidden=True)):  # noqa: PTH207
            with suppress(FileNotFoundError):
                if S_ISREG((status := Path(name).stat()).st_mode):
                    found.append(File(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(found)


def reading_only(definition: str, some: Sequence[File]) -> exp.Query | None:
    """A view's query on these files. None unless each of its rows comes from one of a file."""
    view = read(DIALECT.tokenize(definition), definition, DIALECT)
    query = view and view.expression
    names = sorted(file.name for file in some)
    if not (view and names and isinstance(query, exp.Select)) or any(map(glob.has_magic, names)):
        return None
    [table, *others] = query.find_all(exp.Table)
    is_placed = any(word in definition.lower() for word in _PLACES)
    if others or is_placed or query.find(*_ACROSS_ROWS) or table.parent_select is not query:
        return None
    options = table.this.expressions[1:] if isinstance(table.this, exp.Anonymous) else []
    if isinstance(table.this, exp.Func) and not isinstance(table.this, exp.Anonymous):
        return None
    table.set("this", trees.call("read_parquet", exp.convert(names), *options))
    renamed = exp.TableAlias(this=trees.name("files"), columns=view.this.expressions)
    return trees.select([exp.Star()], exp.Subquery(this=query, alias=renamed))


def _is_parquet(table: exp.Table) -> bool:
    if not isinstance(call := table.this, exp.Func):
        return table.name.lower().endswith(".parquet")
    first = next(call.iter_expressions(), exp.Null())
    listed = first.expressions if isinstance(first, exp.Array) else [first]
    return called(call) in _PARQUET_READERS and all(path.is_string for path in listed)


@lru_cache(maxsize=1024)
def parsed(definition: str) -> exp.Expr:
    return sqlglot.parse_one(definition, dialect=DIALECT, error_level=sqlglot.ErrorLevel.IGNORE)
