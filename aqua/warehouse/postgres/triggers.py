"""The triggers that fill a table's log.

A statement adds one row to the log. It holds the changed rows as text, so that no ALTER TABLE can
make a trigger fail. A large insert leaves only its count, since its rows can be found by their
transaction. A count of NULL stands for a change that is not known.

Once the log is full, a writer only leaves its mark on a sequence, which takes no space and makes no
one wait.
"""

from collections.abc import Collection
from contextlib import suppress

from aqua.errors import NotSupportedError, OperationalError, ReadOnlyError
from aqua.warehouse.model import SCHEMA
from aqua.warehouse.postgres.driver import BusyError, Driver
from aqua.warehouse.postgres.language import literal, own, quoted
from aqua.warehouse.postgres.schema import EVENTS, Relation
from aqua.warehouse.postgres.storage import Storage, may_read

MOST_BYTES, ROW_BYTES = 128 * 2**20, 64
_MOST_COPIED = {"INSERT": 200, "OTHER": 200_000}  # rows of one statement
_MOST_COPIED_BYTES = 32 * 2**20  # which the writer holds in memory
# Under these, any value's text reads back as that value.
FAITHFUL = (
    "search_path = pg_catalog, pg_temp",
    "DateStyle = ISO",
    "IntervalStyle = postgres",
    "extra_float_digits = 3",
    "lc_monetary = 'C'",
    "jit = off",
)

_PREFIX = "changes_"
_INSTEAD = "CREATE SNAPSHOT SYNOPSES needs no triggers"
_ROWS = {"insert": "NEW TABLE AS new_rows", "delete": "OLD TABLE AS old_rows"}

_LOG = """
    CREATE {table} {log} (relation oid, rows bigint, added text[], removed text[], base jsonb)
        WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
    ALTER TABLE {log} ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL,
        ALTER added SET STORAGE EXTERNAL, ALTER removed SET STORAGE EXTERNAL;
    CREATE POLICY aqua_log ON {log} FOR SELECT USING ({may_read});
    CREATE UNLOGGED SEQUENCE {size} OWNED BY {log}.rows;
    CREATE SEQUENCE {missed} OWNED BY {log}.rows;
    {private};
    GRANT SELECT (rows, base) ON {log} TO PUBLIC;
    GRANT SELECT ON {missed} TO PUBLIC
"""

# It must not fail, nor call nextval, which would change what lastval() gives the writer.
_FUNCTION = """
    CREATE OR REPLACE FUNCTION {log}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
    #variable_conflict use_variable
    DECLARE
        changed bigint; added text[]; removed text[]; spelt text; bytes bigint := {row_bytes};
    BEGIN
        IF TG_OP = 'DELETE' THEN
            SELECT count(*) INTO changed FROM old_rows;
        ELSE
            SELECT count(*) INTO changed FROM new_rows;
        END IF;
        IF changed = 0 OR (CASE WHEN has_schema_privilege(to_regnamespace({schema}), 'USAGE')
                                THEN to_regclass({name}) END) IS NULL THEN
            RETURN NULL;
        ELSIF pg_sequence_last_value({size}) > {most_bytes} THEN
            bytes := setval({missed}, pg_current_xact_id()::text::bigint);
            RETURN NULL;
        ELSIF TG_OP <> 'INSERT' AND changed > {OTHER}
              OR NOT has_table_privilege(TG_RELID, 'SELECT') THEN
            changed := NULL;
        ELSIF TG_OP <> 'INSERT' OR changed <= {INSERT} THEN
            BEGIN
                IF TG_OP <> 'DELETE' THEN {added} END IF;
                IF TG_OP <> 'INSERT' THEN {removed} END IF;
            EXCEPTION WHEN OTHERS THEN
                changed := CASE TG_OP WHEN 'INSERT' THEN changed END;
                added := NULL; removed := NULL; bytes := {row_bytes};
            END;
        END IF;
        bytes := setval({size}, coalesce(pg_sequence_last_value({size}), 0) + bytes);
        INSERT INTO {log} VALUES (TG_RELID, changed, added, removed);
        RETURN NULL;
    END $$ {settings}
"""

_COPYING = """
    FOR spelt IN SELECT ROW(r.*)::text FROM {rows} AS r LOOP
        bytes := bytes + octet_length(spelt);
        IF bytes > {most} THEN RAISE program_limit_exceeded; END IF;
        {into} := array_append({into}, spelt);
    END LOOP;
"""

_MEMBERS = """
    SELECT c.oid::regclass::text, pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE'),
           current_user,
           relkind = 'f' OR EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)
               OR EXISTS (SELECT FROM pg_inherits
                          WHERE inhrelid = c.oid AND inhparent <> ALL ($1::oid[])),
           (SELECT count(*) FROM pg_trigger
            WHERE tgrelid = c.oid AND tgenabled = 'A' AND starts_with(tgname, $2))
    FROM pg_class AS c WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid
"""

