"""Aggregates over the rows of a UNION ALL, whose branches may be sampled alike or apart."""

import pytest

from tests.support import covers

PART = "SELECT i + {} AS id, i % 3 AS k, 1 + hash(i) % 100 AS x FROM range(110000) t(i)"
VIEW = "CREATE VIEW everything AS " + " UNION ALL ".join(f"FROM {name}" for name in "abc")
BUILD = "; ".join(
    f"CREATE SYNOPSIS of_{name} ON {name} USING uniform WITH (rate = {rate})"
    for name, rate in zip("abc", (0.1, 0.13, 0.2), strict=True)
)


def _create(connection, step):
    for number, name in enumerate("abc"):
        connection.execute(f"CREATE TABLE {name} AS {PART.format(number * step)}")
    connection.execute(VIEW)


@pytest.mark.parametrize("step", [0, 110_000], ids=["same keys", "other keys"])
def test_bounds_hold(memory, step):
    _create(memory, step)
    queries = [
        "SELECT k, count(*), sum(x), avg(x) FROM everything GROUP BY k",
        "SELECT sum(x) FROM (FROM a UNION ALL FROM a UNION ALL FROM a UNION ALL FROM a)",
    ]
    assert covers(memory, BUILD, queries, seeds=12)


def test_branches_with_other_keys_need_no_more_rows_than_one_table(memory):
    _create(memory, 110_000)
    memory.execute(BUILD)
    answer = memory.answer("SELECT count(*) FROM everything ERROR WITHIN 1.3%")
    assert answer.synopses == ["of_a", "of_b", "of_c"]


def test_a_changed_branch_is_read_whole(memory):
    _create(memory, 110_000)
    memory.execute(f"{BUILD}; ALTER TABLE c ALTER x TYPE INT USING 1000")
    answer = memory.answer("SELECT avg(x) FROM everything")
    [[(low, high)]] = answer.bounds
    assert answer.synopses == ["of_a", "of_b"]
    assert low < (1000 + 2 * 50.5) / 3 < high


def test_a_key_that_every_branch_lacks(memory):
    _create(memory, 110_000)
    for name in "abc":
        assert memory.answer("FROM everything WHERE id = -1").synopses == []
        memory.execute(f"CREATE SYNOPSIS {name} ON {name} USING bloom(id)")
    sql = "SELECT count(*) FROM everything WHERE id = ?"
    for key, count, names in ((-1, 0, ["a", "b", "c"]), (300_000, 1, [])):
        cursor = memory.execute(sql, [key])
        assert (cursor.fetchall(), cursor.answer.synopses) == ([(count,)], names)
