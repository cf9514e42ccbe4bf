"""EXPLAIN names what would make an exact query fast, and running that does."""

import pytest

import aqua
from tests.support import check


def explained(con, sql):
    return dict(con.execute(f"EXPLAIN {sql}").fetchall())


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("SELECT sum(refund) FROM sales", "outlier"),
        ("SELECT kind, sum(amount) FROM sales GROUP BY 1", 'congressional("kind")'),
        ("SELECT avg(amount) FROM sales WHERE kind = 'staff'", 'congressional("kind")'),
        ("SELECT region, median(total) FROM located GROUP BY 1", "outlier"),
        ("SELECT avg(n) FROM (SELECT count(*) AS n FROM sales GROUP BY customer_id)", "join_key"),
        (
            "SELECT segment, count(*) FROM customers c "
            "WHERE EXISTS (FROM sales WHERE customer_id = c.customer_id AND paid) GROUP BY 1",
            "join_key",
        ),
    ],
)
def test_the_suggestion_works(plain_copy, oracle, sql, kind):
    with aqua.connect(plain_copy, min_gain=0, error=0.1) as con:
        suggestion = explained(con, sql)["suggestion"]
        assert f"USING {kind}" in suggestion
        con.execute(suggestion)
        assert check(con, oracle, sql)[0].reason is None


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(amount) FROM sales",
        "SELECT count(DISTINCT day) FROM sales",
        "SELECT sale_id, sum(amount) FROM sales GROUP BY 1",
        "SELECT sum(amount) FROM sales WHERE quantity > 100",
    ],
)
def test_no_sample_would_help(shop, sql):
    assert "suggestion" not in explained(shop, sql)


def test_a_stale_synopsis(built_copy):
    with aqua.connect(built_copy, min_gain=0) as con:
        con.execute("ALTER TABLE sales DROP note")
        assert explained(con, "SELECT sum(amount) FROM sales")["suggestion"] == "REFRESH SYNOPSES"
