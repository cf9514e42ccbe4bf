"""The comparison, for a person or a program."""

from dataclasses import asdict, astuple, fields

import click

from aqua.cli import options, output
from tpch.benchmark import Measurement, Summary

_HEADINGS = [
    "query",
    "exact ms",
    "Aqua ms",
    "gain",
    "promised",
    "actual",
    "bounds held",
    "synopsis, or why exact",
]


def write(measurements: list[Measurement], summary: Summary, output_format: str) -> None:
    if output_format == "json":
        output.write_json({"queries": [*map(asdict, measurements)], "summary": asdict(summary)})
    elif output_format == "csv":
        output.write_csv([field.name for field in fields(Measurement)], map(astuple, measurements))
        options.progress(_sentences(summary, len(measurements)))
    else:
        output.write_table(_HEADINGS, [*map(_cells, measurements)], [False, *[True] * 6, False])
        click.echo("\n" + _sentences(summary, len(measurements)))


def _cells(one: Measurement) -> list[str]:
    cells = [f"Q{one.query}", f"{one.exact_ms:,.1f}", f"{one.aqua_ms:,.1f}", f"{one.gain:,.1f}x"]
    if one.estimated_runs:
        cells += f"{one.promised_error:.1%}", f"{one.actual_error:.1%}"
        cells.append(f"{one.intervals_held} of {one.intervals}")
    else:
        cells += [""] * 3
    note = one.synopsis or f"exact: {one.reason}"
    if 0 < one.estimated_runs < one.runs:
        note += f" in {one.estimated_runs} of {one.runs} runs"
    return [*cells, note if one.same_rows else f"WRONG ROWS; {note}"]


def _sentences(summary: Summary, queries: int) -> str:
    share = summary.synopsis_bytes / summary.table_bytes
    gains = f"{summary.gain_all:,.1f}x over all {queries}"
    if summary.estimated:
        gains = f"{summary.gain_estimated:,.1f}x over the {summary.estimated} estimated, {gains}"
    return (
        f"Scale {summary.scale:g}. The synopses took {summary.build_seconds:.1f} s to build and "
        f"{summary.synopsis_bytes / 1e6:,.1f} MB, {share:.1%} of the tables' size.\n"
        f"Geometric mean gain: {gains}."
    )
