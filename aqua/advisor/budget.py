"""Spending a budget with no workload to go by: every large table's rows get the same rate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from aqua.catalog.links import LinkFinder
from aqua.catalog.model import SMALL_TABLE_ROWS, Definition
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds import KINDS
from aqua.kinds.base import Design
from aqua.statements.model import DEFAULT_BUDGET, Budget
from aqua.warehouse.base import TableName

_HIGHEST_RATE = 0.5  # beyond this a sample saves no time
_BY_KEY = 0.27  # of the rate, for samples of whole keys, which fewer queries need
_FEWEST_ROWS = 1_000
_HEADROOM = 0.99  # sizes are foreseen from a trial, which compresses a little worse


@dataclass
class Choice:
    designs: list[Design]
    budget: float  # in bytes
    allowance: float  # what the synopses are planned to take of that

    def shrink(self, size: float) -> None:
        """Lower the rates of synopses that turned out this large."""
        factor = self.allowance / size
        for design in self.designs:
            _set_rate(design, design.definition.options["rate"] * factor * _HEADROOM**4)


def choose(
    survey: Survey, named: Sequence[TableName], budget: Budget, seed: int, taken: Collection[str]
) -> Choice:
    """Designs for the tables named, or else for all that are large. `taken` are names in use."""
    warehouse, links = survey.warehouse, LinkFinder(survey)
    tables = named or [table for table in survey.tables if survey.rows(table) > SMALL_TABLE_ROWS]
    designs, names = [], set(taken)
    for table in tables:
        names.add(name := _unused(f"{table.name.lower()}_sample", names))
        definition = Definition(name, table, "uniform", seed=seed, automatic=True)
        designs.append(KINDS[definition.kind].design(definition, survey, links))
        if link := links.main(table):
            [column] = link.columns
            names.add(name := _unused(f"{table.name.lower()}_by_{column}", names))
            definition = Definition(name, table, "join_key", [column], seed=seed, automatic=True)
            designs.append(KINDS[definition.kind].design(definition, survey, links))

    covered = named or {table for design in designs for table in design.tables}
    total = budget.amount * (sum(map(warehouse.stored_bytes, covered)) if budget.is_share else 1)
    # The catalog, its lists of values and the engine's own bookkeeping take a few blocks too. In
    # a small warehouse, making room for all of those would leave no sample.
    allowance = total - min((3 + len(designs)) * warehouse.block_bytes, 0.12 * total)
    whole = sum(
        _share(d) * d.bytes_per_row(warehouse) * survey.rows(d.definition.table) for d in designs
    )
    for design in designs:
        _set_rate(design, _share(design) * _HEADROOM * allowance / max(whole, 1))
    largest = max((survey.rows(design.definition.table) for design in designs), default=0)
    kept = largest * _HEADROOM * allowance / max(whole, 1)
    if budget != DEFAULT_BUDGET and largest > SMALL_TABLE_ROWS and kept < _FEWEST_ROWS:
        raise ProgrammingError(
            f"a budget of {total:,.0f} bytes holds too few rows to estimate anything; "
            f"a sample of {_FEWEST_ROWS:,} takes about {_FEWEST_ROWS * whole / largest:,.0f} bytes"
        )
    return Choice(designs, total, allowance)


def _share(design: Design) -> float:
    return _BY_KEY if design.definition.kind == "join_key" else 1.0


def _set_rate(design: Design, rate: float) -> None:
    options = {"rate": min(max(rate, 1e-12), _HIGHEST_RATE)}
    design.definition = replace(design.definition, options=options)


def _unused(name: str, taken: Collection[str]) -> str:
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)
