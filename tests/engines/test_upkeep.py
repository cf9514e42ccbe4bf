"""Every kind of synopsis, as its table changes. The tests of this file run in order."""

import pytest

import aqua
from tests.engines import data
from tests.tracker.audit import audit
from tests.tracker.market import lags

KINDS = {
    "even": "uniform WITH (rate = 0.2)",
    "fair": "congressional(kind) WITH (rate = 0.2)",
    "tails": "outlier(refund) WITH (rate = 0.1)",
    "whole": "join_key(customer_id) WITH (rate = 0.1)",
    "values_": "distinct(product_id) WITH (rate = 0.05)",
    "cells": "hll(customer_id) BY (channel)",
    "busy": "count_min(product_id) WITH (heavy = 20)",
    "seen": "bloom(product_id)",
}
QUERY = "SELECT kind, count(*), sum(amount) FROM sales GROUP BY 1"


@pytest.fixture(scope="module")
def shop(engine, tmp_path_factory):
    tables = {
        "stores": data.stores(),
        "sales": data.sales(60_000),
        "more": data.sales(9_000, 10**6),
    }
    engine.load(tmp_path_factory.mktemp("shop"), **tables)
    with engine.aqua(error=0.15) as connection:
        for name, kind in KINDS.items():
            connection.execute(f"CREATE SYNOPSIS {name} ON sales USING {kind}")
        yield connection


def test_appends_are_absorbed(engine, shop):
    engine.rows("INSERT INTO sales SELECT * FROM more")
    shop.execute("INSERT INTO sales (sale_id, kind, product_id, amount) VALUES (-1, 'new', 33, 5)")
    shop.append("sales", data.sales(500, 2 * 10**6))
    assert set(lags(shop).values()) == {9_501}
    answer = shop.answer(f"{QUERY} ERROR WITHIN 15%")
    assert (answer.reason, len(list(answer.rows))) == (None, 3)
    assert audit(shop) == KINDS.keys()
    assert shop.execute("SELECT sale_id FROM sales WHERE product_id = 33").fetchall() == [(-1,)]


def test_updates_and_deletes_are_absorbed(engine, shop):
    if engine.name == "spark":
        with pytest.raises(aqua.NotSupportedError, match="does not support DELETE"):
            shop.execute("DELETE FROM sales")
        return
    shop.execute("DELETE FROM sales WHERE sale_id % 17 = 0 OR kind = 'new'")
    shop.execute("UPDATE sales SET amount = 2 * amount, channel = 'web' WHERE quantity = 3")
    shop.execute("UPDATE stores SET area = area + 1 WHERE store_id < 4")
    assert engine.check(shop, QUERY).reason is None
    shop.execute("REFRESH SYNOPSES")
    assert audit(shop) == KINDS.keys()


def test_a_replaced_table_is_read_until_it_is_rebuilt(engine, shop):
    for name in KINDS.keys() - {"fair"}:
        shop.execute(f"DROP SYNOPSIS {name}")
    engine.rows("TRUNCATE TABLE sales")
    engine.rows("INSERT INTO sales SELECT * FROM more")
    assert "changed" in engine.check(shop, QUERY).reason
    assert [row[0] for row in shop.execute("REFRESH SYNOPSES")] == ["fair"]
    assert engine.check(shop, QUERY).reason is None


def test_nothing_is_left(engine, shop):
    shop.execute("DROP SYNOPSES")
    listing = "SELECT schema_name FROM information_schema.schemata"
    assert ("aqua",) not in engine.rows("SHOW SCHEMAS" if engine.name == "spark" else listing)
    assert engine.check(shop, QUERY).exact
