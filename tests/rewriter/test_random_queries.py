"""Generated queries against DuckDB's answers."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import check


def _filled(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def _any(*choices):
    return st.sampled_from(choices)


NUMBERS = st.recursive(
    _any("amount", "quantity", "discount", "refund", "balance", "area", "age", "2", "0.5"),
    lambda inner: (
        _filled("({} {} {})", inner, _any("+", "-", "*", "/"), inner)
        | _filled("{}({}, {})", _any("coalesce", "least", "greatest", "nullif"), inner, inner)
        | _filled("{}({})", _any("abs", "round", "floor", "-"), inner)
        | _filled("CASE WHEN paid THEN {} END", inner)
    ),
    max_leaves=3,
)
FILTERS = st.recursive(
    _any("paid", "discount IS NULL", "channel IN ('web', 'shop')", "segment <> 'public'")
    | _any("kind = 'normal'", "sold_at >= '2025-12-31 12:00'", "remark > '4'", "area = age")
    | _filled("{} {} {}", NUMBERS, _any("<", ">=", "<>"), st.integers(0, 60)),
    lambda inner: _filled("({} {} {})", inner, _any("AND", "OR"), inner) | _filled("NOT {}", inner),
    max_leaves=3,
)
AGGREGATES = _filled("{}({})", _any("sum", "avg", "count"), NUMBERS) | st.just("count(*)")
MEASURES = (
    AGGREGATES
    | _filled("{} {} {}", AGGREGATES, _any("+", "-", "/"), AGGREGATES)
    | _filled("{} FILTER ({})", AGGREGATES, FILTERS)
)
KEYS = _any("channel", "paid", "kind", "segment", "year(sold_at)", "area % 2", "quantity > age / 9")


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(KEYS, max_size=2), st.lists(MEASURES, min_size=1, max_size=2), FILTERS)
def test_promises_hold(shop, oracle, keys, measures, condition):
    shop.execute("SET aqua.error = 0.2")
    check(
        shop,
        oracle,
        f"SELECT {', '.join(keys + measures)} "
        "FROM sales JOIN stores USING (store_id) JOIN customers USING (customer_id) "
        f"WHERE {condition} GROUP BY ALL",
    )
