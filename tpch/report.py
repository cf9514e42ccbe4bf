"""The comparison, for a person or a program."""

from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, fields

import click

from aqua.cli import options, output
from tpch.benchmark import Measurement, Shortcut, Summary, mean_gain
from tpch.refresh import Refresh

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


@dataclass
class Report:
    queries: list[Measurement]
    summary: Summary  # of those, and of the default synopses
    sketch_queries: list[Measurement]
    shortcuts: list[Shortcut]
    refreshes: list[Refresh]
    after_refreshes: list[Measurement]  # the queries that were estimated before


def write(report: Report, output_format: str) -> None:
    measurements = [*report.queries, *report.sketch_queries]
    if output_format == "json":
        output.write_json(asdict(report))
    elif output_format == "csv":
        output.write_csv([field.name for field in fields(Measurement)], map(astuple, measurements))
        options.progress("\n".join(_sentences(report)))
    else:
        output.write_table(_HEADINGS, [*map(_cells, measurements)], [False, *[True] * 6, False])
        click.echo("\n".join(["", *_sentences(report)]))


def _cells(one: Measurement) -> list[str]:
    cells = [one.label, f"{one.exact_ms:,.1f}", f"{one.aqua_ms:,.1f}", f"{one.gain:,.1f}x"]
    if one.estimated_runs:
        cells += f"{one.promised_error:.1%}", f"{one.actual_error:.1%}"
        cells.append(f"{one.intervals_held} of {one.intervals}")
    else:
        cells += [""] * 3
    note = one.synopsis or f"exact: {one.reason}"
    if 0 < one.estimated_runs < one.runs:
        note += f" in {one.estimated_runs} of {one.runs} runs"
    return [*cells, note if one.same_rows else f"WRONG ROWS; {note}"]


def _sentences(report: Report) -> Iterator[str]:
    summary = report.summary
    yield (
        f"Scale {summary.scale:g}. The synopses took {summary.build_seconds:.1f} s to build and "
        f"{summary.synopsis_bytes / 1e6:,.1f} MB, "
        f"{summary.synopsis_bytes / summary.table_bytes:.1%} of the tables' size."
    )
    if report.queries:
        some = summary.gain_estimated
        estimated = f"{some:,.1f}x over the {summary.estimated} estimated, " if some else ""
        gains = f"{estimated}{summary.gain_all:,.1f}x over all {len(report.queries)}"
        yield f"Geometric mean gain in TPC-H's own queries: {gains}."
    for one in report.shortcuts:
        [ours] = (other for other in report.sketch_queries if other.query == one.query)
        yield (
            f"{one.query} by approx_count_distinct took {one.ms:,.1f} ms and was off by "
            f"{one.mean_error:.1%} on average. Aqua was off by {ours.mean_error:.1%}."
        )
    for done in report.refreshes:
        yield (
            f"{done.function} changed {done.rows:,} rows in {done.write_ms:,.0f} ms, and upkeep "
            f"took {done.upkeep_ms:,.0f} ms. Together that is {done.share_of_build:.1%} of a build."
        )
    if after := report.after_refreshes:
        yield (
            f"Afterwards {sum(one.is_estimated for one in after)} of those {len(after)} queries "
            f"were estimated, at a geometric mean gain of {mean_gain(after):,.1f}x."
        )
