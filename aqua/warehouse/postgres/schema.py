"""What one connection can see, and whether that has changed.

A database may have very many relations, and others change them at any time. So each is looked up
when it is first named, and only those are looked at again, once any transaction has committed.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from sqlglot import exp

from aqua.answer import Row
from aqua.warehouse.model import SCHEMA, Family, Field, Link, Nature, TableName
from aqua.warehouse.postgres.driver import Driver
from aqua.warehouse.postgres.language import fold, quoted

EVENTS = ("insert", "update", "delete")  # that triggers log. TRUNCATE shows in a table's shape.
_MOST_NAMES = 256
_USUAL_SETTINGS = {"standard_conforming_strings": "on", "transform_null_equals": "off"}
_OTHER_SETTINGS = (
    "TimeZone",
    "DateStyle",
    "IntervalStyle",
    "extra_float_digits",
    "lc_time",
    "lc_numeric",
)
_SETTINGS = ", ".join(f"current_setting('{name}')" for name in (*_USUAL_SETTINGS, *_OTHER_SETTINGS))

MOMENT = f"""
    SELECT pg_current_snapshot()::text, {_SETTINGS},
           current_database(), current_user, current_schemas(true)
"""

# A file's number changes with TRUNCATE, and with an ALTER that rewrites values. A crash empties an
# unlogged table, and resets the statistics. A table's columns are rewritten when it gains or loses
# a parent, and triggers are silent while their owner may not use Aqua's schema.
_RELATIONS = f"""
    SELECT c.oid, c.nspname, c.relname,
           CASE WHEN c.relpersistence = 'u' AND pg_is_in_recovery() THEN '-' ELSE c.relkind END,
           EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid),
           c.relrowsecurity,
           has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),
           family.members, family.triggers,
           md5(concat(family.shape, (SELECT xmin FROM pg_namespace WHERE nspname = '{SCHEMA}'))),
           md5(concat(c.version,
                      (SELECT array_agg(xmin::text) FROM pg_rewrite WHERE ev_class = c.oid),
                      (SELECT array_agg(xmin::text) FROM pg_index WHERE indrelid = c.oid)))
    FROM unnest($1::name[], $2::name[]) WITH ORDINALITY AS asked(schema, name, place)
    LEFT JOIN LATERAL (
        SELECT pg_class.*, pg_class.xmin AS version, nspname
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relname = asked.name AND CASE asked.schema
            WHEN '' THEN nspname = ANY (current_schemas(true)) ELSE nspname = asked.schema END
        ORDER BY array_position(current_schemas(true), nspname) LIMIT 1
    ) AS c ON true
    CROSS JOIN LATERAL (
        WITH RECURSIVE tree(oid, joined) AS (
            SELECT c.oid, ''
            UNION
            SELECT inhrelid, i.xmin::text FROM tree, LATERAL (
                SELECT xmin, * FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) AS i
        )
        SELECT array_agg(DISTINCT m.oid) AS members, sum(t.found)::int AS triggers,
               string_agg(concat_ws(' ', m.oid, m.relfilenode, joined, t.versions, a.columns,
                   CASE m.relpersistence WHEN 'u' THEN
                       extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()) END
               ), ',' ORDER BY m.oid, joined) AS shape
        FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) AS m,
        LATERAL (
            SELECT count(*) AS found, string_agg(xmin::text, ' ' ORDER BY tgname) AS versions
            FROM pg_trigger
            WHERE tgrelid = m.oid AND tgenabled = 'A'
              AND starts_with(tgname, concat('aqua_', c.oid, '_'))
              AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = m.oid)
              AND NOT EXISTS (SELECT FROM pg_inherits
                              WHERE inhrelid = m.oid AND inhparent NOT IN (SELECT oid FROM tree))
        ) AS t,
        LATERAL (
            SELECT string_agg(concat_ws(' ', attnum, xmin,
                CASE WHEN atttypid >= 16384 THEN (
                    SELECT array_agg(enumlabel ORDER BY oid) FROM pg_enum WHERE enumtypid = atttypid
                ) END), ' ' ORDER BY attnum) AS columns
            FROM pg_attribute WHERE attrelid = m.oid AND attnum > 0 AND NOT m.relispartition
        ) AS a
    ) AS family
    ORDER BY asked.place
