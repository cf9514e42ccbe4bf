"""What one session can see."""

from __future__ import annotations

import json
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from sqlglot import exp

from aqua.answer import Row
from aqua.errors import NotSupportedError, ProgrammingError
from aqua.warehouse.model import SCHEMA, Family, Field, Nature, TableName
from aqua.warehouse.spark.driver import Driver, MissingError
from aqua.warehouse.spark.language import quoted
from aqua.warehouse.spark.recall import Recall

FORMATS = ("parquet", "orc", "csv", "json")
METADATA = "_metadata"  # the hidden column that tells of a row's file

_CATALOG = "spark_catalog"
_MOST_VIEWS = 8  # whose definitions are looked at again for each statement
_USUAL_SETTINGS = {
    "spark.sql.caseSensitive": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.orderByOrdinal": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.timestampType": "timestamp_ltz",
}
_SHAPE = ("columns", "partition_columns", "provider", "location", "storage_properties")

_VOLATILE = """
    rand randn random randstr uniform uuid shuffle monotonically_increasing_id spark_partition_id
    input_file_name input_file_block_start input_file_block_length reflect try_reflect java_method
    explode explode_outer posexplode posexplode_outer inline inline_outer stack json_tuple
    variant_explode variant_explode_outer window session_window grouping_id identifier
""".split()  # noqa: SIM905
_STABLE = ("now", "curdate", "unix_timestamp", "user", "session_user", "current_user")
_TYPES = {
    "tinyint": ("TINYINT", Family.INTEGER),
    "smallint": ("SMALLINT", Family.INTEGER),
    "int": ("INTEGER", Family.INTEGER),
    "bigint": ("BIGINT", Family.INTEGER),
    "decimal": ("DECIMAL({precision},{scale})", Family.FRACTION),
    "float": ("FLOAT", Family.FRACTION),
    "double": ("DOUBLE", Family.FRACTION),
    "string": ("VARCHAR", Family.TEXT),
    "varchar": ("VARCHAR", Family.TEXT),
    "date": ("DATE", Family.DATE),
    "timestamp_ltz": ("TIMESTAMP", Family.TIMESTAMP),
    "timestamp_ntz": ("TIMESTAMP_NTZ", Family.TIMESTAMP),
    "boolean": ("BOOLEAN", Family.LABEL),
    "binary": ("BLOB", Family.OTHER),
}

_AGGREGATES: dict[str, dict[str, Nature]] = {}  # by address


class Relation(NamedTuple):
    """As DESCRIBE ... AS JSON has it."""

    about: dict[str, Any]

    @property
    def name(self) -> TableName:
        return TableName(self.about["schema_name"].lower(), self.about["table_name"].lower())

    @property
    def is_stored(self) -> bool:
        return self.about.get("catalog_name") == _CATALOG and "schema_name" in self.about

    @property
    def is_table(self) -> bool:
        """Whose rows are those of its files."""
        is_files = self.about.get("provider", "").lower() in FORMATS
        return self.is_stored and is_files and all(one.name != METADATA for one in self.fields)

    @property
    def fields(self) -> list[Field]:
        return [_field(one["name"].lower(), one["type"]) for one in self.about["columns"]]

    @property
    def partitioning(self) -> list[str]:
        return [name.lower() for name in self.about.get("partition_columns", ())]

    @property
    def shape(self) -> str:
        """Differs if the same files could give other rows."""
        return json.dumps([self.about.get(part) for part in _SHAPE], sort_keys=True)


class _State(NamedTuple):
    """What only this session's own statements change."""

    session: str | None
    namespace: tuple[str, ...]
    settings: dict[str, str | None]


