"""aqua calibrate"""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing

import click

import aqua
from aqua.cli import options
from aqua.settings import Settings
from aqua.warehouse import adapter_for, is_address
from aqua.warehouse.model import Access
from calibration import report, trials
from calibration.workload import AGGREGATES, SHAPES, Workload


def _among(known: Collection[str], text: str | None) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")] if text else list(known)
    if not set(names) <= set(known):
        raise click.BadParameter(f"{text!r} is not a list from: {', '.join(known)}")
    return names


@click.command()
@options.database
@click.option("--queries", default=200, show_default=True, type=click.IntRange(1))
@click.option("--error", default="2%,5%,10%", show_default=True, help="The targets.")
@click.option(
    "--aggregates", callback=lambda _, __, text: _among(AGGREGATES, text), help="Such as count,sum."
)
@click.option(
    "--shapes", callback=lambda _, __, text: _among(SHAPES, text), help="Such as total,top-k."
)
@click.option(
    "--builds",
    default=0,
    type=click.IntRange(0),
    help="Build synopses so many times, in a copy.  [default: use those there]",
)
@click.option("--min-gain", default="0", show_default=True)
@click.option("--seed", default=0, show_default=True, help="For the queries and the builds.")
@options.output_format
def calibrate(
    db: str,
    queries: int,
    error: str,
    aggregates: list[str],
    shapes: list[str],
    builds: int,
    min_gain: str,
    seed: int,
    output_format: str,
) -> None:
    """Run generated queries on DB, and report how often the bounds hold."""
    if builds and is_address(db):
        raise click.UsageError("--builds works on a copy, which can only be made of a file")
    targets = [Settings().changed(error=text).error for text in error.split(",")]
    gain = Settings().changed(min_gain=min_gain).min_gain
    with closing(adapter_for(db).open(db, Access.READ)) as warehouse:
        options.progress(f"Running {queries:,} queries exactly")
        workload = Workload(warehouse, seed)
        truths = [
            trials.establish(warehouse, workload.draw(aggregates, shapes)) for _ in range(queries)
        ]
    found = [
        trials.attempt(connection, truth, target)
        for connection in _connections(db, range(seed, seed + builds), gain)
        for target in targets
        for truth in truths
    ]
    report.write(list(report.lines(found)), output_format)
    if wrong := next(
        (one for one in found if one.comparison and not one.comparison.same_rows), None
    ):
        raise click.ClickException(f"the rows differ from the warehouse's for {wrong.truth.sql}")


def _connections(db: str, seeds: range, min_gain: float) -> Iterator[aqua.Connection]:
    if not seeds:
        with aqua.connect(db, read_only=True, min_gain=min_gain) as connection:
            yield connection
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        aqua.connect(shutil.copy(db, folder), min_gain=min_gain) as connection,
    ):
        for seed in seeds:
            options.progress(f"Building with seed {seed}")
            connection.execute(f"DROP SYNOPSES; SET aqua.seed = {seed}; CREATE SYNOPSES")
            yield connection
