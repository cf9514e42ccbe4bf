"""The aqua schema: whose it is, and who else may read what.

A synopsis, like a table's facts, is only for roles that can read the whole of every table that it
rests on. Two things see to that. It is granted only to roles that those tables are granted to. And
a policy asks again at each reading, so that a REVOKE holds at once, whether or not Aqua is running.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from uuid import uuid4

from aqua.answer import Row
from aqua.errors import DatabaseError, NotSupportedError, ReadOnlyError
from aqua.warehouse.model import CATALOG, MADE, SCHEMA, Record, TableName
from aqua.warehouse.postgres.driver import BusyError, Driver
from aqua.warehouse.postgres.language import literal, own, quoted
from aqua.warehouse.postgres.schema import Schema

_RECORDS, _VIEW, _ADMIT = own("_records"), own(CATALOG.name), own("_admit")
_POLICY = "aqua_synopsis"


def may_read(oid: str) -> str:
    """The test that the current role can read all of a table. NULL if there is none such."""
    return f"""(
        SELECT has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
               AND NOT row_security_active(oid)
        FROM pg_catalog.pg_class WHERE oid = {oid}
    )"""


_CREATE = f"""
    {_RECORDS} (kind text, body text, tables oid[], storage text[], revision text);
    ALTER TABLE {_RECORDS} ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL;
    CREATE VIEW {_VIEW} WITH (security_barrier) AS
        SELECT kind, body, storage, revision FROM {_RECORDS} AS r
        WHERE pg_has_role((SELECT relowner FROM pg_class WHERE oid = r.tableoid), 'USAGE')
           OR NOT EXISTS (SELECT FROM unnest(tables) AS t WHERE {may_read("t")} IS NOT true);
    CREATE FUNCTION {_ADMIT}(name text) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
    BEGIN
        IF NOT EXISTS (SELECT FROM {_VIEW} WHERE name = ANY (storage)) THEN
            RAISE insufficient_privilege USING MESSAGE =
                'permission denied for ' || name || ', which needs SELECT on all its source tables';
        END IF;
        RETURN true;
    END $$ SET search_path = pg_catalog, pg_temp
"""

_RIGHTS = """
    SELECT current_user, current_database(), pg_is_in_recovery(),
           pg_get_userbyid(c.relowner), pg_has_role(c.relowner, 'MEMBER'),
           n.oid IS NOT NULL, has_database_privilege(current_database(), 'CREATE'),
           has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'),
           has_database_privilege(current_database(), 'TEMPORARY')
    FROM (SELECT) AS one LEFT JOIN pg_namespace AS n ON nspname = $1
    LEFT JOIN pg_class AS c ON relnamespace = n.oid AND relname = '_records'
"""

_MARK = f"""
    SELECT max(revision) FILTER (WHERE kind = 'format'), count(*), sum((
        SELECT count(*) FROM unnest(storage) AS name
        WHERE has_table_privilege(to_regclass(format('%I.%I', {literal(SCHEMA)}, name)), 'SELECT')
    )) FROM {_VIEW}
"""

_SYNOPSES = f"""
    SELECT c.oid, relname, relowner, relacl, tables
    FROM pg_policy JOIN pg_class AS c ON c.oid = polrelid
    LEFT JOIN {_RECORDS} ON relname = ANY (storage)
    WHERE polname = '{_POLICY}' AND relnamespace = {literal(SCHEMA)}::regnamespace
"""

_GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"

# For each table, the privileges that it has given away, and those that it should have.
_GRANTS = f"""
    WITH synopses AS ({_SYNOPSES})
    SELECT relname, {_GRANTEE}, privilege_type, false
    FROM synopses, aclexplode(relacl) WHERE grantee <> relowner
    UNION
    SELECT s.relname, {_GRANTEE}, 'SELECT', true
    FROM synopses AS s JOIN pg_class AS c ON c.oid = ANY (tables),
         aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)))
    WHERE grantee <> s.relowner AND NOT EXISTS (
        SELECT FROM unnest(tables) AS t LEFT JOIN pg_class AS source ON source.oid = t
        WHERE source.relrowsecurity IS NOT false OR NOT has_table_privilege(
            CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END, t, 'SELECT')
    )
