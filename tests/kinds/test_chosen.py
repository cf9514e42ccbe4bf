"""What CREATE SYNOPSES adds for single columns."""

import duckdb

import aqua
from tests.support import check

VISITS = """
    CREATE TABLE visits AS
    SELECT i AS visit_id, hash(i) AS order_no, hash(i, 1) % 150000 AS user_id,
           floor(pow(100000, hash(i, 2) % 1000003 / 1000003))::INT AS page_id,
           hash(i, 3) % 1000000 AS cents, md5(i::TEXT) || md5((-i)::TEXT) || sha256(i::TEXT) AS note
    FROM range(1000000) t(i)
"""


def test_each_kind_is_added_where_it_pays(tmp_path):
    with aqua.connect(tmp_path / "visits.duckdb", create=True, min_gain=0) as connection:
        built = connection.execute(f"{VISITS}; CREATE SYNOPSES BUDGET 20%").fetchall()
        assert not [name for name, *_ in built if name.endswith(("cents", "note", "visit_id"))]
        oracle = duckdb.connect().execute(VISITS)
        for sql, name in [
            ("SELECT count(DISTINCT user_id) FROM visits WHERE cents < 400000", "distinct_user_id"),
            ("SELECT count(*) FROM visits WHERE page_id = 500", "count_min_page_id"),
        ]:
            assert check(connection, oracle, sql)[0].synopses == [f"visits_{name}"]
        assert connection.answer("FROM visits WHERE order_no = 5").synopses
