"""What writes cost with synopses to keep, beside the same writes on a table that has none."""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import pyarrow as pa

import aqua
from tpch.benchmark import timed

ROWS, BATCHES, SINGLES = 3_000_000, 27, 300
_ROWS = """
    SELECT i AS sale_id, DATE '2026-01-01' + (i // 40000)::INT AS day,
           (hash(i, 1) % 200)::INT AS store_id, (hash(i, 2) % 500000)::INT AS customer_id,
           ['web', 'phone', 'shop'][(hash(i, 3) % 3)::INT + 1] AS channel,
           (1 + hash(i, 4) % 9)::INT AS quantity,
           (hash(i, 5) % 10000 / 100)::DECIMAL(9, 2) AS amount,
           md5(i::TEXT) AS note
    FROM range(?, ?) t(i)
"""
_STORES = "SELECT i::INT AS store_id, 'Region ' || i % 5 AS region FROM range(200) t(i)"
_QUERY = "SELECT region, sum(amount) FROM sales JOIN stores USING (store_id) GROUP BY 1"


def _rows(first: int, count: int) -> pa.Table:
    return pa.table(duckdb.sql(_ROWS, params=[first, first + count]))


def _measure(path: Path, *, has_synopses: bool) -> dict[str, float]:
    with aqua.connect(path, create=True, background=False) as connection:

        def ask() -> float:
            return median(timed(partial(connection.answer, _QUERY))[0] for _ in range(99))

        def append(first: int, batches: int, rows: int) -> float:
            each = (_rows(first + number * rows, rows) for number in range(batches))
            ms = sum(timed(partial(connection.append, "sales", batch))[0] for batch in each)
            return ms + timed(partial(connection.execute, "REFRESH SYNOPSES; CHECKPOINT"))[0]

        connection.execute(f"CREATE TABLE stores AS {_STORES}")
        connection.execute(f"CREATE TABLE sales AS {_ROWS}", [0, ROWS])
        connection.execute("CREATE SYNOPSES" if has_synopses else "CHECKPOINT")
        found = {"a query": ask(), "a million rows": append(ROWS, 1, 10**6)}
        found["100 batches of 10,000"] = append(ROWS + 10**6, 100, 10**4)
        found["growing tenfold"] = append(ROWS + 2 * 10**6, BATCHES - 2, 10**6)
        found["the query afterwards"] = ask()
        insert = partial(connection.execute, "INSERT INTO sales VALUES (?, ?, ?, ?, ?, ?, ?, ?)")
        singles = [[*row.values()] for row in _rows(10 * ROWS, SINGLES).to_pylist()]
        found["one row"] = median(timed(partial(insert, row))[0] for row in singles)
        connection.execute("REFRESH SYNOPSES; CHECKPOINT")
        found["MB of synopses"] = sum(row[4] for row in connection.execute("SHOW SYNOPSES")) / 1e6
    return found | {"MB of file": path.stat().st_size / 1e6}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain = _measure(Path(folder, "plain.duckdb"), has_synopses=False)
        kept = _measure(Path(folder, "kept.duckdb"), has_synopses=True)
    print(f"{'ms':<24}{'without':>10}{'with':>10}")
    for name in plain:
        print(f"{name:<24}{plain[name]:>10,.1f}{kept[name]:>10,.1f}")


if __name__ == "__main__":
    main()
