"""A shop, the same on every engine: NULL and unmatched foreign keys, a rare group, a heavy tail."""

from datetime import date

import numpy as np
import pyarrow as pa

CUSTOMERS = 110_000
SAMPLE = "CREATE SYNOPSIS drawn ON sales USING uniform WITH (rate = 0.3)"
TOTALS = "SELECT kind, count(*), sum(amount) FROM sales WHERE kind <> 'staff' GROUP BY 1"


def stores():
    ids = np.arange(12, dtype=np.int32)
    regions = np.array(["North", "East", "South", "West"])[ids % 4]
    return pa.table({"store_id": ids, "region": regions, "area": 50 + ids})


def customers():
    random = np.random.default_rng(1)
    return pa.table(
        {
            "customer_id": np.arange(CUSTOMERS, dtype=np.int32),
            "segment": random.choice(["private", "business", "public"], CUSTOMERS),
        }
    )


def sales(rows, first=0):
    random, ids = np.random.default_rng(first), np.arange(first, first + rows)

    def whole(low, high):
        return random.integers(low, high, rows, np.int32)

    days = whole(0, 365) + (date(2025, 1, 1) - date(1970, 1, 1)).days
    seconds = days.astype(np.int64) * 86_400 + whole(0, 86_400)
    return pa.table(
        {
            "sale_id": ids,
            "day": pa.array(days, pa.date32()),
            "sold_at": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
            "store_id": pa.array(whole(0, 13), mask=whole(0, 20) == 0),
            "customer_id": whole(0, CUSTOMERS),
            "product_id": 2 * (20_000 ** random.random(rows)).astype(np.int32),
            "channel": pa.array(random.choice(["web", "phone", "shop"], rows), mask=ids % 4 == 0),
            "kind": np.where(ids % 50_000 == 7, "staff", "normal"),
            "quantity": whole(1, 10),
            "amount": pa.array(whole(500, 10_000) / 100).cast(pa.decimal128(9, 2)),
            "discount": pa.array(whole(0, 30) / 100, mask=whole(0, 5) == 0),
            "paid": whole(0, 2) == 0,
            "refund": np.where(ids % 70_000 == 11, 5_000_000, whole(0, 10)),
        }
    )
