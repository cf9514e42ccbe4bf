"""Values that SQL holds equal, however they are written, are one value to every synopsis."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pytest

import aqua
from tests.support import check

ID = "00000000-0000-0000-0000-000000000005"
# A type, the values of a table, and keys to look for. Tuples are parameters.
CASES = [
    (
        "TINYINT",
        "-1, 2",
        ["-1", "-1.0", "2e0", "1.5", "'2'", "1000", "-1::BIGINT", (2.0,), (True,)],
    ),
    ("BIGINT", "9007199254740993", ["9007199254740993", "9007199254740992e0", (2.0**53,)]),
    ("INT", "16777217", ["16777216::FLOAT", "16777217.00", (Decimal(16777217),)]),
    ("HUGEINT", "0, 18446744073709551616", ["0", "-1", "1", "18446744073709551616"]),
    ("DOUBLE", "-0.0e0, 0, 0.1, 'nan'", ["0", "-0.0", "0.1", "'NaN'", "0.1::FLOAT", (0.1,)]),
    ("FLOAT", "0.1, 0.5", ["0.1", "0.1e0", "0.5e0", "'0.1'"]),
    ("DECIMAL(9, 2)", "1, 1.1", ["1", "1.100", "1.1e0", "1.101", "'1.101'", (1.1,)]),
    ("TEXT", "'01', 'é', ''", ["'1'", "'01'", "''", "'É'", "'É' COLLATE nocase", ("é",)]),
    ("TEXT", "'01', '2'", ["1", (1,)]),
    ("TEXT COLLATE nocase.noaccent", "'Été', 'ete'", ["'ETE'", "'other'", ("étÉ",)]),
    ("TEXT COLLATE de", "'ä1'", [("a\u03081",), "'a1'"]),
    ("TEXT COLLATE nfc", "'ä1'", [("a\u03081",)]),
    ("TEXT COLLATE nocase.en_us", "'Ä1'", [("a\u03081",)]),
    ("DATE", "'2026-01-02'", ["'2026-1-2'", "TIMESTAMP '2026-01-02'", (datetime(2026, 1, 2),)]),
    ("TIMESTAMP", "'2026-01-02'", ["DATE '2026-01-02'", "TIMESTAMPTZ '2026-01-01 15:00Z'"]),
    (
        "TIMESTAMPTZ",
        "'2026-01-01 15:00Z', '2026-01-01 16:00+01'",
        ["'2026-01-02'", (date(2026, 1, 2),), (datetime(2026, 1, 1, 15, tzinfo=UTC),)],
    ),
    ("UUID", f"'{ID}'", [f"'{ID.replace('-', '')}'", (UUID(ID),), (UUID(int=6),)]),
    ("ENUM('a', 'b')", "'a'", ["'a'", "'b'", "NULL"]),
    ("BLOB", "'ab'", ["'ab'", (b"ab",), (b"c",)]),
]


def _both(memory, kind, values):
    setup = f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE t (x {kind});"
    setup += "".join(f"INSERT INTO t VALUES ({one});" for one in ["NULL", *values.split(", ")])
    memory.execute(setup)
    return memory, duckdb.connect().execute(setup)


@pytest.mark.parametrize("synopsis", ["bloom(x)", "count_min(x) WITH (heavy = 0)", "count_min(x)"])
@pytest.mark.parametrize(("kind", "values", "keys"), CASES, ids=[case[0] for case in CASES])
def test_lookups(memory, synopsis, kind, values, keys):
    both = _both(memory, kind, values)
    memory.execute(f"CREATE SYNOPSIS s ON t USING {synopsis}")
    for key in keys:
        text, parameters = ("?", key) if isinstance(key, tuple) else (key, None)
        check(*both, f"SELECT count(*) FROM t WHERE x = {text}", parameters)
    if synopsis == "bloom(x)":
        assert memory.execute("SELECT bool_and(might_contain('s', x)) FROM t").fetchone() == (True,)


@pytest.mark.parametrize("synopsis", ["hll(x)", "distinct(x) WITH (rate = 0.3)"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("TEXT COLLATE nocase", "['k', 'K'][i % 2 + 1] || i // 2"),
        ("TEXT COLLATE de", "['ä', 'a' || chr(776)][i % 2 + 1] || i // 2"),
        ("HUGEINT", "(i // 200)::HUGEINT * 18446744073709551616 + i % 200"),
        ("DOUBLE", "nullif(i // 2, 3) * if(i % 2 = 0, 0.1, 0.1e0)"),
    ],
)
def test_distinct_counts(memory, synopsis, kind, value):
    setup = f"CREATE TABLE t (x {kind}); INSERT INTO t SELECT {value} FROM range(40000) r(i)"
    memory.execute(f"{setup}; CREATE SYNOPSIS s ON t USING {synopsis}")
    answer, _ = check(memory, duckdb.connect().execute(setup), "SELECT count(DISTINCT x) FROM t")
    assert answer.synopses == ["s"]


@pytest.mark.parametrize(
    "synopsis", ["count_min(x)", "count_min(x) WITH (heavy = 0)", "distinct(x) WITH (rate = 0.01)"]
)
@pytest.mark.parametrize(
    ("kind", "value", "key", "rare"),
    [
        ("TEXT COLLATE nocase", "if(i < 100, 'K', 'k') || i % 100", "'K7'", "ascii(x) = 75"),
        ("DOUBLE", "if(i < 100, -1, 1) * 0e0", "0", "signbit(x)"),
    ],
)
def test_one_spelling_never_stands_for_another(memory, synopsis, kind, value, key, rare):
    setup = f"CREATE TABLE t (x {kind}); INSERT INTO t SELECT {value} FROM range(50000) r(i)"
    memory.execute(f"{setup}; CREATE SYNOPSIS s ON t USING {synopsis}")
    oracle = duckdb.connect().execute(setup)
    for sql in (
        f"SELECT count(*) FROM t WHERE {rare}",
        f"SELECT count(*) FROM t WHERE x = {key} AND {rare}",
        f"SELECT count(DISTINCT x) FROM t WHERE {rare}",
        f"SELECT {rare}, count(*) FROM t GROUP BY 1",
    ):
        check(memory, oracle, sql)


@pytest.mark.parametrize(
    "columns", ["x TEXT DEFAULT ('a' COLLATE nocase)", "y TEXT COLLATE nocase, x TEXT AS (y)"]
)
def test_a_collation_that_is_not_sure_is_refused(memory, columns):
    with pytest.raises(aqua.ProgrammingError, match="collated text"):
        memory.execute(f"CREATE TABLE t ({columns}); CREATE SYNOPSIS s ON t USING bloom(x)")


@pytest.mark.parametrize(
    ("kind", "values", "key"),
    [("TEXT", "'001'", "1"), ("BIGINT", "9007199254740993", "9007199254740993::DOUBLE")],
)
def test_might_contain_never_denies_what_equality_finds(memory, kind, values, key):
    _both(memory, kind, values)
    memory.execute("CREATE SYNOPSIS s ON t USING bloom(x)")
    assert memory.execute(f"SELECT might_contain('s', {key})").fetchall() == [(True,)]
    with pytest.raises(aqua.DatabaseError, match="FROM unnest"):
        memory.execute(f"SELECT might_contain('s', [{key}])")
