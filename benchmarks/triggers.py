"""What tracking costs PostgreSQL's other clients, and whether bounds hold while they write.

Give it the URL of an empty database. It needs pgbench on the PATH.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import psycopg

import aqua
from aqua.comparison import compare

ROWS, SINGLES, ROUNDS, BUILDS, ANSWERS = 1_000_000, 2_000, 5, 20, 20
_TABLE = """
    CREATE TABLE tracked (
        sale_id bigint PRIMARY KEY, day date, store int, customer_id int, channel text,
        amount numeric(9, 2), note text
    )
"""
_ROWS = """
    SELECT i, DATE '2026-01-01' + (i / 40000)::int, i % 10, (random() * 50000)::int,
           (ARRAY['web', 'phone', 'shop'])[i % 3 + 1], round((100 * random())::numeric, 2),
           md5((i % 1000)::text)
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
_SAMPLE = "CREATE SYNOPSIS drawn{} ON tracked USING uniform WITH (rate = 0.05)"
_QUERY = "SELECT store, sum(amount) FROM tracked WHERE store >= {} GROUP BY 1 ORDER BY 1"

_Client = psycopg.Connection[Any]


def _writes(client: _Client) -> dict[str, list[str] | bytes]:
    """Each is statements, or the text for a COPY."""
    client.execute("CREATE TEMPORARY TABLE staged (LIKE tracked)")
    client.execute(f"INSERT INTO staged {_ROWS.format(ROWS + 1, 2 * ROWS)}")
    with client.cursor().copy("COPY staged TO STDOUT") as source:
        text = b"".join(source)
    spelt = """
        SELECT format('(%s, %L, %s, %s, %L, %s, %L)', sale_id, day, store, customer_id, channel,
                      amount, note)
        FROM staged LIMIT 100000
    """
    rows = [row for (row,) in client.execute(spelt)]

    def inserts(size: int, count: int) -> list[str]:
        lists = (", ".join(rows[at * size : (at + 1) * size]) for at in range(count))
        return [f"INSERT INTO tracked VALUES {one}" for one in lists]

    updates = [f"UPDATE tracked SET amount = 5 WHERE sale_id = {n + 1}" for n in range(SINGLES)]
    return {
        "COPY of a million rows": text,
        "INSERT of a million rows": ["INSERT INTO tracked TABLE staged"],
        "INSERT of 1,000 rows": inserts(1_000, 100),
        "INSERT of 100 rows": inserts(100, 1_000),
        "INSERT of a row": inserts(1, SINGLES),
        "UPDATE of a row": updates,
    }


def _milliseconds(client: _Client, write: list[str] | bytes) -> float:
    """For each statement."""
    start = time.perf_counter()
    if isinstance(write, bytes):
        with client.cursor().copy("COPY tracked FROM STDIN") as sink:
            sink.write(write)
    else:
        for sql in write:
            client.execute(sql)
    return 1000 * (time.perf_counter() - start) / (1 if isinstance(write, bytes) else len(write))


def _fill(client: _Client, connection: aqua.Connection, rows: int, *, tracked: bool) -> None:
    connection.execute("DROP SYNOPSES")
    client.execute(f"TRUNCATE tracked; INSERT INTO tracked {_ROWS.format(1, rows)}")
    if tracked:
        connection.execute(_SAMPLE.format(0))


def _costs(client: _Client, connection: aqua.Connection) -> None:
    """Commits do not wait for the disk, which would hide the cost."""
    client.execute("SET synchronous_commit = off")
    print(f"{'ms':<28}{'without':>10}{'with':>10}{'ratio':>8}")
    for name, write in _writes(client).items():
        times: dict[bool, list[float]] = {False: [], True: []}
        for is_tracked in [*times] * ROUNDS:
            _fill(client, connection, SINGLES, tracked=is_tracked)
            times[is_tracked].append(_milliseconds(client, write))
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
        for seed in range(1, BUILDS + 1):
            connection.execute(f"SET aqua.seed = {seed}; {_SAMPLE.format(seed)}")
            connection.execute(f"DROP SYNOPSIS drawn{seed - 1}")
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
        client.execute(_TABLE)
        with aqua.connect(url, background=False, min_gain=0) as connection:
            _costs(client, connection)
            _fill(client, connection, ROWS, tracked=True)
            _coverage(client, connection, url)
            connection.execute("DROP SYNOPSES")
        client.execute("DROP TABLE tracked, totals")


if __name__ == "__main__":
    main(*sys.argv[1:])
