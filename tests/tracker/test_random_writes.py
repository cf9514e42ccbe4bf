"""Random writes of every kind, through Aqua and on DuckDB alone, must come to the same."""

import shutil
from uuid import uuid4

import duckdb
import pyarrow as pa
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import aqua
from aqua.comparison import compare
from tests.tracker.audit import audit

# Each may take $a, a number up to 60, and $n, a number of rows.
WRITES = [
    "INSERT INTO orders FROM made($a * 5000, $n)",
    "INSERT INTO orders SELECT * REPLACE (day + 60 + $a::INT AS day) FROM made(500000, $n)",
    "INSERT INTO orders SELECT * REPLACE ('new ' || $a AS kind) FROM made(0, $n)",
    "INSERT INTO orders SELECT * REPLACE (20000 + $a AS user_id) FROM made(7, $n)",
    "INSERT INTO orders (day, shop_id, amount) VALUES ('2026-02-01', 30 + $a, 1000 * $n)",
    "INSERT INTO orders FROM orders WHERE user_id = $a RETURNING amount",
    "WITH s AS (FROM made($a, $n)) INSERT INTO orders FROM s",
    "DELETE FROM orders WHERE day = DATE '2026-01-01' + $a::INT",
    "DELETE FROM orders WHERE user_id IN ($a, 20000 + $a) OR kind = 'new ' || $a RETURNING kind",
    "DELETE FROM orders WHERE user_id IS NULL AND shop_id = $a",
    "DELETE FROM orders o USING shops s WHERE o.shop_id = s.shop_id AND s.area = $a AND weight = 1",
    "UPDATE orders SET amount = amount * 3 WHERE user_id BETWEEN $a AND $a + $n // 100",
    "UPDATE orders SET kind = 'gift', weight = -weight WHERE shop_id = $a RETURNING day",
    "UPDATE orders SET user_id = s.area FROM shops s WHERE s.shop_id = user_id AND area = $a",
    "UPDATE shops SET area = area + 1, city_id = (city_id + 1) % 10 WHERE shop_id = $a",
    "INSERT INTO shops VALUES (30 + $a, $a % 9, 5)",
    "DELETE FROM shops WHERE area = 5 OR shop_id = $a",
    "INSERT INTO cities SELECT 8, 'Land ' || $a WHERE 8 NOT IN (SELECT city_id FROM cities)",
    "UPDATE cities SET country = 'Land ' || $a % 5 WHERE city_id = $a % 8",
    "INSERT INTO accounts VALUES (5990 + $a, 'a', $n)",
    "INSERT OR IGNORE INTO accounts SELECT i + 100 * $a, 'b', 60 FROM range($n) t(i)",
    "INSERT OR REPLACE INTO accounts SELECT i + 100 * $a, 'b', 61 FROM range($n) t(i)",
    "INSERT INTO accounts FROM staged ON CONFLICT DO UPDATE SET balance = excluded.balance + $a",
    "UPDATE accounts SET account_id = account_id + 100000 WHERE account_id % 1000 = $a",
    """MERGE INTO accounts a USING staged s USING (account_id)
       WHEN MATCHED AND a.account_id % 7 = $a % 7 THEN DELETE
       WHEN MATCHED THEN UPDATE SET balance = $n WHEN NOT MATCHED THEN INSERT BY NAME""",
    "INSERT INTO tickets FROM tickets WHERE ticket_id BETWEEN $a AND $a + $n // 10",
    "UPDATE tickets SET seats = 3, ticket_id = nullif(ticket_id, $a) WHERE ticket_id % 61 = $a",
    "DELETE FROM tickets WHERE ticket_id < 6 * $a OR ticket_id IS NULL",
    "TRUNCATE accounts",
    "CHECKPOINT",
]
QUERIES = [
    "SELECT kind, count(*), sum(amount) FROM orders GROUP BY 1",
    "SELECT date_trunc('month', placed_at), avg(amount) FROM orders GROUP BY 1",
    """SELECT country, sum(weight)
       FROM orders JOIN shops USING (shop_id) JOIN cities USING (city_id) GROUP BY 1""",
    "SELECT kind, count(DISTINCT user_id) FROM orders WHERE day < '2026-02-10' GROUP BY 1",
    "SELECT count(DISTINCT user_id) FROM orders WHERE amount > 20",
    "SELECT shop_id, count(*) FROM orders GROUP BY 1",
    "SELECT count(*) FROM orders WHERE user_id = 20003",
    "SELECT avg(balance) FROM accounts",
    "SELECT sum(seats) FROM tickets",
]
WRITE = st.tuples(st.sampled_from(WRITES), st.integers(0, 60), st.sampled_from([1, 40, 3000]))


