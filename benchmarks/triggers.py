"""What tracking costs PostgreSQL's other clients, and whether bounds hold while they write.

Give it the URL of an empty database. It needs pgbench on the PATH.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any

import psycopg

import aqua
from aqua.comparison import compare
from tpch.benchmark import timed

ROWS, ROUNDS, BUILDS, ANSWERS = 1_000_000, 7, 20, 40
_TABLE = """
    CREATE TABLE {} (
        sale_id bigint PRIMARY KEY, day date, store int, customer_id int, channel text,
        amount numeric(9, 2), note text
    )
"""
_ROWS = """
    SELECT i, DATE '2026-01-01' + (i / 40000)::int, i % 10, (random() * 50000)::int,
           (ARRAY['web', 'phone', 'shop'])[i % 3 + 1], round((100 * random())::numeric, 2),
           md5(i::text)
    FROM generate_series({}, {}) AS i
"""
# As pgbench's own script does with branches, it keeps each store's totals, which are the truth.
_SCRIPT = f"""
    \\set id random(1, {ROWS})
    \\set gone random(1, {ROWS})
    \\set more random(1, 200)
    WITH a AS (UPDATE tracked SET amount = amount + :more WHERE sale_id = :id RETURNING store)
    UPDATE totals SET amount = amount + :more FROM a WHERE totals.store = a.store;
    WITH a AS (DELETE FROM tracked WHERE sale_id = :gone RETURNING store, amount)
    UPDATE totals SET amount = totals.amount - a.amount FROM a WHERE totals.store = a.store;
    WITH a AS (
        INSERT INTO tracked VALUES (:gone, '2026-01-09', :more % 10, :more, 'web', :more, '')
        ON CONFLICT DO NOTHING RETURNING store
    ) UPDATE totals SET amount = amount + :more FROM a WHERE totals.store = a.store;
"""
_QUERY = "SELECT store, sum(amount) FROM tracked WHERE store >= {} GROUP BY 1 ORDER BY 1"

_Client = psycopg.Connection[Any]


def _writes(client: _Client) -> dict[str, tuple[Callable[[str], object], int]]:
    """Each with the number of statements by which its time is divided."""
    client.execute(f"CREATE TEMPORARY TABLE staged AS {_ROWS.format(ROWS + 1, 2 * ROWS)}")
    with client.cursor().copy("COPY staged TO STDOUT") as source:
        text = b"".join(source)
    rows = client.execute("TABLE staged LIMIT 100000").fetchall()
    values = ", ".join(["%s"] * len(rows[0]))

    def copy(table: str) -> None:
        with client.cursor().copy(f"COPY {table} FROM STDIN") as sink:
            sink.write(text)

    def batches(size: int, table: str) -> None:
        sql = f"INSERT INTO {table} VALUES {', '.join([f'({values})'] * size)}"
        for at in range(0, len(rows), size):
            client.execute(sql, [value for row in rows[at : at + size] for value in row])

    def singly(sql: str, table: str) -> None:
        for number in range(2_000):
            client.execute(sql.format(table), [number * 499 + 1])

    insert = f"INSERT INTO {{}} VALUES (%s + {ROWS}, '2026-01-09', 1, 2, 'web', 3, 'note')"
    return {
        "COPY of a million rows": (copy, 1),
        "INSERT of a million rows": (
            lambda to: client.execute(f"INSERT INTO {to} TABLE staged"),
            1,
        ),
        "INSERT of 1,000 rows": (partial(batches, 1_000), 100),
        "INSERT of 100 rows": (partial(batches, 100), 1_000),
        "INSERT of a row": (partial(singly, insert), 2_000),
        "UPDATE of a row": (partial(singly, "UPDATE {} SET amount = 5 WHERE sale_id = %s"), 2_000),
    }


def _costs(client: _Client, connection: aqua.Connection) -> None:
    print(f"{'ms':<28}{'without':>10}{'with':>10}{'ratio':>8}")
    for name, (write, statements) in _writes(client).items():
        times: dict[str, list[float]] = {"plain": [], "tracked": []}
        for _ in range(ROUNDS):
            connection.execute("REFRESH SYNOPSES")  # so that the log has room
            for table, found in times.items():
                client.execute(f"VACUUM {table}")
                found.append(timed(partial(write, table))[0] / statements)
                client.execute(f"DELETE FROM {table} WHERE sale_id > {ROWS}")
        plain, tracked = map(median, times.values())
        print(f"{name:<28}{plain:>10,.3f}{tracked:>10,.3f}{tracked / plain:>8.2f}", flush=True)


@contextmanager
def _writers(url: str) -> Iterator[None]:
    with tempfile.NamedTemporaryFile("w") as script:
        print(_SCRIPT, file=script, flush=True)
        options = ["--no-vacuum", "--client=4", "--rate=300", "--time=86400"]
        with subprocess.Popen(["pgbench", *options, "--file", script.name, url]) as process:
            try:
                yield
                if process.poll() is not None:
                    sys.exit("pgbench stopped early")
            finally:
                process.terminate()


def _coverage(client: _Client, connection: aqua.Connection, url: str) -> None:
    """An interval holds if it has the truth both of just before its answer and of just after."""
    client.execute(
        "CREATE TABLE totals AS SELECT store, sum(amount) AS amount FROM tracked GROUP BY 1"
    )

    def truth(first: int) -> list[Any]:
        return client.execute(
            "SELECT * FROM totals WHERE store >= %s ORDER BY 1", [first]
        ).fetchall()

    held, times, start = [], [], truth(0)
    with _writers(url):
        for seed in range(BUILDS):
            connection.execute(f"SET aqua.seed = {seed}; CREATE SYNOPSES ON tracked")
            for number in range(ANSWERS):
                before = truth(first := number % 5)
                answer = connection.answer(_QUERY.format(first))
                after, rows = truth(first), list(answer.rows)
                if not answer.exact:
                    if not compare(rows, answer.bounds, after, []).same_rows:
                        sys.exit("a group is missing")
                    times.append(answer.elapsed_ms)
                    for (_, ends), (_, a), (_, b) in zip(answer.bounds, before, after, strict=True):
                        held.append(
                            ends is not None and ends[0] <= min(a, b) <= max(a, b) <= ends[1]
                        )
    growth = sum(row[1] for row in truth(0)) / sum(row[1] for row in start) - 1
    print(
        f"{len(times)} of {BUILDS * ANSWERS} answers were estimated, in {median(times):.0f} ms. "
        f"{sum(held) / len(held):.1%} of {len(held):,} intervals held. The sums grew {growth:.0%}."
    )


def main(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as client:
        for table in ("plain", "tracked"):
            client.execute(_TABLE.format(table))
            client.execute(f"INSERT INTO {table} {_ROWS.format(1, ROWS)}")
        with aqua.connect(url, background=False, min_gain=0) as connection:
            connection.execute("CREATE SYNOPSES ON tracked")
            _costs(client, connection)
            _coverage(client, connection, url)
            connection.execute("DROP SYNOPSES ON tracked")
        client.execute("DROP TABLE plain, tracked, totals")


if __name__ == "__main__":
    main(*sys.argv[1:])
