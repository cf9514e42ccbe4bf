"""Random small warehouses and queries, held against DuckDB.

The sample has most of the rows and the target is loose, so that even tiny tables are estimated,
and a rewrite that changes a query's meaning shows as a wrong group or a far-off cell.
"""

import duckdb
from hypothesis import given, settings
from hypothesis import strategies as st

import aqua
from tests.support import check

KEY_TYPES = ["INT", "BIGINT", "TEXT", "DECIMAL(9, 1)"]
NUMBER_TYPES = ["INT", "DOUBLE", "DECIMAL(12, 3)", "HUGEINT"]
VALUES = ["1 + {0} % 50", "{0} % 50 - 10", "pow(1.1, {0} % 60)", "if({0} % 9 = 0, 100, 0)"]
SAMPLES = ["uniform", "outlier", "congressional(g, k)", "congressional(k)", "join_key(k)"]

SOURCES = [
    "f",
    "f JOIN d USING (k)",
    "f LEFT JOIN d USING (k)",
    "f LEFT JOIN d ON f.k = d.k AND d.tag <> 'a'",
    "d, f",
    "f LEFT JOIN d USING (k) JOIN e USING (tag)",
    "f LEFT JOIN d USING (k) LEFT JOIN e USING (tag)",
]
FILTERS = ["true", "x > 3", "g = 1 OR g IS NULL", "f.k IN (SELECT k FROM d WHERE tag = 'b')"]
FILTERS += ["NOT EXISTS (FROM d AS o WHERE o.k = f.k)", "f.k NOT IN (SELECT k FROM d)"]
AGGREGATES = ["count(*)", "count(x)", "sum(x)", "avg(x)", "median(x)", "stddev(x)"]
AGGREGATES += ["sum(x) FILTER (g = 1) + count(*)", "coalesce(sum(x), 0) / count(*)"]
FORMS = [
    "SELECT {value} FROM {source} WHERE {test}",
    "SELECT {key}, {value} FROM {source} WHERE {test} GROUP BY 1",
    "SELECT {key}, grouping({key}), {value} FROM {source} WHERE {test} GROUP BY ROLLUP ({key})",
    "SELECT {key}, {value} FROM {source} WHERE {test} GROUP BY 1 HAVING count(*) > 1800",
    "SELECT {key}, {value} FROM {source} WHERE {test} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2",
    "SELECT {key}, sum({value}) OVER (ORDER BY {key}) FROM {source} WHERE {test} GROUP BY 1",
    "SELECT avg(v) FROM (SELECT {value} AS v FROM {source} WHERE {test} GROUP BY {key})",
    "SELECT 'a', {value} FROM {source} UNION ALL SELECT 'b', {value} FROM {source} WHERE {test}",
]


@st.composite
def warehouses(draw):
    def nullable(value, salt):
        return f"if(hash(i, {salt}) % 10 < {draw(st.sampled_from([0, 0, 1, 6]))}, NULL, {value})"

    key, number = draw(st.sampled_from(KEY_TYPES)), draw(st.sampled_from(NUMBER_TYPES))
    value = draw(st.sampled_from(VALUES)).format("(hash(hash(i)) % 99991)::INT")
    group = draw(st.sampled_from(["i % 3", "if(i = 7, 5, i % 2)", "if(i % 200 = 0, 2, 1)"]))
    keys, listed, distinct = (draw(st.sampled_from(n)) for n in ([6, 400], [4, 400], [3, 1000]))
    return f"""
        CREATE TABLE f AS
        SELECT ({nullable(f"hash(i) % {keys}", 1)})::{key} AS k, {nullable(group, 2)} AS g,
               ({nullable(value, 3)})::{number} AS x
        FROM range(12000) r(i);
        CREATE TABLE d AS
        SELECT ({nullable(f"i % {distinct}", 4)})::{key} AS k,
               {nullable("chr(97 + i::INT % 3)", 5)} AS tag
        FROM range({listed}) r(i);
        CREATE TABLE e AS FROM (VALUES ('a', 1), ('b', 2), ('z', 3)) AS v(tag, rank)
    """


@st.composite
def queries(draw):
    source = draw(st.sampled_from(SOURCES))
    keys = ["g", "g % 2", *["d.tag"] * ("d" in source), *["e.rank"] * ("JOIN e" in source)]
    return draw(st.sampled_from(FORMS)).format(
        source=source,
        key=draw(st.sampled_from(keys)),
        value=draw(st.sampled_from(AGGREGATES)),
        test=draw(st.sampled_from(FILTERS)),
    )


def test_promises_hold():
    exact = []

    @settings(max_examples=40)
    @given(warehouses(), st.sampled_from(SAMPLES), st.lists(queries(), min_size=8, max_size=8))
    def compare(tables, sample, statements):
        with aqua.connect(min_gain=0, error=0.25) as con, duckdb.connect() as oracle:
            oracle.execute(tables)
            con.execute(f"{tables}; CREATE SYNOPSIS s ON f USING {sample} WITH (rate = 0.6)")
            exact.extend(check(con, oracle, sql)[0].exact for sql in statements)

    compare()
    assert exact.count(False) > len(exact) / 3
