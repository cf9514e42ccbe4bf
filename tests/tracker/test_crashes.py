"""A process is killed at random moments. `--kills 200` makes a longer run of it."""

import multiprocessing
import random
import time

import aqua
from tests.tracker.audit import audit
from tests.tracker.market import WRITES, answers, outcome

TABLES = ("orders", "shops", "cities", "accounts", "tickets")
OWN = [
    "REFRESH SYNOPSES",
    "SELECT sum(amount) FROM orders",
    "DROP SYNOPSIS IF EXISTS extra; CREATE SYNOPSIS extra ON orders USING outlier",
]


def work(path, steps, pipe):
    with aqua.connect(path, min_gain=0) as connection:
        for step in steps:
            pipe.send(None)
            outcome(connection, step)
        pipe.send(None)


def contents(connection):
    queries = (f"SELECT count(*), sum(hash(t)) FROM {name} t" for name in TABLES)
    return [connection.execute(sql).fetchall() for sql in queries]


def test_no_committed_row_is_lost_and_no_answer_is_wrong(market_file, twin, request):
    chance, processes, followed = random.Random(5), multiprocessing.get_context("forkserver"), 0
    processes.set_forkserver_preload(["aqua.session", __name__])
    for kill in range(kills := request.config.getoption("--kills")):
        texts = [chance.choice(OWN if chance.random() < 0.4 else WRITES) for _ in range(40)]
        steps = [(sql, chance.randrange(60), chance.choice([1, 40, 600])) for sql in texts]
        ours, theirs = processes.Pipe()
        process = processes.Process(target=work, args=(market_file, steps, theirs))
        process.start()
        theirs.close()
        begun = chance.randint(1, 6)
        for _ in range(begun):
            ours.recv()
        time.sleep(chance.uniform(0, 0.6) ** 2)
        process.kill()
        process.join()
        try:
            while ours.recv() is None:
                begun += 1
        except EOFError:
            *acknowledged, unsure = steps[:begun]

        for step in acknowledged:
            if step[0] not in OWN:
                outcome(twin, step)
        with aqua.connect(
            market_file, min_gain=0, error=0, read_only=kill % 2 == 0, background=False
        ) as con:
            if contents(con) != contents(twin):
                outcome(twin, unsure)
            assert contents(con) == contents(twin)
            followed += not answers(con, twin)[0].exact
            audit(con)
            if kill % 2:
                con.execute("REFRESH SYNOPSES")
    assert followed >= kills / 4