class Schema:
    def __init__(self, driver: Driver, recall: Recall) -> None:
        self._driver, self._recall = driver, recall
        self._context: Hashable = object()
        self._state: _State | None = None
        self._views: dict[tuple[str, ...], Relation] = {}  # that plans may rest on

    def doubt(self) -> None:
        """After a statement that may have changed anything."""
        self._state = None

    def context(self) -> Hashable:
        """Tables need no part in it, since their marks tell of their columns too."""
        self._current()
        views = self._views.items()
        if len(views) > _MOST_VIEWS or any(self._described(name) != one for name, one in views):
            self._context, self._views = object(), {}
        return self._context

    def unusual_setting(self) -> str | None:
        settings = self._current().settings
        changed = (
            n for n, usual in _USUAL_SETTINGS.items() if n in settings and settings[n] != usual
        )
        return next(changed, None)

    def named(self, table: exp.Table) -> Relation | None:
        return self._described(_parts(table))

    def get(self, table: TableName) -> Relation | None:
        found = self._described((_CATALOG, *table))
        return found if found and found.is_table else None

    def tables(self) -> list[TableName]:
        """But Aqua's own."""
        schemas = [name for (name,) in self._driver.fetch(f"SHOW SCHEMAS IN {_CATALOG}")]
        names = (
            TableName(schema, name)
            for schema in schemas
            if schema != SCHEMA
            for name in self.names_in(schema)
        )
        return [*filter(self.get, names)]

    def names_in(self, schema: str) -> set[str]:
        """Of its tables and views."""
        with suppress(MissingError):
            rows = self._driver.fetch(f"SHOW TABLES IN {quoted(_CATALOG, schema)}")
            return {name for _, name, is_temporary in rows if not is_temporary}
        return set()

    def view_names(self) -> set[str]:
        return {name for _, name, _ in self._shown("SHOW VIEWS")}

    def view(self, table: exp.Table) -> str | None:
        """Only if its text means here and now what it did when the view was made."""
        found, state = self.named(table), self._current()
        if not (found and found.is_stored and (text := found.about.get("view_text"))):
            return None
        self._views[_parts(table)], about = found, found.about
        place = about.get("view_catalog_and_namespace")
        if place != ".".join(state.namespace):
            return None
        with self._driver.session() as session:
            made_under = about.get("view_creation_spark_configuration", {}).items()
            if any(session.conf.get(name, None) not in (value, None) for name, value in made_under):
                return None
        driver, name = self._driver, quoted(*found.name)
        now, then = (driver.columns(driver.frame(one)) for one in (text, f"TABLE {name}"))
        if [one.name for one in now] != about.get("view_query_output_columns"):
            return None
        if [one.type for one in now] != [one.type for one in then]:
            return None
        return f"CREATE VIEW {name} ({', '.join(quoted(one.name) for one in then)}) AS {text}"

    def natures(self) -> dict[str, Nature]:
        own = self._shown("SHOW USER FUNCTIONS")
        return {
            **self._aggregates(),
            **dict.fromkeys(_VOLATILE, Nature.VOLATILE),
            **dict.fromkeys(_STABLE, Nature.STABLE),
            **{name.rpartition(".")[2].lower(): Nature.USER_DEFINED for (name,) in own},
        }

    def _shown(self, sql: str) -> list[Row]:
        return self._recall.get(sql, lambda: self._driver.fetch(sql))

    def _aggregates(self) -> dict[str, Nature]:
        if (address := self._driver.address) not in _AGGREGATES:
            with self._driver.session() as session:
                functions = session.catalog.listFunctions()
            found = (one.name for one in functions if ".aggregate." in (one.className or ""))
            _AGGREGATES[address] = dict.fromkeys(found, Nature.AGGREGATE)
        return _AGGREGATES[address]

    def _current(self) -> _State:
        with self._driver.session() as session:
            if self._state is None or self._state.session != self._driver.identity:
                [namespace] = self._driver.fetch("SELECT current_catalog(), current_schema()")
                given = session.conf.getAll.items()
                settings: dict[str, str | None] = {n: str(value).lower() for n, value in given}
                self._state = _State(self._driver.identity, namespace, settings)
                self._context, self._views = object(), {}
        return self._state

    def _described(self, parts: tuple[str, ...]) -> Relation | None:
        found = self._recall.get(parts, lambda: self._describe(parts))
        if found and found.is_stored:
            self._recall.put((_CATALOG, *found.name), found)
        return found

    def _describe(self, parts: tuple[str, ...]) -> Relation | None:
        # It may be missing, or in a catalog that does not describe its tables so.
        with suppress(ProgrammingError, NotSupportedError):
            [(text,)] = self._driver.fetch(f"DESCRIBE EXTENDED {quoted(*parts)} AS JSON")
            return Relation(json.loads(text))
        return None


def _parts(table: exp.Table) -> tuple[str, ...]:
    return tuple(part.name.lower() for part in table.parts)


def _field(name: str, kind: dict[str, Any]) -> Field:
    if kind.get("collation", "UTF8_BINARY") != "UTF8_BINARY":
        return Field(name, "VARCHAR", Family.OTHER)
    spelt, family = _TYPES.get(kind["name"], (kind["name"].upper(), Family.OTHER))
    return Field(name, spelt.format_map(kind), family)