"""

_FUNCTIONS_VERSION = "SELECT count(*), sum(xmin::text::bigint) FROM pg_proc WHERE oid >= 16384"

_TABLES = """
    SELECT nspname, relname FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
      AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
      AND (nspname = $1 OR NOT relrowsecurity)
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
"""

_FIELDS = """
    SELECT attname,
           CASE WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN base.typname END,
           format_type(base.oid, greatest(atttypmod, t.typtypmod)), base.typtype = 'e',
           attgenerated,
           CASE WHEN attcollation <> base.typcollation THEN ARRAY[nspname, collname] END,
           coalesce(collisdeterministic, true)
    FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
    JOIN pg_type AS base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    LEFT JOIN pg_collation AS c ON c.oid = attcollation
    LEFT JOIN pg_namespace AS n ON n.oid = collnamespace
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

_NAMES = """(
    SELECT array_agg(attname ORDER BY place) FROM unnest({}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number
)"""

# An index on a table says nothing of the tables that inherit from it, unless they are partitions.
_INDEXES = f"""
    SELECT {_NAMES.format("(indkey::int2[])[0:indnkeyatts - 1]", "indrelid")}, indisunique
    FROM pg_index JOIN pg_class AS c ON c.oid = indrelid
    WHERE indrelid = $1 AND indisvalid AND indpred IS NULL AND indexprs IS NULL
      AND (relkind = 'p' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid))
    UNION ALL
    SELECT {_NAMES.format("partattrs::int2[]", "partrelid")}, false
    FROM pg_partitioned_table WHERE partrelid = $1 AND partexprs IS NULL
"""

_LINKS = f"""
    SELECT {_NAMES.format("conkey", "conrelid")}, nspname, relname,
           {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint JOIN pg_class AS c ON c.oid = confrelid
    JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE conrelid = $1 AND contype = 'f' ORDER BY conname
"""

# An extension may add to a built-in name for its own types. Most stable functions are so only
# because of settings that a plan is kept under.
_NATURES = """
    SELECT proname, CASE
        WHEN bool_and(oid >= 16384) OR bool_or(oid >= 16384 AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid
              AND deptype = 'e'
        )) THEN 'user-defined'
        WHEN bool_or(prokind = 'a') THEN 'aggregate'
        WHEN bool_or(provolatile = 'v' OR proretset AND proname <> 'unnest') THEN 'volatile'
        WHEN bool_or(provolatile = 's' AND (
            pronargs = 0 OR proname ~ '^(age$|pg_|has_|current_|to_reg)|_to_xml|_description'
        )) THEN 'stable' END,
        bool_or(provolatile = 'v'
                AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype))
    FROM pg_proc AS p GROUP BY proname
"""

_TYPES = {
    "int2": ("SMALLINT", Family.INTEGER),
    "int4": ("INTEGER", Family.INTEGER),
    "int8": ("BIGINT", Family.INTEGER),
    "numeric": ("DECIMAL{}", Family.FRACTION),
    "float4": ("REAL", Family.FRACTION),
    "float8": ("DOUBLE", Family.FRACTION),
    "text": ("VARCHAR", Family.TEXT),
    "varchar": ("VARCHAR", Family.TEXT),
    "bpchar": ("BPCHAR{}", Family.TEXT),
    "date": ("DATE", Family.DATE),
    "timestamp": ("TIMESTAMP", Family.TIMESTAMP),
    "timestamptz": ("TIMESTAMPTZ", Family.TIMESTAMP),
    "time": ("TIME", Family.LABEL),
    "bool": ("BOOLEAN", Family.LABEL),
    "uuid": ("UUID", Family.LABEL),
    "bytea": ("BLOB", Family.OTHER),
}


class Relation(NamedTuple):
    oid: int
    schema: str
    name: str
    kind: str
    is_child: bool  # whose triggers would miss what is written through its parent
    has_row_security: bool
    is_readable: bool
    members: list[int]  # itself, and its partitions or heirs
    triggers: int  # of Aqua's, that always fire
    shape: str  # changes whenever its rows may have, unseen by triggers
    details: str  # changes with its grants, its indexes, or a view's query

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)

    @property
    def is_guarded(self) -> bool:
        return self.triggers == len(EVENTS) * len(self.members)

    @property
    def is_table(self) -> bool:
        """As in Schema.tables."""
        is_system = self.schema.startswith("pg_") or self.schema == "information_schema"
        is_hidden = self.has_row_security and self.schema != SCHEMA
        return (
            self.kind in "rp" and self.is_readable and not (self.is_child or is_system or is_hidden)
        )


