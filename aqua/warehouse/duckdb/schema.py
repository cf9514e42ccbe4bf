"""What one DuckDB connection can see: its tables, their columns, and its functions."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from sqlglot import TokenType, exp

from aqua import trees
from aqua.warehouse.duckdb.driver import DIALECT, Driver
from aqua.warehouse.duckdb.files import parquet_patterns
from aqua.warehouse.model import Family, Field, Link, Nature, TableName

_USUAL_SETTINGS = {
    "integer_division": "false",
    "default_collation": "",
    "default_order": "ASCENDING",
    "default_null_order": "NULLS_LAST",
    "Calendar": "gregorian",
}

_FAMILIES = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"], Family.INTEGER),
    **dict.fromkeys(["UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT"], Family.INTEGER),
    **dict.fromkeys(["DECIMAL", "FLOAT", "DOUBLE"], Family.FRACTION),
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMP WITH TIME ZONE"], Family.TIMESTAMP),
    **dict.fromkeys(["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"], Family.TIMESTAMP),
    **dict.fromkeys(["BOOLEAN", "ENUM", "UUID", "TIME"], Family.LABEL),
    "VARCHAR": Family.TEXT,
    "DATE": Family.DATE,
}

_CLOCK = ("current_", "localtime")

_RELATIONS = """
    SELECT database_name, schema_name, table_name, sql, false FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, sql, true FROM duckdb_views() WHERE NOT internal
"""

_CONSTRAINTS = """
    SELECT schema_name, table_name, constraint_column_names,
           referenced_table, referenced_column_names
    FROM duckdb_constraints()
    WHERE database_name = ? AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')
"""

_FUNCTIONS = """
    SELECT DISTINCT lower(function_name), macro_definition, CASE
        WHEN NOT internal THEN 'user-defined'
        WHEN function_type = 'aggregate' THEN 'aggregate'
        WHEN stability = 'VOLATILE' THEN 'volatile'
        WHEN stability = 'CONSISTENT_WITHIN_QUERY' THEN 'stable' END AS nature
    FROM duckdb_functions()
    WHERE function_type IN ('scalar', 'aggregate', 'macro')
      AND (nature IS NOT NULL OR macro_definition IS NOT NULL)
    ORDER BY nature = 'user-defined'
"""

_HASHES = """
    SELECT hash(-1, -1::BIGINT, 1.5, 1.5e0, 1.5::FLOAT, DATE '2000-01-01', TIMESTAMP '2000-01-01',
                'short', repeat('long', 9), 'É' COLLATE nocase.noaccent, 'blob'::BLOB, NULL)
"""

_TABLE_FUNCTIONS = """
    SELECT DISTINCT function_name FROM duckdb_functions()
    WHERE internal AND function_type IN ('table', 'table_macro')
