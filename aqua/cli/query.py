"""aqua query"""

from __future__ import annotations

import time
from datetime import timedelta
from typing import IO, Any

import click
from sqlglot import Dialect

from aqua.answer import Answer
from aqua.cli import options, output
from aqua.comparison import compare, paired
from aqua.dbapi.connection import Connection, connect, is_server
from aqua.errors import ProgrammingError
from aqua.statements.model import Query
from aqua.statements.parser import batches, only_reads, parse
from aqua.warehouse import adapter_for


@click.command()
@options.database
@click.argument("sql", required=False)
@click.option(
    "-f", "--file", type=click.File(encoding="utf-8-sig"), help="Read the SQL from this file."
)
@options.error
@options.confidence
@click.option(
    "--compare", "comparing", is_flag=True, help="Run each query exactly too, and compare."
)
@options.output_format
@options.token
def query(
    db: str,
    sql: str | None,
    file: IO[str] | None,
    comparing: bool,
    output_format: str,
    token: str | None,
    **settings: Any,
) -> None:
    """Run SQL on DB. It may also come from a file or from standard input."""
    if sql is not None and file is not None:
        raise click.UsageError("give the SQL or a file, not both")
    script = _read(file or click.open_file("-", encoding="utf-8-sig")) if sql is None else sql
    # Nothing here says what a server's warehouse is, so its scripts are cut by the default's rules.
    dialect = adapter_for(":memory:" if is_server(db) else db).dialect
    statements = parse(script, dialect)
    if not statements:
        raise ProgrammingError("there is no SQL to run")
    read_only = all(map(only_reads, statements))
    with connect(
        db, read_only=read_only, token=token, progress=options.progress, **settings
    ) as connection:
        for batch in batches(script, dialect):
            _run(connection, batch, dialect, output_format, comparing=comparing)


def _read(file: IO[str]) -> str:
    try:
        text = file.read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ProgrammingError(f"{file.name} is not UTF-8 text; save it as UTF-8")
    return text


def _run(
    connection: Connection, sql: str, dialect: Dialect, output_format: str, *, comparing: bool
) -> None:
    last = parse(sql, dialect)[-1]
    answer = connection.answer(sql)
    rows = list(answer.rows) if comparing else []
    if comparing:
        answer.rows = iter(rows)
    output.write_answer(answer, output_format)
    if not isinstance(last, Query):
        return

    note = click.echo if output_format == "table" else options.progress
    if output_format != "json":
        note(_provenance(answer))
    if comparing and not answer.exact:
        start = time.perf_counter()
        exact = connection.answer(f"{last.sql}\nERROR WITHIN 0%")
        truth = list(exact.rows)
        milliseconds = 1000 * (time.perf_counter() - start)
        found = compare(rows, answer.bounds, truth, answer.uncertain_rows)
        if output_format == "table":
            note("")
            in_step = list(filter(None, paired(rows, answer.bounds, truth)))
            exact.rows = iter(in_step if len(in_step) == len(truth) else truth)
            output.write_answer(exact, output_format)
        note(
            f"Exact in {milliseconds:,.1f} ms; gain {milliseconds / answer.elapsed_ms:,.1f}x. "
            f"Error promised {found.promised:.2%}, actual {found.actual:.2%}; "
            f"{found.held} of {found.intervals} intervals held."
        )


def _provenance(answer: Answer) -> str:
    if answer.exact:
        return f"Exact in {answer.elapsed_ms:,.1f} ms: {answer.reason}."
    notes = ""
    if answer.uncertain_rows:
        numbers = ", ".join(str(position + 1) for position in answer.uncertain_rows)
        notes += f" Rows that may not belong: {numbers}."
    if answer.max_missing_group:
        notes += f" Groups of up to {answer.max_missing_group:,} rows may be missing."
    if answer.age_seconds:
        notes += (
            f" It rests on a snapshot taken {timedelta(seconds=round(answer.age_seconds))} ago."
        )
    return (
        f"Estimated in {answer.elapsed_ms:,.1f} ms from {', '.join(answer.synopses)}, "
        f"at {100 * answer.confidence:g}% confidence.{notes}"
    )