class Schema:
    def __init__(self, driver: Driver) -> None:
        self.context: Hashable = object()  # is replaced whenever anything here turns out changed
        self.snapshot: Hashable = None  # differs if any transaction has committed
        self._driver = driver
        self._settings: Row = ()
        self._relations: dict[tuple[str, str], Relation | None] = {}
        self._details: dict[tuple[str, int], list[Row]] = {}
        self._fields: dict[int, list[Field]] = {}
        self._functions: tuple[list[Row], list[Row]] | None = None  # after their version
        self._natures: dict[str, Nature] = {}

    def look(self) -> None:
        """Within a transaction of Aqua's, nothing changes."""
        if not self._driver.is_inside:
            self.take(self._driver.fetch(MOMENT)[0])

    def take(self, moment: Row) -> None:
        """Move on to what MOMENT has just given."""
        snapshot, settings = moment[0], moment[1:]
        if settings != self._settings or (snapshot != self.snapshot and self._has_changed()):
            self.context, self._functions, self._natures = object(), None, {}
            self._relations, self._details, self._fields = {}, {}, {}
        self.snapshot, self._settings = snapshot, settings

    def doubt(self) -> None:
        """A snapshot does not show what its own transaction has done."""
        self.snapshot = object()

    def _has_changed(self) -> bool:
        if len(self._relations) > _MOST_NAMES:
            return True
        if self._relations and self._find(self._relations) != [*self._relations.values()]:
            return True
        return bool(
            self._functions and self._functions[0] != self._driver.fetch(_FUNCTIONS_VERSION)
        )

    def unusual_setting(self) -> str | None:
        pairs = zip(_USUAL_SETTINGS.items(), self._settings, strict=False)
        return next((name for (name, usual), value in pairs if value != usual), None)

    def named(self, table: exp.Table, *, looks: bool = True) -> Relation | None:
        """Unless it `looks`, as it was when that was last done."""
        if looks or not self._settings:
            self.look()
        parts = [fold(part) for part in table.parts if isinstance(part, exp.Identifier)]
        database, schema, name = ["", "", *parts][-3:]
        return self._relation(schema, name) if database in ("", self._settings[-3]) else None

    def get(self, table: TableName) -> Relation | None:
        self.look()
        return self._relation(*table)

    def tables(self) -> list[TableName]:
        return [TableName(*row) for row in self._driver.fetch(_TABLES, [SCHEMA], prepare=True)]

    def fields(self, relation: Relation) -> list[Field]:
        if relation.oid not in self._fields:
            self._fields[relation.oid] = [_field(*row) for row in self._about(relation, _FIELDS)]
        return self._fields[relation.oid]

    def indexes(self, relation: Relation) -> list[tuple[tuple[str, ...], bool]]:
        """The columns of each, and whether it is unique. A partition key counts as one."""
        return [(tuple(names), is_unique) for names, is_unique in self._about(relation, _INDEXES)]

    def links(self, relation: Relation) -> list[Link]:
        return [
            Link(tuple(columns), TableName(schema, name), tuple(key))
            for columns, schema, name, key in self._about(relation, _LINKS)
            if (target := self._relation(schema, name)) and target.is_table
        ]

    def natures(self) -> dict[str, Nature]:
        rows = self._function_rows()
        self._natures = self._natures or {name.lower(): Nature(one) for name, one, _ in rows if one}
        return self._natures

    def with_effects(self) -> set[str]:
        """The functions that may do more than give a value."""
        return {name.lower() for name, _, is_volatile in self._function_rows() if is_volatile}

    def _function_rows(self) -> list[Row]:
        self.look()
        if self._functions is None:
            self._functions = self._driver.fetch(_FUNCTIONS_VERSION), self._driver.fetch(_NATURES)
        return self._functions[1]

    def _relation(self, schema: str, name: str) -> Relation | None:
        if (schema, name) not in self._relations:
            [self._relations[schema, name]] = self._find([(schema, name)])
        return self._relations[schema, name]

    def _find(self, names: Iterable[tuple[str, str]]) -> list[Relation | None]:
        rows = self._driver.fetch(_RELATIONS, [*map(list, zip(*names, strict=True))], prepare=True)
        return [Relation(*row) if row[0] else None for row in rows]

    def _about(self, relation: Relation, query: str) -> list[Row]:
        if (query, relation.oid) not in self._details:
            self._details[query, relation.oid] = self._driver.fetch(query, [relation.oid])
        return self._details[query, relation.oid]


def _field(
    name: str,
    built_in: str | None,
    spelt: str,
    is_enum: bool,
    generated: str,
    collation: list[str] | None,
    is_deterministic: bool,
) -> Field:
    kind, family = spelt, Family.LABEL if is_enum else Family.OTHER
    if built_in in _TYPES:
        kind, family = _TYPES[built_in]
        kind = kind.format("".join(spelt.partition("(")[1:]))
    if not is_deterministic or kind == "BPCHAR":  # then equal values can be told apart
        return Field(name, kind, Family.OTHER, generated == "v", is_generated=bool(generated))
    own = tuple(collation or ()) if family is Family.TEXT else ()
    return Field(name, kind, family, generated == "v", own, bool(generated))
