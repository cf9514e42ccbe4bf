"""The only code that talks to an engine."""

from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from aqua.errors import NotSupportedError
from aqua.warehouse.base import Warehouse

# By the scheme of a target: a package here, which needs the extra of that name, and its adapter.
_ADAPTERS = {
    "": ("duckdb", "DuckDB"),
    "postgres": ("postgres", "Postgres"),
    "postgresql": ("postgres", "Postgres"),
    "sc": ("spark", "Spark"),
}


def adapter_for(target: str) -> type[Warehouse]:
    """The adapter for the warehouse that a target names. An engine is imported on first use."""
    scheme = target.partition("://")[0] if is_address(target) else ""
    if scheme not in _ADAPTERS:
        raise NotSupportedError(f"Aqua has no adapter for {scheme}:// warehouses")
    package, name = _ADAPTERS[scheme]
    try:
        adapter: type[Warehouse] = getattr(import_module(f"{__name__}.{package}"), name)
    except ImportError as error:
        raise NotSupportedError(
            f"{scheme}:// warehouses need Aqua's {package} extra ({error}); "
            f"in Aqua's folder, run: pip install '.[{package}]'"
        ) from error
    return adapter


def is_address(target: str) -> bool:
    """Of a server, rather than a file."""
    return "://" in target


def file_for(folder: Path, stem: str) -> str:
    """The target for an embedded warehouse there."""
    return str(folder / f"{stem}.duckdb")


def spoken(target: str) -> str:
    """Without the password or token that it may hold."""
    if not is_address(target):
        return target
    scheme, _, rest = target.partition("://")
    parts = urlsplit("//" + rest.partition("?")[0].partition(";")[0].rpartition("@")[2])
    return f"{scheme}://{parts.netloc}{parts.path}"