"""

_DEFAULT_GRANTEES = f"""
    SELECT DISTINCT {_GRANTEE} FROM pg_default_acl, aclexplode(defaclacl)
    WHERE pg_get_userbyid(defaclrole) = current_user AND grantee <> defaclrole
"""

_PUBLISHED = """
    SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables),
           (SELECT relpersistence FROM pg_class WHERE oid = to_regclass($1))
"""

_BACKUP_ROLES = """
    SELECT rolname FROM pg_roles
    WHERE pg_has_role(oid, 'pg_read_all_data', 'USAGE') AND rolcanlogin AND NOT rolbypassrls
      AND NOT pg_has_role(oid, current_user, 'USAGE')
"""

_DOMAINS = """
    SELECT attname, format_type(typbasetype, typtypmod), nullif(attcollation, 0)::regcollation::text
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1::regclass AND typtype = 'd'
"""


class Storage:
    def __init__(self, driver: Driver, schema: Schema) -> None:
        self._driver, self._schema = driver, schema

    @property
    def exists(self) -> bool:
        view, records = map(self._schema.get, (CATALOG, TableName(SCHEMA, "_records")))
        return bool(view and view.is_readable and records and records.kind == "r")

    def owner(self) -> str:
        """The role as which synopses are changed. Raises ReadOnlyError if this one cannot be it."""
        user, database, is_standby, owner, is_member, *rights = self._rights()
        if is_standby:
            raise ReadOnlyError("this server is a standby; synopses are changed on its primary")
        if owner and not is_member:
            raise ReadOnlyError(
                f"the synopses belong to the role {owner}; to change them, {user} needs: "
                f"GRANT {quoted(owner)} TO {quoted(user)}"
            )
        if not rights[-1]:
            raise ReadOnlyError(_needs(f"TEMPORARY ON DATABASE {quoted(database)}", user))
        return str(owner or user)

    def prepare(self) -> None:
        user, database, _, owner, _, has_schema, may_add_schema, may_add_tables, _ = self._rights()
        if not (has_schema or may_add_schema):
            raise ReadOnlyError(_needs(f"CREATE ON DATABASE {quoted(database)}", user))
        if has_schema and not may_add_tables:
            raise ReadOnlyError(_needs(f"CREATE, USAGE ON SCHEMA {SCHEMA}", user))
        if not owner:
            made = [f"CREATE SCHEMA {SCHEMA}", f"COMMENT ON SCHEMA {SCHEMA} IS {literal(MADE)}"]
            self._driver.briefly(
                [
                    *made * (not has_schema),
                    f"CREATE {self.table_kind()} {_CREATE}",
                    self.private(f"{_RECORDS}, {_VIEW}"),
                    f"GRANT USAGE ON SCHEMA {SCHEMA} TO PUBLIC",
                    f"GRANT SELECT ON {_VIEW} TO PUBLIC",
                    f"GRANT EXECUTE ON FUNCTION {_ADMIT} TO PUBLIC",
                ]
            )

    def table_kind(self) -> str:
        """Unlogged if all tables are published, since Aqua's would stop each subscriber.

        All are of one kind, so that a crash empties the catalog with the rest.
        """
        [(is_published, persistence)] = self._driver.fetch(_PUBLISHED, [_RECORDS])
        if is_published and persistence == "p":
            raise NotSupportedError(
                "a publication FOR ALL TABLES would now send synopses to its subscribers; run "
                "DROP SYNOPSES, and those that are built afterwards will be kept out of it"
            )
        return "UNLOGGED TABLE" if is_published or persistence == "u" else "TABLE"

    def backup_notices(self) -> list[str]:
        return [
            f"The synopses have row-level security, so pg_dump as {role} now needs "
            f"--enable-row-security, or: ALTER ROLE {quoted(role)} BYPASSRLS"
            for (role,) in self._driver.fetch(_BACKUP_ROLES)
        ]

    def private(self, objects: str) -> str:
        """The statement that takes back whatever new objects are granted by default."""
        roles = {"PUBLIC", *(role for (role,) in self._driver.fetch(_DEFAULT_GRANTEES))}
        return f"REVOKE ALL ON {objects} FROM {', '.join(roles)}"

    def create(self, name: str, query: str, index: Sequence[str]) -> None:
        table = own(name)
        self._driver.fetch(f"CREATE {self.table_kind()} {table} AS {query}")
        changes = ["ENABLE ROW LEVEL SECURITY", "REPLICA IDENTITY FULL"]
        # A domain's constraints, such as NOT NULL, need not hold here.
        for column, base, collation in self._driver.fetch(_DOMAINS, [table]):
            changes.append(
                f"ALTER {quoted(column)} TYPE {base}" + f" COLLATE {collation}" * bool(collation)
            )
        self._driver.fetch(
            f"ALTER TABLE {table} {', '.join(changes)};"
            f"CREATE POLICY {_POLICY} ON {table} FOR SELECT "
            f"USING ((SELECT {_ADMIT}({literal(name)})));"
            + f"CREATE INDEX ON {table} ({', '.join(index)});" * bool(index)
            + f"ANALYZE {table}"
        )

    def mark(self) -> Row:
        return self._driver.fetch(_MARK, prepare=True)[0] if self.exists else ()

    def records(self) -> list[tuple[str, str]]:
        return self._driver.fetch(f"SELECT kind, body FROM {_VIEW}") if self.exists else []

    def save(self, records: Sequence[Record]) -> None:
        """A record that is unchanged stays with its tables, though others take their names."""
        kept = [one.body for one in records if one.tables]
        self._driver.fetch(f"DELETE FROM {_RECORDS} WHERE body <> ALL ($1)", [kept])
        for kind, body, tables, storage in records:
            self._driver.fetch(
                f"INSERT INTO {_RECORDS} SELECT $1, $2, $3::oid[], $4::text[], $5 "
                f"WHERE NOT EXISTS (SELECT FROM {_RECORDS} WHERE body = $2)",
                [kind, body, self._oids(tables), list(storage), uuid4().hex],
            )
        self.share()

    def share(self) -> None:
        grants: defaultdict[tuple[str, str], list[tuple[str, bool]]] = defaultdict(list)
        for name, role, privilege, is_due in self._driver.fetch(_GRANTS):
            grants[own(name), role].append((privilege, is_due))
        for (table, role), found in grants.items():
            if sorted(found) != [("SELECT", False), ("SELECT", True)]:
                self._driver.fetch(f"REVOKE ALL ON {table} FROM {role}")
                if ("SELECT", True) in found:
                    self._driver.fetch(f"GRANT SELECT ON {table} TO {role}")

    def sweep(self, *, patient: bool) -> None:
        """Drop the tables that no record needs. In a hurry, one that is being read can wait."""
        unused = self._driver.fetch(f"SELECT relname FROM ({_SYNOPSES}) AS s WHERE tables IS NULL")
        for (name,) in unused:
            with suppress(*[BusyError] * (not patient)):
                self._driver.briefly([f"DROP TABLE {own(name)}"], patient=patient)

    def remove(self) -> None:
        self._driver.briefly([f"DROP FUNCTION {_ADMIT}; DROP VIEW {_VIEW}; DROP TABLE {_RECORDS}"])
        comment = "SELECT obj_description($1::regnamespace, 'pg_namespace')"
        if self._driver.fetch(comment, [SCHEMA]) == [(MADE,)]:
            with suppress(DatabaseError):  # someone has put something else in it
                self._driver.fetch(f"DROP SCHEMA {SCHEMA}")

    def _rights(self) -> Row:
        return self._driver.fetch(_RIGHTS, [SCHEMA])[0]

    def _oids(self, tables: Iterable[TableName]) -> list[int]:
        return [one.oid if one else 0 for one in map(self._schema.get, tables)]


def _needs(privilege: str, user: str) -> str:
    return f"to build synopses, {user} needs: GRANT {privilege} TO {quoted(user)}"