_STRAYS = """
    SELECT tgname, tgrelid::regclass::text FROM pg_trigger
    WHERE tgfoid = to_regproc($2) AND tgrelid <> ALL ($1::oid[])
"""

_LOGS = f"""
    SELECT relname FROM pg_class
    WHERE relnamespace = $1::regnamespace AND relkind = 'r' AND relname ~ '^{_PREFIX}[0-9]+$'
    UNION
    SELECT proname FROM pg_proc
    WHERE pronamespace = $1::regnamespace AND proname ~ '^{_PREFIX}[0-9]+$'
"""


def log_name(relation: Relation) -> str:
    return f"{_PREFIX}{relation.oid}"


def sequences(relation: Relation) -> tuple[str, str]:
    """One has the log's size, and the other the last transaction that found it full."""
    return own(f"{log_name(relation)}_size"), own(f"{log_name(relation)}_missed")


def add_log(driver: Driver, storage: Storage, relation: Relation) -> None:
    log, (size, missed) = own(log_name(relation)), sequences(relation)
    if driver.fetch("SELECT to_regclass($1) IS NULL", [log])[0][0]:
        private = storage.private(f"{log}, {size}, {missed}")
        names = {"log": log, "size": size, "missed": missed, "private": private}
        names["table"] = storage.table_kind()
        driver.briefly([_LOG.format(**names, may_read=may_read(str(relation.oid)))])


def add(driver: Driver, storage: Storage, relation: Relation) -> bool:
    """Give the table and each of its partitions what they lack. Returns whether any did."""
    log, prefix = own(log_name(relation)), f"aqua_{relation.oid}_"
    strays = driver.fetch(_STRAYS, [relation.members, log])  # on partitions that were detached
    statements = [f"DROP TRIGGER {quoted(name)} ON {table}" for name, table in strays]
    for table, owner, is_owned, user, is_remote, found in driver.fetch(
        _MEMBERS, [relation.members, prefix]
    ):
        if is_remote:  # and triggers would fail the writes that reach a foreign partition
            with suppress(BusyError):
                driver.briefly([f"DROP FUNCTION IF EXISTS {log} CASCADE"])
            raise NotSupportedError(
                f"{table} is foreign or subscribed, or has a second parent, so triggers would miss "
                f"its changes; {_INSTEAD}"
            )
        if found < len(EVENTS) and not is_owned:
            raise ReadOnlyError(
                f"to add triggers to {table}, {user} needs: GRANT {quoted(owner)} TO "
                f"{quoted(user)}. The TRIGGER privilege alone cannot make them fire in every "
                f"session; {_INSTEAD}"
            )
        for event in EVENTS if found < len(EVENTS) else ():
            rows = _ROWS.get(event, " ".join(_ROWS.values()))
            statements += (
                f"CREATE OR REPLACE TRIGGER {prefix}{event} AFTER {event} ON {table} "
                f"REFERENCING {rows} FOR EACH STATEMENT EXECUTE FUNCTION {log}()",
                f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {prefix}{event}",
            )
    if statements:
        try:
            driver.briefly([_function(relation), storage.private(f"FUNCTION {log}"), *statements])
        except BusyError:
            raise OperationalError(
                f"the triggers on {relation.name} could not be added without holding up its "
                f"writers, since a long transaction has it locked; try again, or {_INSTEAD}"
            ) from None
    return not relation.is_guarded


def remove_others(driver: Driver, kept: Collection[Relation]) -> None:
    """With their logs."""
    names = {name for (name,) in driver.fetch(_LOGS, [SCHEMA])} - {*map(log_name, kept)}
    for log in map(own, sorted(names)):
        try:
            driver.briefly(
                [f"DROP FUNCTION IF EXISTS {log} CASCADE", f"DROP TABLE IF EXISTS {log}"]
            )
        except BusyError:
            raise OperationalError(
                f"the synopses are as you asked, but a long transaction has a table locked whose "
                f"triggers are no longer needed; to remove them and {log}, repeat the statement"
            ) from None


def _function(relation: Relation) -> str:
    log, (size, missed) = own(log_name(relation)), map(literal, sequences(relation))
    return _FUNCTION.format(
        **_MOST_COPIED,
        log=log,
        name=literal(log),
        schema=literal(SCHEMA),
        added=_COPYING.format(rows="new_rows", into="added", most=_MOST_COPIED_BYTES),
        removed=_COPYING.format(rows="old_rows", into="removed", most=_MOST_COPIED_BYTES),
        size=size,
        missed=missed,
        row_bytes=ROW_BYTES,
        most_bytes=MOST_BYTES,
        settings=" ".join(f"SET {setting}" for setting in FAITHFUL),
    )
