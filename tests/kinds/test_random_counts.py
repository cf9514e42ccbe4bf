"""Generated queries for distinct samples and sketches, against DuckDB's answers."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import check

SYNOPSES = """
    CREATE SYNOPSIS rows ON events USING uniform WITH (rate = 0.1);
    CREATE SYNOPSIS users ON events USING distinct(user_id) WITH (rate = 0.1);
    CREATE SYNOPSIS daily ON events USING hll(product_id) BY (day, place_id);
    CREATE SYNOPSIS products ON events USING count_min(product_id) WITH (heavy = 30);
    CREATE SYNOPSIS ids ON events USING bloom(event_id)
"""
SOURCES = st.sampled_from(
    [
        "located",
        "events LEFT JOIN (FROM places WHERE place_id > 0) USING (place_id)",
        "(FROM events WHERE amount > 50 UNION ALL FROM events WHERE place_id = 1) "
        "JOIN places USING (place_id)",
    ]
)
FILTERS = st.sampled_from(
    [
        *("day >= '2026-02-15'", "region = 'EU'", "region IS NULL", "amount < 30", "false"),
        *("user_id IS NULL", "user_id < 9", "product_id IN (1, 45)", "product_id IS NOT NULL"),
        *("event_id = 3", "place_id IN (SELECT place_id FROM places WHERE region = 'US')"),
    ]
)
DISTINCT = st.sampled_from(["count(DISTINCT user_id)", "count(DISTINCT product_id)"])
AGGREGATES = (
    DISTINCT
    | st.sampled_from(["count(*)", "avg(amount)", "count(DISTINCT event_id)"])
    | st.builds("{} FILTER ({})".format, DISTINCT, FILTERS)
)
MEASURES = AGGREGATES | st.builds("{} {} {}".format, AGGREGATES, st.sampled_from("+/"), AGGREGATES)
KEYS = st.sampled_from(["region", "month(day)", "place_id", "amount > 50", "product_id < 3"])
ENDINGS = st.sampled_from(["", "ORDER BY ALL", "HAVING count(DISTINCT user_id) > 20000"])


@settings(max_examples=200)
@given(
    st.lists(KEYS, max_size=2, unique=True),
    st.lists(MEASURES, min_size=1, max_size=2),
    SOURCES,
    st.lists(FILTERS, max_size=2),
    ENDINGS,
)
def test_promises_hold(events, truth, keys, measures, source, filters, ending):
    events.execute("SET aqua.error = 0.2")
    where = " AND ".join(["true", *filters])
    outputs = ", ".join(keys + measures)
    check(events, truth, f"SELECT {outputs} FROM {source} WHERE {where} GROUP BY ALL {ending}")
