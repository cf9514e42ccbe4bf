"""aqua build"""

import time

import click
from sqlglot import Dialect

from aqua.cli import options, output
from aqua.dbapi import connect
from aqua.statements.parser import parse_budget


@click.command()
@options.database
@click.option(
    "--budget",
    default="10%",
    show_default=True,
    help="A share of the tables' size, or such as '500 MB'.",
)
@click.option("--seed", default="0", show_default=True, help="Salts the samples.")
@options.output_format
@options.token
def build(db: str, budget: str, seed: str, output_format: str, token: str | None) -> None:
    """Choose and build synopses for DB, in place of those chosen before."""
    amount, is_share = parse_budget(budget, Dialect())
    start = time.perf_counter()
    with connect(db, token=token, progress=options.progress, seed=seed) as connection:
        limit = f"{100 * amount:.12f}%" if is_share else f"{amount:.0f} B"
        output.write_answer(connection.answer(f"CREATE SYNOPSES BUDGET {limit}"), output_format)
    options.progress(f"Done in {time.perf_counter() - start:.1f} s")