"""


def fold(name: str) -> str:
    """A name as DuckDB compares it: ASCII letters alone ignore case."""
    return name.encode().lower().decode()


def reference(database: str, table: TableName) -> exp.Table:
    # In a file named after a schema, "schema.table" alone would be ambiguous.
    return exp.table_(table.name, table.schema, database, quoted=True)


class Relation(NamedTuple):
    database: str
    schema: str
    name: str
    definition: str
    is_view: bool


class Schema:
    """A snapshot, to be replaced after any statement that might have changed it."""

    def __init__(self, driver: Driver, database: str) -> None:
        self._driver = driver
        self._database = database
        self._fields: dict[TableName, list[Field]] = {}
        self._natures: dict[str, Nature] = {}
        self.relations = [Relation(*row) for row in driver.fetch(_RELATIONS)]
        self.view_names = {fold(one.name) for one in self.relations if one.is_view}
        self._by_name: dict[str, list[Relation]] = {}
        for relation in self.relations:
            self._by_name.setdefault(fold(relation.name), []).append(relation)

        probes = [trees.call("current_database"), trees.call("current_schema")]
        for name in _USUAL_SETTINGS:
            probes.append(exp.cast(trees.call("current_setting", exp.convert(name)), "TEXT"))
        [state] = driver.fetch(trees.select(probes).sql(DIALECT))
        self._home, settings = state[:2], dict(zip(_USUAL_SETTINGS, state[2:], strict=True))
        self.unusual_settings = [
            name for name in settings if settings[name] != _USUAL_SETTINGS[name]
        ]
        self.context: Hashable = hash((frozenset(self.relations), state))

    def inherit(self, earlier: Schema) -> None:
        """Spare the slow lookups, if nothing but Aqua's own tables has changed since."""
        self._natures, self._fields = earlier._natures, earlier._fields

    @cached_property
    def tables(self) -> dict[TableName, Relation]:
        return {
            TableName(relation.schema, relation.name): relation
            for relation in self.relations
            if relation.database == self._database
            and (not relation.is_view or self._only_reads_files(relation.definition))
        }

    def _only_reads_files(self, definition: str) -> bool:
        if "parquet" not in definition.lower() or not parquet_patterns(definition):
            return False
        natures = {self.function_natures.get(name) for name in calls(definition)}
        return natures == {None} and not any(word in definition.lower() for word in _CLOCK)

    def resolve(self, table: exp.Table, *, in_view: bool = False) -> TableName | None:
        relation = self.find(table, in_view=in_view)
        name = relation and TableName(relation.schema, relation.name)
        return name if name and self.tables.get(name) is relation else None

    def find(self, table: exp.Table, *, in_view: bool) -> Relation | None:
        """A view looks in its own schema first, so in one only a name with no rival is sure."""
        database, schema = fold(table.catalog), fold(table.db)
        matches = [
            relation
            for relation in self._by_name.get(fold(table.name), [])
            if (database, schema)
            in {
                ("", ""),
                ("", fold(relation.schema)),
                ("", fold(relation.database)),
                (fold(relation.database), fold(relation.schema)),
            }
        ]
        if (
            len(matches) > 1
            and not in_view
            and all(relation.database != "temp" for relation in matches)
        ):
            home = self._home[0], schema or fold(self._home[1])
            matches = [found for found in matches if (found.database, fold(found.schema)) == home]
        return matches[0] if len(matches) == 1 else None

    def fields(self, table: TableName) -> list[Field]:
        if table not in self._fields:
            describe = exp.Describe(this=reference(self._database, table))
            described = self._driver.fetch(describe.sql(DIALECT))
            relation = self.tables[table]
            definition = "" if relation.is_view else relation.definition
            collated = _positions_with(definition, TokenType.COLLATE)
            zoned = "TIME ZONE" in definition or "TIMESTAMPTZ" in definition.upper()
            generated = _positions_with(definition, TokenType.ALIAS)
            unsteady = generated if zoned else {}
            if collated:  # a generated column may take another's collation
                collated = dict.fromkeys(generated, ()) | collated
            folding = "default_collation" in self.unusual_settings
            folding |= relation.is_view and "COLLATE" in relation.definition
            self._fields[table] = [
                Field(
                    fold(name),
                    kind,
                    _family(kind, collated=folding or position in collated),
                    position in unsteady,
                    collated.get(position, ()) if kind == "VARCHAR" else (),
                    position in generated,
                )
                for position, (name, kind, *_) in enumerate(described)
            ]
        return self._fields[table]

    @cached_property
    def constraints(self) -> dict[TableName, list[tuple[str, ...] | Link]]:
        """Each table's unique keys and foreign keys."""
        found: dict[TableName, list[tuple[str, ...] | Link]] = {}
        for schema, name, columns, target, key in self._driver.fetch(
            _CONSTRAINTS, [self._database]
        ):
            own = tuple(map(fold, columns))
            parent = target and self.resolve(reference(self._database, TableName(schema, target)))
            if parent or not target:
                entry = Link(own, parent, tuple(map(fold, key))) if parent else own
                found.setdefault(TableName(schema, name), []).append(entry)
        return found

    @cached_property
    def hash_family(self) -> str:
        return f"DuckDB {self._driver.fetch(_HASHES)[0][0]:x}"

    @cached_property
    def table_functions(self) -> set[str]:
        return {name for (name,) in self._driver.fetch(_TABLE_FUNCTIONS)}

    @property
    def function_natures(self) -> dict[str, Nature]:
        self._natures = self._natures or self._find_natures()
        return self._natures

    def _find_natures(self) -> dict[str, Nature]:
        rows = self._driver.fetch(_FUNCTIONS)
        natures = {name: Nature(nature) for name, _, nature in rows if nature}
        natures["select"] = Nature.STABLE  # built-in macros query only the catalog, or nothing
        macros = [(name, calls(body)) for name, body, nature in rows if not nature]
        while hidden := {
            name: natures[called]
            for name, calls in macros
            if name not in natures
            for called in sorted(
                calls & natures.keys(), key=lambda c: natures[c] is not Nature.STABLE
            )
        }:
            natures |= hidden
        del natures["select"]
        return natures


def calls(sql: str) -> set[str]:
    tokens = DIALECT.tokenize(sql)
    return {
        token.text.lower()
        for token, following in pairwise(tokens)
        if following.token_type is TokenType.L_PAREN or token.token_type is TokenType.SELECT
    }


def _family(kind: str, *, collated: bool) -> Family:
    family = Family.OTHER if kind.endswith("]") else _FAMILIES.get(kind.partition("(")[0])
    return Family.OTHER if family is None or (collated and family is Family.TEXT) else family


def _positions_with(definition: str, word: TokenType) -> dict[int, tuple[str, ...]]:
    """The columns of a CREATE TABLE that have COLLATE or AS, each with the dotted name after it.

    Within a default or other expression, the name is not the column's own, and is left out.
    """
    positions: dict[int, tuple[str, ...]] = {}
    position, depth, tokens = 0, 0, DIALECT.tokenize(definition)
    for at, token in enumerate(tokens):
        kind = token.token_type
        depth += (kind in _OPENING) - (kind in _CLOSING)
        position += kind is TokenType.COMMA and depth == 1
        if kind is word and (depth == 1 or word is TokenType.COLLATE):
            following = zip(tokens[at::2], tokens[at + 1 :: 2], strict=False)
            parts = takewhile(lambda pair: pair[0].token_type in (word, TokenType.DOT), following)
            own = tuple(name.text for _, name in parts) if depth == 1 else ()
            positions[position] = own or positions.get(position, ())
    return positions


_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}
