"""Writes and queries for the market, and what must hold after any of them."""

import time

import duckdb

import aqua
from aqua.comparison import compare

ERROR = 0.15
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


def answers(connection, twin):
    """Each query's answer, once it has been held against DuckDB's."""
    found = []
    for sql in QUERIES:
        answer = connection.answer(f"{sql} ERROR WITHIN {ERROR}")
        truth = twin.execute(sql).fetchall()
        compared = compare(list(answer.rows), answer.bounds, truth, answer.uncertain_rows)
        assert compared.same_rows, sql
        assert compared.actual <= 3 * ERROR, sql
        found.append(answer)
    return found


def lags(connection):
    return {row[0]: row[7] for row in connection.execute("SHOW SYNOPSES")}


def eventually(condition):
    """For work in the background. The limit is far beyond what it should take."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
