"""Summing trials up by target, aggregate and shape."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, astuple, dataclass, fields
from statistics import geometric_mean

from aqua.cli import output
from calibration.trials import Trial

_VIEWS: dict[str, Callable[[Trial], str]] = {
    "target": lambda trial: f"{100 * trial.target:g}%",
    "aggregate": lambda trial: trial.truth.case.aggregate,
    "shape": lambda trial: trial.truth.case.shape,
    "all": lambda trial: "",
}


@dataclass
class Line:
    by: str
    name: str
    queries: int
    estimated: float  # the share of them
    of_answerable: float | None  # the share of those that a uniform 3% sample would answer
    of_the_rest: float | None
    intervals: int
    coverage: float | None  # each answer counts alike, however many intervals it has
    worst_miss: float | None  # in targets
    wrong_rows: int  # answers with a group missing or unmarked
    gain: float | None  # the geometric mean, over estimates
    least_gain: float | None


def lines(trials: list[Trial]) -> Iterator[Line]:
    for by, view in _VIEWS.items():
        for name in (
            dict.fromkeys(map(view, trials)) if by == "target" else sorted({*map(view, trials)})
        ):
            yield _line(by, name, [trial for trial in trials if view(trial) == name])


def write(found: list[Line], output_format: str) -> None:
    names = [field.name for field in fields(Line)]
    if output_format == "json":
        output.write_json([*map(asdict, found)])
    elif output_format == "csv":
        output.write_csv(names, map(astuple, found))
    else:
        styles = ["", "", ",", ".0%", ".0%", ".0%", ",", ".1%", ".2f", ",", ".1f", ".1f"]
        cells = [
            [
                "" if value is None else format(value, style)
                for value, style in zip(astuple(line), styles, strict=True)
            ]
            for line in found
        ]
        output.write_table([name.replace("_", " ") for name in names], cells, [*map(bool, styles)])


def _line(by: str, name: str, trials: list[Trial]) -> Line:
    estimates = [(trial, trial.comparison) for trial in trials if trial.comparison]
    gains = [trial.gain for trial, _ in estimates]
    return Line(
        by,
        name,
        len(trials),
        len(estimates) / len(trials),
        _mean([bool(trial.comparison) for trial in trials if trial.is_answerable]),
        _mean([bool(trial.comparison) for trial in trials if trial.is_answerable is False]),
        sum(found.intervals for _, found in estimates),
        _mean([found.held / found.intervals for _, found in estimates if found.intervals]),
        max((found.actual / trial.target for trial, found in estimates), default=None),
        sum(not found.same_rows for _, found in estimates),
        geometric_mean(gains) if gains else None,
        min(gains, default=None),
    )


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
