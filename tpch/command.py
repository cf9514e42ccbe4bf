"""aqua tpch"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import platformdirs
from sqlglot import exp

import aqua
from aqua.cli import options
from aqua.rewriter.functions import APPROXIMATE_COUNT
from aqua.settings import Settings
from aqua.warehouse import adapter_for, file_for, spoken
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Access
from tpch import benchmark, data, refresh, report, sketches, templates


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int | str]:
    others = [*sketches.EXTRAS, *refresh.FUNCTIONS]
    known: dict[str, int | str] = {str(n): n for n in (*templates.NUMBERS, *others)}
    names = (
        known
        if text is None
        else [name.strip().upper().removeprefix("Q") for name in text.split(",")]
    )
    if not known.keys() >= set(names):
        raise click.BadParameter(
            f"{text!r} is not a list of numbers from 1 to 22 or {', '.join(others)}"
        )
    return [known[name] for name in dict.fromkeys(names)]


@click.command()
@click.option(
    "--scale", type=click.FloatRange(0.01, 100_000), help="1 is 6 million line items.  [default: 1]"
)
@click.option("--queries", callback=_numbers, help="Such as 1,6,D1,RF1.  [default: all]")
@options.error
@click.option(
    "--warehouse", "target", metavar="DB", help="A file or a server's URL. If it is empty, load it."
)
@click.option(
    "--runs",
    default=5,
    show_default=True,
    type=click.IntRange(0),
    help="Timed runs of each query, after one to warm up. With 0, that one is timed.",
)
@click.option("--alternate", is_flag=True, help="Run each estimate right after an exact scan.")
@click.option("--seed", default=0, show_default=True, help="For the parameters and the samples.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_cache_path("aqua"),
    envvar="AQUA_CACHE",
    show_envvar=True,
    help="The folder for generated data.  [default: the user's cache]",
)
@options.output_format
def tpch(
    scale: float | None,
    queries: list[int | str],
    error: str,
    target: str | None,
    runs: int,
    alternate: bool,
    seed: int,
    cache: Path,
    output_format: str,
) -> None:
    """Run TPC-H exactly and through Aqua, and compare."""
    settings = vars(Settings().changed(error=error, seed=seed))
    target = target or file_for(cache, f"tpch-{scale or 1:g}")
    adapter = adapter_for(target)
    data.provide(target, scale or 1, cache, options.progress)
    with closing(adapter.open(target, Access.READ)) as warehouse:
        scale = _scale_of(warehouse, spoken(target), scale)

    functions = [name for name in refresh.FUNCTIONS if name in queries]
    queries = [name for name in queries if name not in functions]
    if functions and not adapter.traits.has_deletes:
        options.progress(
            f"Leaving out {' and '.join(functions)}: this warehouse cannot delete rows"
        )
        functions = []
    texts = {name: benchmark.draw(name, scale, runs, seed, adapter.dialect) for name in queries}
    extras = sketches.definitions(name for name in queries if isinstance(name, str))

    def writer() -> aqua.Connection:
        return aqua.connect(target, progress=options.progress, background=False, **settings)

    def build(*statements: str) -> None:
        with writer() as connection:
            connection.execute("; ".join(statements))

    @contextmanager
    def refresher() -> Iterator[refresh.Refresher]:
        with writer() as connection, closing(adapter.open(target, Access.WRITE)) as warehouse:
            yield refresh.Refresher(connection, warehouse)

    def restore() -> None:
        with refresher() as one:
            one.restore()

    def measure(names: list[int | str]) -> list[benchmark.Measurement]:
        with (
            aqua.connect(target, read_only=True, **settings) as connection,
            closing(adapter.open(target, Access.READ)) as warehouse,
        ):
            return [
                benchmark.measure(connection, warehouse, name, texts[name], alternate=alternate)
                for name in names
            ]

    drops = [f"DROP SYNOPSIS IF EXISTS {name}" for name in sketches.definitions(sketches.EXTRAS)]
    restore()
    build_ms, _ = benchmark.timed(lambda: build(*drops, "CREATE SYNOPSES"))
    options.progress(
        f"Running each query {f'{runs + 1} times' if runs else 'once'}, exactly and through Aqua"
    )
    found = measure([name for name in queries if isinstance(name, int)])
    with closing(adapter.open(target, Access.READ)) as warehouse:
        summary = benchmark.summarise(found, warehouse, scale, build_ms / 1000)
        has_shortcut = "D1" in texts and APPROXIMATE_COUNT in warehouse.function_natures()
        shortcuts = [benchmark.shortcut(warehouse, "D1", texts["D1"])] if has_shortcut else []
    build(*(f"CREATE SYNOPSIS {name} ON {text}" for name, text in extras.items()))
    others = measure([name for name in queries if isinstance(name, str)])
    build(*drops)
    refreshes, after = [], []
    if functions:
        options.progress(f"Running {' and '.join(functions)}, and the estimated queries again")
        try:
            with refresher() as one:
                refreshes = one.run(functions, build_ms)
            after = measure([one.query for one in found if one.is_estimated])
        finally:
            restore()
    report.write(report.Report(found, summary, others, shortcuts, refreshes, after), output_format)
    if wrong := [one.label for one in (*found, *others, *after) if not one.same_rows]:
        raise click.ClickException(f"the rows differ from the warehouse's in {', '.join(wrong)}")


def _scale_of(warehouse: Warehouse, target: str, asked: float | None) -> float:
    if missing := data.missing(warehouse):
        raise aqua.OperationalError(f"{target} lacks the TPC-H tables {', '.join(missing)}")
    scale = warehouse.count(exp.table_("supplier")) / data.SUPPLIERS_PER_SCALE
    if asked and abs(scale - asked) > 0.01 * asked:
        raise aqua.ProgrammingError(f"{target} holds TPC-H at scale {scale:g}, not {asked:g}")
    return scale
