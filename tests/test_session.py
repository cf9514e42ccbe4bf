"""Targets, settings, bounds as columns and EXPLAIN."""

from decimal import Decimal

import pytest

import aqua

TOTAL = "SELECT sum(amount) FROM sales"


def width(cursor):
    [(value,)], [((low, high),)] = cursor.fetchall(), cursor.answer.bounds
    return (high - low) / 2 / value


def test_an_answer_describes_itself(shop):
    cursor = shop.execute("SELECT paid, sum(amount) FROM sales GROUP BY 1")
    answer = cursor.answer
    assert (answer.exact, answer.confidence, answer.reason) == (False, 0.95, None)
    assert answer.synopses == ["sales_sample"]
    assert (answer.uncertain_rows, answer.max_missing_group, answer.ignored_rows) == ([], 0, 0)
    for (_, value), (key, (low, high)) in zip(cursor.fetchall(), answer.bounds, strict=True):
        assert key is None
        assert low < value < high
        assert isinstance(low, Decimal)


@pytest.mark.parametrize("clause", ["ERROR WITHIN 1%", "error within 1 %;", "ERROR WITHIN .01"])
def test_a_target_for_one_statement(shop, clause):
    assert width(shop.execute(f"{TOTAL} {clause}")) <= 0.01 < width(shop.execute(TOTAL))


def test_a_target_of_zero_is_exact(shop, oracle):
    cursor = shop.execute(f"{TOTAL} ERROR WITHIN 0%")
    assert cursor.answer.exact
    assert cursor.fetchall() == oracle.execute(TOTAL).fetchall()


def test_more_confidence_is_wider(shop):
    cursor = shop.execute(f"{TOTAL} ERROR WITHIN 5% AT CONFIDENCE 99.9%")
    assert cursor.answer.confidence == 0.999
    assert width(cursor) > 1.5 * float(width(shop.execute(TOTAL)))


def test_settings_belong_to_one_connection(shop, built_shop):
    shop.execute("set AQUA.Error to 0.0001")
    assert shop.execute(TOTAL).answer.exact
    with aqua.connect(built_shop, read_only=True, min_gain=0) as other:
        assert not other.execute(TOTAL).answer.exact
    shop.execute("RESET aqua.error")
    assert not shop.execute(TOTAL).answer.exact


def test_min_gain(shop):
    shop.execute("SET aqua.min_gain = 1000")
    assert "min_gain" in shop.execute(TOTAL).answer.reason


@pytest.mark.parametrize(
    "statement",
    [
        "SET aqua.error = -1",
        "SET aqua.error = 5",
        "SET aqua.error = 'nan'",
        "SET aqua.confidence = 1",
        "SET aqua.min_gain = 'fast'",
        "SET aqua.seed = 1.5",
        "SET aqua.groups = 'some'",
        "SET aqua.eror = 0.1",
        "SET aqua.error = 0.2; SET aqua.confidence = 0",
        f"{TOTAL} ERROR WITHIN 120%",
        f"{TOTAL} ERROR WITHIN 5% AT CONFIDENCE 100%",
    ],
)
def test_an_impossible_setting_changes_nothing(shop, statement):
    before = shop.settings
    with pytest.raises(aqua.ProgrammingError, match=r"must be|no setting"):
        shop.execute(statement)
    assert shop.settings == before


def test_bounds_as_columns(shop):
    cursor = shop.execute(
        "SELECT sum(amount) AS s, lower_bound(s), UPPER_BOUND(sum(amount)), "
        "upper_bound(avg(quantity)) - lower_bound(avg(quantity)) FROM sales"
    )
    [(_, low, high, spread)] = cursor.fetchall()
    assert cursor.answer.bounds == [((low, high), None, None, None)]
    assert 0 < spread < 0.5


def test_an_exact_value_is_its_own_bound(shop):
    sql = "SELECT max(amount), lower_bound(max(amount)), upper_bound(max(amount)) FROM sales"
    assert shop.execute(sql).fetchall() == [(Decimal("99.99"),) * 3]


def test_explain_shows_sql_that_runs(shop):
    plan = dict(shop.execute(f"EXPLAIN {TOTAL}").fetchall())
    assert (plan["answer"], plan["synopsis"]) == ("estimated", "sales_sample")
    [(_, total, _)], [(estimate,)] = shop.execute(plan["sql"]), shop.execute(TOTAL)
    assert total == pytest.approx(float(estimate))


def test_explain_says_why_exact(shop):
    plan = dict(shop.execute(f"EXPLAIN {TOTAL} ERROR WITHIN 0.01%").fetchall())
    assert plan["answer"] == "exact"
    assert "too small" in plan["reason"]


def test_answers_are_steady_whatever_came_between(shop):
    def ask(limit):
        cursor = shop.execute("SELECT count(*) FROM sales WHERE customer_id < ?", [limit])
        return cursor.fetchall(), cursor.answer.bounds

    first = {limit: ask(limit) for limit in (120_000, 5_000, 4_000, 6_000, 100, 60_000)}
    assert {limit: ask(limit) for limit in sorted(first)} == first


@pytest.mark.parametrize(
    "write",
    [
        f"CREATE TABLE kept AS {TOTAL}",
        f"CREATE TABLE kept (s DECIMAL(38, 2)); INSERT INTO kept {TOTAL}",
        f"CREATE TABLE kept (s DECIMAL(38, 2)); WITH t AS ({TOTAL}) INSERT INTO kept FROM t",
        f"COPY ({TOTAL}) TO '{{0}}'; CREATE TABLE kept AS FROM '{{0}}'",
    ],
)
def test_writes_use_exact_values(built_copy, oracle, write):
    with aqua.connect(built_copy, min_gain=0) as con:
        con.execute(write.format(built_copy.with_suffix(".parquet")))
        assert con.execute("FROM kept").fetchall() == oracle.execute(TOTAL).fetchall()
