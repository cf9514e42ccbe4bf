"""Which joins a synopsis stores."""

import pytest


@pytest.mark.parametrize(
    ("dimension", "fact", "stored"),
    [
        ("shops AS SELECT i AS id", "i % 50 AS shop_id", True),
        ("dim_shop AS SELECT i AS shop_key", 'i % 50 AS "ShopKey"', True),
        ("shop AS SELECT i AS s_shopkey, 1 AS s_size", "i % 50 AS f_shopkey, i AS f_n", True),
        ("ports AS SELECT 'P' || i AS iata", "'P' || (i % 50) AS origin", True),
        (
            "plans AS SELECT i % 5 AS shop_id, i // 5 AS week_id",
            "i % 5 AS shop_id, i % 7 AS week_id",
            True,
        ),
        ("shops AS SELECT i AS id", "i % 50 AS quantity", False),
        ("shops AS SELECT i // 2 AS id", "i % 20 AS shop_id", False),
        ("shops AS SELECT i AS id", "i + 1000 AS shop_id", False),
    ],
)
def test_inferred(memory, dimension, fact, stored):
    memory.execute(f"CREATE TABLE {dimension} FROM range(50) r(i)")
    memory.execute(f"CREATE TABLE facts AS SELECT {fact} FROM range(5000) r(i)")
    [(*_, joins, _, _)] = memory.execute("CREATE SYNOPSIS s ON facts USING uniform").fetchall()
    assert joins == (dimension.split()[0] if stored else "")


def test_declared(memory):
    memory.execute("""
        CREATE TABLE a (n INT PRIMARY KEY); INSERT INTO a FROM range(50);
        CREATE TABLE b (x INT REFERENCES a (n)); INSERT INTO b SELECT range % 50 FROM range(5000)
    """)
    [(*_, joins, _, _)] = memory.execute("CREATE SYNOPSIS s ON b USING uniform").fetchall()
    assert joins == "a"
