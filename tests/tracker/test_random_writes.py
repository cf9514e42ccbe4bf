"""Random writes of every kind, through Aqua and on DuckDB alone, must come to the same."""

import shutil
from uuid import uuid4

import duckdb
import pyarrow as pa
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import aqua
from tests.tracker.audit import audit
from tests.tracker.market import WRITES, answers, lags, outcome

WRITE = st.tuples(st.sampled_from(WRITES), st.integers(0, 60), st.sampled_from([1, 40, 3000]))


def test_random_writes(markets, tmp_path):
    estimated = []

    class Market(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.path = shutil.copy(markets / "market.duckdb", tmp_path / f"{uuid4().hex}.duckdb")
            self.twin = duckdb.connect(shutil.copy(markets / "plain.duckdb", f"{self.path}.twin"))
            self.open()

        def open(self):
            self.aqua = aqua.connect(self.path, min_gain=0, background=False)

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
            for answer in answers(self.aqua, self.twin):
                assert "stale" not in (answer.reason or "")
                estimated.append(not answer.exact)
            assert audit(self.aqua) == lags(self.aqua).keys()

        def teardown(self):
            self.aqua.close()
            self.twin.close()

    run_state_machine_as_test(
        Market,
        settings=settings(
            max_examples=4,
            stateful_step_count=10,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert sum(estimated) > 0.6 * len(estimated)
