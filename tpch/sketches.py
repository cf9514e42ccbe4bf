"""Queries on the TPC-H tables for the kinds that row samples cannot stand in for."""

from collections.abc import Iterable
from datetime import date, timedelta
from random import Random
from typing import Any, NamedTuple

from tpch.data import SUPPLIERS_PER_SCALE

_CUSTOMERS_PER_SCALE = 150_000


class Extra(NamedTuple):
    sql: str
    synopsis: str | None = None  # its table and kind, unless CREATE SYNOPSES provides one


_SUPPLIERS = "lineitem USING count_min(l_suppkey) WITH (error = 0.000003)"
EXTRAS = {
    "D1": Extra("SELECT count(DISTINCT o_custkey) FROM orders WHERE o_orderdate >= :day"),
    "D2": Extra(
        "SELECT o_orderpriority, count(DISTINCT o_custkey), sum(o_totalprice) FROM orders "
        "WHERE o_orderdate >= :day GROUP BY 1 ORDER BY 1"
    ),
    "H1": Extra(
        "SELECT date_trunc('month', l_shipdate), count(DISTINCT l_suppkey) FROM lineitem "
        "WHERE l_shipdate >= :year AND l_shipdate < :year + INTERVAL 1 YEAR GROUP BY 1 ORDER BY 1",
        "lineitem USING hll(l_suppkey) BY (l_shipdate)",
    ),
    "C1": Extra("SELECT count(*) FROM lineitem WHERE l_suppkey = :supplier", _SUPPLIERS),
    "C2": Extra(
        "SELECT l_suppkey, count(*) FROM lineitem GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
        _SUPPLIERS,
    ),
    "B1": Extra(
        "SELECT * FROM orders WHERE o_custkey = :idle_customer", "orders USING bloom(o_custkey)"
    ),
}


def definitions(names: Iterable[str]) -> dict[str, str]:
    """The synopses that these queries need, by name."""
    needed = filter(None, (EXTRAS[name].synopsis for name in names))
    return {f"tpch_{text.partition('USING ')[2].partition('(')[0]}": text for text in needed}


def draw(random: Random, scale: float) -> dict[str, Any]:
    return {
        "day": date(1993, 1, 1) + timedelta(random.randrange(5 * 365)),
        "year": date(random.randint(1993, 1997), 1, 1),
        "supplier": random.randint(1, round(scale * SUPPLIERS_PER_SCALE)),
        # Every third customer has no order.
        "idle_customer": 3 * random.randint(1, round(scale * _CUSTOMERS_PER_SCALE) // 3),
    }
