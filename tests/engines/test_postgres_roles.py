"""A role learns nothing from Aqua, or from its schema, that the tables would not tell it."""

from contextlib import suppress

import psycopg
import pytest

import aqua
from tests.engines import data
from tests.engines.data import SAMPLE, TOTALS

RELATIONS = """
    SELECT oid::regclass::text, attname FROM pg_class JOIN pg_attribute ON attrelid = oid
    WHERE relnamespace = 'aqua'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
"""


def as_role(postgres, role):
    return aqua.connect(postgres.url_for(role), min_gain=0, error=0.15, background=False)


def readable(postgres, role):
    """All that it can get from the aqua schema and the planner's statistics on it, as text."""
    found = []
    with postgres.connect(role) as session:
        queries = [f'SELECT "{name}" FROM {table}' for table, name in postgres.rows(RELATIONS)]
        for sql in [*queries, "SELECT pg_stats::text FROM pg_stats WHERE schemaname = 'aqua'"]:
            with suppress(psycopg.errors.InsufficientPrivilege):
                found += session.execute(sql).fetchall()
    return str(found)


def gives_away(postgres, role):
    """Values of sales, its days, or the names of its columns."""
    text = readable(postgres, role)
    return any(word in text for word in ("phone", "2025-", "(2025,", "refund"))


@pytest.fixture
def reader(postgres, sampled):
    """A role that can read both tables."""
    postgres.rows(f"GRANT SELECT ON sales, stores TO {(role := postgres.role())}")
    sampled.execute("REFRESH SYNOPSES")
    return role


def test_a_reader_gets_estimates(postgres, reader):
    with as_role(postgres, reader) as connection:
        assert postgres.check(connection, TOTALS).reason is None
        postgres.rows("DELETE FROM sales WHERE paid")
        assert postgres.check(connection, TOTALS).exact
        with pytest.raises(aqua.ProgrammingError, match=f'GRANT "{postgres.database}" TO'):
            connection.execute("DROP SYNOPSES")
    assert gives_away(postgres, reader)


@pytest.mark.parametrize(
    "change",
    [
        "REVOKE SELECT ON sales FROM {role}",
        "REVOKE SELECT ON sales FROM {role}; GRANT SELECT (kind, amount) ON sales TO {role}",
        "ALTER TABLE sales ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON sales USING (NOT paid)",
        "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
    ],
)
def test_a_loss_of_access_holds_at_once(postgres, reader, change):
    with as_role(postgres, reader) as connection, postgres.connect(reader) as own:
        assert not connection.answer(TOTALS).exact
        postgres.rows(change.format(role=reader))
        postgres.rows("UPDATE sales SET quantity = 1 WHERE sale_id < 50")
        try:
            truth = own.execute(TOTALS).fetchall()
        except psycopg.ProgrammingError:
            with pytest.raises(aqua.ProgrammingError, match=r"permission denied|does not exist"):
                connection.execute(TOTALS)
        else:
            assert connection.execute(TOTALS).fetchall() == truth
        assert connection.execute("SHOW SYNOPSES").fetchall() == []
    assert not gives_away(postgres, reader)


def test_a_sample_does_not_give_away_its_dimensions(postgres, reader):
    postgres.rows(f"REVOKE SELECT ON stores FROM {reader}")
    assert "North" not in readable(postgres, reader)
    with as_role(postgres, reader) as connection:
        postgres.check(connection, TOTALS)
        with pytest.raises(aqua.ProgrammingError, match="permission denied"):
            connection.execute("SELECT max(region) FROM sales JOIN stores USING (store_id)")


def test_default_privileges_reach_nothing(postgres, tmp_path):
    postgres.load(tmp_path, stores=data.stores(), sales=data.sales(5_000))
    postgres.rows(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {(role := postgres.role())}")
    with postgres.aqua() as connection:
        connection.execute(SAMPLE)
    postgres.rows("UPDATE sales SET quantity = 1 WHERE sale_id < 50")
    assert not gives_away(postgres, role)
    assert not postgres.rows(
        f"SELECT FROM pg_class WHERE relnamespace = 'aqua'::regnamespace "
        f"AND has_table_privilege('{role}', oid, 'INSERT, UPDATE, DELETE, TRUNCATE')"
    )


def test_a_writer_needs_no_right_in_the_aqua_schema(postgres, sampled):
    postgres.rows(f"GRANT INSERT ON sales TO {(role := postgres.role())}")
    with postgres.connect(role) as writer:
        writer.execute("INSERT INTO sales (sale_id, kind, amount) VALUES (-1, 'normal', 1)")
    assert sampled.execute("SHOW SYNOPSES").fetchone()[7] == 1


def test_row_security_runs_exactly_for_the_owner_too(postgres, sampled):
    postgres.rows("ALTER TABLE sales ENABLE ROW LEVEL SECURITY")
    assert postgres.check(sampled, TOTALS).exact
    with pytest.raises(aqua.ProgrammingError, match="row-level security"):
        sampled.execute("CREATE SYNOPSIS other ON sales USING uniform")


def test_each_missing_grant_is_named(postgres, tmp_path):
    postgres.load(tmp_path, sales=data.sales(5_000))
    postgres.rows(f"REVOKE TEMPORARY ON DATABASE {postgres.database} FROM PUBLIC")
    asked = []
    with as_role(postgres, postgres.role()) as connection, postgres.connect("postgres") as admin:
        for _ in range(4):
            with pytest.raises(aqua.ProgrammingError, match="GRANT") as caught:
                connection.execute(SAMPLE)
            grant = "GRANT" + str(caught.value).partition("GRANT")[2]
            admin.execute(grant.partition(", with")[0].partition(". The")[0])
            asked.append(grant.split()[1])
        connection.execute(SAMPLE)
    assert {*asked} == {"TEMPORARY", "SELECT", "CREATE", f'"{postgres.database}"'}


def test_a_backup_role_is_told_what_it_needs(postgres, tmp_path):
    postgres.load(tmp_path, sales=data.sales(5_000))
    said = []
    with postgres.connect("postgres") as admin, postgres.aqua(progress=said.append) as connection:
        admin.execute(f"GRANT pg_read_all_data TO {(role := postgres.role())}")
        connection.execute(SAMPLE)
    assert any(f'ALTER ROLE "{role}" BYPASSRLS' in line for line in said)
