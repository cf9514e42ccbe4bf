"""What tests share. The warehouse's own answer is the oracle."""

import hashlib
import math
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from aqua.comparison import compare

AQUA = Path(sys.executable).with_name("aqua")
ROOT = Path(__file__).parent.parent


def check(connection, oracle, sql, parameters=None):
    """Hold one answer to the promises, and return it with how it compares."""
    cursor = connection.execute(sql, parameters)
    rows, answer = cursor.fetchall(), cursor.answer
    exact = oracle.execute(sql, parameters)
    truth = exact.fetchall()
    assert list(answer.columns) == [(name, str(kind)) for name, kind, *_ in exact.description]
    found = compare(rows, answer.bounds, truth, answer.uncertain_rows)
    assert found.same_rows, (rows[:5], truth[:5])
    assert bool(answer.reason) == (not answer.synopses) <= answer.exact
    if not answer.exact:
        assert {tuple(map(type, row)) for row in rows} == {tuple(map(type, row)) for row in truth}
        assert found.promised <= connection.settings.error * (1 + 1e-9)
        assert found.actual <= 3 * connection.settings.error
        for row, bounds in zip(rows, answer.bounds, strict=True):
            assert not any(
                v < ends[0] or v > ends[1] for v, ends in zip(row, bounds, strict=True) if ends
            )
    return answer, found


def covers(connection, build, queries, seeds=20):
    """Whether every query is estimated from every build, with intervals that hold as promised."""
    truths = [connection.execute(f"{sql} ERROR WITHIN 0%").fetchall() for sql in queries]
    found = []
    for seed in range(seeds):
        connection.execute(f"DROP SYNOPSES; SET aqua.seed = {seed}; {build}")
        for sql, truth in zip(queries, truths, strict=True):
            answer = connection.answer(sql)
            assert answer.reason is None, sql
            found.append(compare(list(answer.rows), answer.bounds, truth, answer.uncertain_rows))
    assert all(one.same_rows and one.actual <= 3 * connection.settings.error for one in found)
    coverage = sum(one.held for one in found) / sum(one.intervals for one in found)
    # Answers from one build move together, so only a few of each count as independent.
    return coverage >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / (5 * seeds))


def cases(path):
    """The statements of a fixture file, which empty lines separate."""
    return [case.strip() for case in path.read_text().split("\n\n")]


def run(*arguments, **options):
    command = [AQUA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@contextmanager
def serving(database, *options):
    """A real server on a free port of loopback. Yields its address."""
    command = [AQUA, "serve", database, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line
            yield line.split()[-1]
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def contents(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in folder.iterdir()}
