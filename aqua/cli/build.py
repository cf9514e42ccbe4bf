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
@click.option("--snapshot", is_flag=True, help="Add no triggers, and so follow no changes.")
@options.output_format
@options.token
def build(
    db: str, budget: str, seed: str, snapshot: bool, output_format: str, token: str | None
) -> None:
    """Choose and build synopses for DB, in place of those chosen before."""
    amount, is_share = parse_budget(budget, Dialect())
    start = time.perf_counter()
    with connect(db, token=token, progress=options.progress, seed=seed) as connection:
        limit = f"{100 * amount:.12f}%" if is_share else f"{amount:.0f} B"
        statement = f"CREATE {'SNAPSHOT ' * snapshot}SYNOPSES BUDGET {limit}"
        output.write_answer(connection.answer(statement), output_format)
    options.progress(f"Done in {time.perf_counter() - start:.1f} s")
