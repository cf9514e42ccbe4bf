"""Keeping statements from reaching outside the warehouse."""

from pathlib import PurePath

from aqua.warehouse.duckdb.driver import Driver, called_names
from aqua.warehouse.duckdb.files import paths
from aqua.warehouse.duckdb.schema import Schema

# With files shut off, other table functions can still read the database's own file, switch on
# logs, or run SQL that is hidden in a string.
_HARMLESS = {"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"}
_HARMLESS |= {"histogram", "histogram_values", "pg_timezone_names", "pragma_table_info"}
_HARMLESS |= {f"duckdb_{what}" for what in ("columns", "constraints", "databases", "functions")}
_HARMLESS |= {f"duckdb_{what}" for what in ("indexes", "keywords", "schemas", "tables", "views")}
_HARMLESS |= {"duckdb_types", "pragma_version", "summary"}

# A PIVOT is MULTI, as it first lists the values that become its columns.
_QUERY_KINDS = (["SELECT"], ["MULTI"], ["EXPLAIN"])


def is_contained(driver: Driver, schema: Schema, sql: str) -> bool:
    is_query = driver.statement_kinds(sql) in _QUERY_KINDS
    return is_query and called_names(sql) & schema.table_functions <= _HARMLESS


def confine(driver: Driver, schema: Schema) -> None:
    """Shut off files, extensions and settings for the whole database, but for its views' files."""
    files, folders = [], []
    views = (relation.definition for relation in schema.relations if relation.is_view)
    for source in (path for view in views for path in paths(view)):
        parts = PurePath(source).parts
        wild = next((i for i, part in enumerate(parts) if set(part) & set("*?[")), None)
        if wild is None:
            files.append(source)
        else:
            folders.append(str(PurePath(*parts[:wild])))
    driver.fetch("SET allowed_paths = ?", [files])
    driver.fetch("SET allowed_directories = ?", [folders])
    driver.fetch("SET enable_external_access = false")
    driver.fetch("SET allowed_configs = ['enable_progress_bar']")
    driver.fetch("SET lock_configuration = true")
