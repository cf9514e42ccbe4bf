"""The same questions on every engine, held against that engine's own answers."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

import aqua
from calibration.command import calibrate
from tests.engines import data
from tests.support import cases

SYNOPSES = """
    CREATE SYNOPSES ON sales, customers BUDGET 60%;
    CREATE SYNOPSIS products ON sales USING hll(product_id) BY (kind);
    CREATE SYNOPSIS busy ON sales USING count_min(product_id) WITH (heavy = 50);
    CREATE SYNOPSIS sold ON sales USING bloom(product_id)
"""


@pytest.fixture(scope="module")
def shop(engine, tmp_path_factory):
    tables = {"stores": data.stores(), "customers": data.customers(), "sales": data.sales(200_000)}
    engine.load(tmp_path_factory.mktemp("shop"), **tables)
    engine.rows(
        "CREATE VIEW located AS "
        "SELECT region, amount * quantity AS total FROM sales JOIN stores USING (store_id)"
    )
    with engine.aqua(error=0.15) as connection:
        connection.execute(SYNOPSES)
        yield connection


@pytest.mark.parametrize("sql", cases(Path(__file__).with_name("estimated.sql")))
def test_answered_from_synopses(engine, shop, sql):
    assert engine.check(shop, sql).reason is None


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT max(amount), count(*) FROM sales", "MAX"),
        ("SELECT count(*) FROM sales WHERE random() < 2", "volatile"),
        ("SELECT count(*) FROM stores", "no synopsis"),
        ("SELECT sum(amount) FROM sales WHERE sale_id < 3", "rows"),
        ("SELECT 7 / 2, 'a;b', NULL", "no aggregate"),
    ],
)
def test_run_exactly(engine, shop, sql, reason):
    assert reason in engine.check(shop, sql).reason


def test_parameters_are_values(engine, shop):
    sql = "SELECT count(*) AS n FROM sales WHERE day >= {} AND amount > {} AND kind <> {}"
    values = date(2025, 2, 1), Decimal("10.5"), "it's ? :a $1"
    spelt = sql.format("DATE '2025-02-01'", "10.5", "''")
    assert not engine.check(shop, sql.format(*"???"), values, spelt=spelt).exact
    assert shop.execute("SELECT ?, '?'", [values[2]]).fetchall() == [(values[2], "?")]
    with pytest.raises(aqua.ProgrammingError):
        shop.execute("SELECT ?, ?", [1])


def test_bounds_are_columns(shop):
    sql = "SELECT lower_bound(sum(amount)), sum(amount), upper_bound(sum(amount)) FROM sales"
    [(low, estimate, high)] = shop.execute(sql)
    [exact] = shop.execute(f"{sql} ERROR WITHIN 0%")
    assert low < estimate < high
    assert exact == (exact[1],) * 3


def test_membership(shop):
    sql = "SELECT might_contain('sold', 2), might_contain('sold', 33), might_contain('sold', NULL)"
    assert shop.execute(sql).fetchall() == [(True, False, None)]
    with pytest.raises(aqua.DatabaseError, match="there is no Bloom filter other"):
        shop.execute("SELECT might_contain('other', 2)").fetchall()


def test_explain(shop):
    estimated = dict(shop.execute("EXPLAIN SELECT count(*) FROM sales WHERE paid"))
    exact = dict(shop.execute("EXPLAIN SELECT max(amount) FROM sales"))
    assert (estimated["answer"], exact["answer"]) == ("estimated", "exact")
    assert "aqua" in estimated["sql"]


def test_the_listing(shop):
    rows = {name: rest for name, *rest in shop.execute("SHOW SYNOPSES")}
    assert rows.keys() >= {"sales_sample", "sales_by_customer_id", "products", "busy", "sold"}
    assert all(size > 0 and fresh and lag == 0 for _, _, size, _, fresh, _, lag, _ in rows.values())
    assert set(rows["sales_sample"][5].split(", ")) == {"customers", "stores"}


@pytest.mark.parametrize(
    ("sql", "kind", "words"),
    [
        ("SELECT sum(nothing) FROM sales", aqua.ProgrammingError, "nothing"),
        ("SELECT count(*) FROM nowhere", aqua.ProgrammingError, "nowhere"),
        ("SELECT 1; SELECT 1 + (2 3)", aqua.ProgrammingError, "(?i)syntax"),
        ("SELECT sum(CAST(kind AS INT)) FROM sales", aqua.DataError, "normal|staff"),
        ("CREATE SYNOPSIS s ON nowhere USING uniform", aqua.ProgrammingError, "no table nowhere"),
    ],
)
def test_errors_are_the_engines_own(shop, sql, kind, words):
    with pytest.raises(kind, match=words):
        shop.execute(sql).fetchall()
    assert shop.execute("SELECT 1").fetchall() == [(1,)]


def test_calibrate(engine, shop):
    """The last, since it closes them."""
    if engine.name == "duckdb":  # whose file cannot be opened for reading while it is open here
        shop.close()
        engine.close()
    done = CliRunner().invoke(calibrate, [engine.url, "--queries", "4", "--min-gain", "0"])
    assert done.exit_code == 0, done.output
    assert "coverage" in done.output
