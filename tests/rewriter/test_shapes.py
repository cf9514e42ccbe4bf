"""Which queries are estimated, which are not and why, and that both are right."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import aqua
from tests.support import cases, check

HERE = Path(__file__).parent


@pytest.mark.parametrize("sql", cases(HERE / "estimated.sql"))
def test_estimated(shop, oracle, sql):
    answer, _ = check(shop, oracle, sql)
    assert answer.reason is None


@pytest.mark.parametrize("sql", cases(HERE / "exact.sql"))
def test_exact_with_a_reason(shop, oracle, sql):
    answer, _ = check(shop, oracle, sql)
    assert sql.splitlines()[0].removeprefix("-- ") in answer.reason


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT sum(amount) FROM sales WHERE day >= ? AND quantity < ?", ["2025-06-01", 8]),
        ("SELECT sum(amount) FROM sales WHERE day >= ?", [date(2025, 6, 1)]),
        ("SELECT count(*) FROM sales WHERE sold_at < $t", {"t": datetime(2026, 1, 1, 12)}),
        ("SELECT count(*) FROM sales WHERE amount > $2 AND quantity > $1", [2, Decimal("20.5")]),
        ("SELECT sum(amount * ?), ? + count(*) FROM sales WHERE paid = ?", [-1.5, 2, True]),
        ("SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 1 LIMIT ?", [2]),
        ("SELECT channel, count(*) FROM sales WHERE channel IN (?, ?) GROUP BY 1", ["web", "shop"]),
        ("SELECT quantity * ?, count(*) FROM sales GROUP BY 1", [Decimal(3)]),
        ("SELECT count(*) FROM sales WHERE channel <> ?", ["x' OR '1'='1"]),
        ("SELECT count(*) FROM sales WHERE quantity = ANY(?)", [[1, 2, 3]]),
    ],
)
def test_parameters(shop, oracle, sql, parameters):
    answer, _ = check(shop, oracle, sql, parameters)
    assert answer.reason is None


@pytest.mark.parametrize(
    "template",
    [
        "SELECT count(*) FROM sales WHERE quantity > {}",
        "SELECT sum(amount * {}) FROM sales",
        "SELECT sum(CASE WHEN quantity = '{}' THEN amount END) AS s FROM sales",
        "SELECT sum(CASE WHEN quantity = '{}' THEN amount END) FROM sales",
        "SELECT quantity, count(*) FROM sales WHERE quantity <= {} GROUP BY 1",
        "SELECT count(*) FROM sales WHERE day < DATE '2025-03-01' + INTERVAL {} MONTH",
        "SELECT count(*) FROM sales WHERE day < DATE '2025-03-01' + INTERVAL '{} months'",
        "SELECT channel, count(*) FROM sales GROUP BY 1 ORDER BY 1 LIMIT {}",
    ],
)
def test_a_remembered_plan_takes_new_literals(shop, oracle, template):
    for value in (1, 7, 3):
        assert not check(shop, oracle, template.format(value))[0].exact


def test_rows_are_sorted_by_their_estimates(shop):
    rows = shop.execute("SELECT channel, sum(amount) s FROM sales GROUP BY 1 ORDER BY s").fetchall()
    assert rows == sorted(rows, key=lambda row: row[1])


@pytest.mark.parametrize(
    ("sql", "kind", "words"),
    [
        ("SELECT sum(nothing) FROM sales", aqua.ProgrammingError, "nothing"),
        ("SELECT count(*) FROM nowhere", aqua.ProgrammingError, "nowhere"),
        ("SELECT channel, count(*) FROM sales", aqua.ProgrammingError, "GROUP BY"),
        ("SELECT sum(amount FROM sales", aqua.ProgrammingError, "syntax error"),
        ("SELECT count(*) FROM sales WHERE channel = 'open", aqua.ProgrammingError, "unterminated"),
        ("SELECT count(*) FROM sales WHERE day > 'soon'", aqua.DataError, "soon"),
        ("SELECT count(*) FROM sales WHERE quantity > ?", aqua.ProgrammingError, "parameter"),
    ],
)
def test_the_warehouse_s_error_reaches_the_user(shop, sql, kind, words):
    with pytest.raises(kind, match=words):
        shop.execute(sql)
    assert not shop.execute("SELECT sum(amount) FROM sales").answer.exact


def test_deep_and_long_queries_are_answered(shop, oracle):
    nested = "SELECT * FROM (" * 150 + "FROM sales" + ")" * 150
    check(shop, oracle, f"SELECT sum(amount) FROM ({nested})")
    values = ", ".join(map(str, range(10_000)))
    sql = f"SELECT count(*) FROM sales WHERE customer_id NOT IN ({values})"
    assert not check(shop, oracle, sql)[0].exact
