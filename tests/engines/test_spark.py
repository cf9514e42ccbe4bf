"""Spark's files and partitions. The tests of this file run in order."""

import os

import pyarrow.parquet as pq
import pytest

from aqua.warehouse.spark import tables
from tests.engines import data
from tests.engines.data import SAMPLE, TOTALS
from tests.tracker.audit import audit
from tests.tracker.market import lags

pytestmark = pytest.mark.parametrize("engine", ["spark"], indirect=True)

COLUMNS = ["sale_id", "kind", "amount"]


@pytest.fixture(scope="module")
def shop(engine, tmp_path_factory):
    engine.load(tmp_path_factory.mktemp("shop"), flat=data.sales(20_000))
    engine.rows(
        "CREATE TABLE sales USING parquet PARTITIONED BY (quantity) "
        f"AS SELECT {', '.join(COLUMNS)}, quantity FROM flat WHERE quantity < 5"
    )
    with engine.aqua(error=0.15) as connection, pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_FOLDER_ROWS", 0)  # as for a very large sample
        connection.execute(SAMPLE)
        yield connection


def test_added_partitions_and_files_are_absorbed(engine, shop):
    engine.rows(f"INSERT INTO sales SELECT {', '.join(COLUMNS)}, 7 FROM flat WHERE quantity = 7")
    [(added,)] = engine.rows("SELECT count(*) FROM flat WHERE quantity = 7")
    file = engine.folder / "sales" / "quantity=1" / "by hand.parquet"
    pq.write_table(data.sales(3_000, 10**6).select(COLUMNS), file)
    engine.rows("REFRESH TABLE sales")
    assert lags(shop) == {"drawn": added + 3_000}
    assert shop.execute("REFRESH SYNOPSES").fetchall() == []
    assert engine.check(shop, TOTALS).reason is None
    assert audit(shop) == {"drawn"}


@pytest.mark.parametrize(
    ("sql", "is_estimated"),
    [
        ("SELECT quantity, avg(quantity / 2), sum(9 div quantity) FROM sales GROUP BY ALL", True),
        ("""SELECT count(*) FROM `SALES` WHERE Kind IN ("normal", 'it\\'s')""", True),
        ("SELECT count(*) FROM sales WHERE kind = '\\u006eormal'", False),
        ("SELECT count(*) FROM sales TABLESAMPLE (100 PERCENT)", False),
    ],
)
def test_its_own_sql(engine, shop, sql, is_estimated):
    assert engine.check(shop, sql).exact != is_estimated


def test_a_temporary_view_hides_the_table(shop):
    assert not shop.answer("SELECT sum(amount) FROM sales").exact
    shop.execute("CREATE TEMPORARY VIEW sales AS SELECT 5 AS amount")
    assert shop.execute("SELECT sum(amount) FROM sales").fetchall() == [(5,)]
    shop.execute("DROP VIEW sales")


def test_a_file_that_is_older_than_the_sample_is_noticed(engine, shop):
    file = engine.folder / "sales" / "quantity=2" / "old.parquet"
    pq.write_table(data.sales(5_000, 2 * 10**6).select(COLUMNS), file)
    os.utime(file, (10**9, 10**9))
    engine.rows("REFRESH TABLE sales")
    assert engine.check(shop, TOTALS).exact
    file.unlink()
    engine.rows("REFRESH TABLE sales")
    assert not engine.check(shop, TOTALS).exact


def test_an_overwritten_partition_is_noticed(engine, shop):
    engine.rows("INSERT OVERWRITE sales PARTITION (quantity = 1) VALUES (-1, 'normal', 5)")
    assert engine.check(shop, TOTALS).exact
    assert lags(shop) == {"drawn": None}


def test_a_partition_that_needs_no_new_file_is_noticed(engine, shop, tmp_path):
    pq.write_table(data.sales(9_000).select(["amount"]), tmp_path / "rows.parquet")
    engine.rows(
        "CREATE TABLE placed (amount DECIMAL(9, 2), n INT) USING parquet PARTITIONED BY (n)"
    )
    add = f"ALTER TABLE placed ADD PARTITION (n = {{}}) LOCATION '{tmp_path}'"
    engine.rows(add.format(1))
    shop.execute("CREATE SYNOPSIS moved ON placed USING uniform WITH (rate = 0.3)")
    assert not engine.check(shop, "SELECT sum(n * amount) FROM placed").exact
    engine.rows(add.format(5))
    assert lags(shop)["moved"] is None