def outcome(connection, write):
    sql, a, n = write
    parameters = {name: value for name, value in (("a", a), ("n", n)) if f"${name}" in sql}
    try:
        cursor = connection.execute(sql, parameters or None)
    except (aqua.Error, duckdb.Error) as error:
        return str(error)
    return (
        cursor.rowcount,
        [one[0] for one in cursor.description],
        sorted(map(repr, cursor.fetchall())),
    )


def test_random_writes(markets, tmp_path):
    estimated, followed = [], []

    class Market(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.path = shutil.copy(markets / "market.duckdb", tmp_path / f"{uuid4().hex}.duckdb")
            self.twin = duckdb.connect(shutil.copy(markets / "plain.duckdb", f"{self.path}.twin"))
            self.open()

        def open(self):
            self.aqua = aqua.connect(self.path, min_gain=0, error=0.15, background=False)

        def both(self, write):
            assert outcome(self.aqua, write) == outcome(self.twin, write)

        @rule(writes=st.lists(WRITE, min_size=1, max_size=4))
        def write(self, writes):
            for one in writes:
                self.both(one)

        @rule(
            writes=st.lists(WRITE, min_size=1, max_size=4),
            end=st.sampled_from(["COMMIT", "COMMIT", "ROLLBACK"]),
        )
        def transaction(self, writes, end):
            for one in [
                ("BEGIN", 0, 0),
                *writes,
                ("SELECT count(*), sum(amount) FROM orders", 0, 0),
                (end, 0, 0),
            ]:
                self.both(one)

        @rule(first=st.integers(0, 10**6), way=st.sampled_from(["arrow", "copy", "many"]))
        def load(self, first, way):
            rows = self.twin.execute("FROM made(?, 30)", [first]).to_arrow_table()
            self.twin.execute("INSERT INTO orders FROM made(?, 30)", [first])
            if way == "arrow":
                assert self.aqua.append("orders", pa.table(rows)) == 30
            elif way == "copy":
                self.twin.execute(f"COPY (FROM made({first}, 30)) TO '{tmp_path}/rows.csv'")
                assert self.aqua.execute(f"COPY orders FROM '{tmp_path}/rows.csv'").rowcount == 30
            else:
                each = [[*row.values()] for row in rows.to_pylist()]
                self.aqua.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?)", each)

        @rule(write=WRITE, between_runs=st.booleans())
        def write_elsewhere(self, write, between_runs):
            if between_runs:
                self.aqua.close()
            with duckdb.connect(self.path) as other:
                assert outcome(other, write) == outcome(self.twin, write)
            if between_runs:
                self.open()
            self.aqua.execute("REFRESH SYNOPSES")

        @invariant()
        def answers_and_synopses_are_right(self):
            for sql in QUERIES:
                answer, truth = self.aqua.answer(sql), self.twin.execute(sql).fetchall()
                found = compare(list(answer.rows), answer.bounds, truth, answer.uncertain_rows)
                assert found.same_rows, sql
                assert found.actual <= 3 * 0.15, sql
                assert "stale" not in (answer.reason or ""), answer.reason
                estimated.append(not answer.exact)
            followed.append(
                audit(self.aqua) == {row[0] for row in self.aqua.execute("SHOW SYNOPSES")}
            )

        def teardown(self):
            self.aqua.close()
            self.twin.close()

    run_state_machine_as_test(
        Market,
        settings=settings(
            max_examples=6,
            stateful_step_count=10,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert sum(estimated) > 0.6 * len(estimated)
    assert all(followed)
