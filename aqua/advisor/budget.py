"""Spending a budget with no workload to go by: every large table's rows get the same rate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import itemgetter, mul

from aqua.catalog.links import LinkFinder
from aqua.catalog.model import HIGHEST_RATE, SMALL_TABLE_ROWS, Definition
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds import KINDS
from aqua.kinds.base import Design
from aqua.kinds.identifiers import identifiers
from aqua.statements.model import DEFAULT_BUDGET, Budget
from aqua.warehouse.model import TableName

# Fewer queries need samples of whole keys. They get a share of the rate within these limits,
# which is more than the least only to reach so many keys.
_BY_KEY, _MOST_BY_KEY, _KEYS = 0.27, 0.6, 3_500
_EXTRAS = 0.3
_FEWEST_ROWS = 1_000
_HEADROOM = 0.99  # sizes are foreseen from a trial, which compresses a little worse


@dataclass
class Choice:
    designs: list[Design]
    budget: float  # in bytes
    allowance: float  # what the synopses are planned to take of that
    is_fixed: bool  # the budget stays as the tables grow

    def __post_init__(self) -> None:
        self._limit()

    def shrink(self, size: float) -> None:
        """Lower the rates of synopses that turned out this large."""
        factor = self.allowance / size
        for design in self.designs:
            if rate := design.definition.options.get("rate"):
                _set_rate(design, rate * factor * _HEADROOM**4)
        self._limit()

    def _limit(self) -> None:
        for design in self.designs if self.is_fixed else ():
            design.definition = replace(design.definition, most_rows=design.most_rows())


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
    sizes = {table: warehouse.stored_bytes(table) for table in tables}
    extras = []
    for table, size in sizes.items():
        extras += _extras(
            survey, links, table, seed, allowance * size / max(sum(sizes.values()), 1)
        )
    for design in extras:
        names.add(name := _unused(design.definition.name, names))
        design.definition = replace(design.definition, name=name)
    spare = _HEADROOM * (allowance - sum(design.size(warehouse) for design in extras))
    wholes = [design.size(warehouse) for design in designs]
    whole = sum(wholes)
    for _ in range(3):  # the shares and the rate depend on each other
        shares = [_share(design, links, survey, spare / max(whole, 1)) for design in designs]
        whole = sum(map(mul, shares, wholes))
    for design, share in zip(designs, shares, strict=True):
        _set_rate(design, share * spare / max(whole, 1))
    largest = max((survey.rows(design.definition.table) for design in designs), default=0)
    kept = largest * spare / max(whole, 1)
    if budget != DEFAULT_BUDGET and largest > SMALL_TABLE_ROWS and kept < _FEWEST_ROWS:
        raise ProgrammingError(
            f"a budget of {total:,.0f} bytes holds too few rows to estimate anything; "
            f"a sample of {_FEWEST_ROWS:,} takes about {_FEWEST_ROWS * whole / largest:,.0f} bytes"
        )
    return Choice([*designs, *extras], total, allowance, not budget.is_share)


def _extras(
    survey: Survey, links: LinkFinder, table: TableName, seed: int, room: float
) -> list[Design]:
    """Synopses of single columns, the smallest first, while the sample keeps most of its room."""
    designs, main = list[Design](), links.main(table)
    for column in identifiers(links, survey, table, seed):
        is_main = main is not None and main.columns == (column.name,)
        if not (is_main and column.is_clustered):  # which is counted by key, and quick to look up
            column.is_sampled = is_main and not column.is_skewed
            kinds = dict.fromkeys(KINDS.values())
            designs += (one for kind in kinds for one in kind.suggestions(column, room))
    sized = sorted(((one.size(survey.warehouse), one) for one in designs), key=itemgetter(0))
    spent = accumulate(size for size, _ in sized)
    return [one for (_, one), total in zip(sized, spent, strict=True) if total <= _EXTRAS * room]


def _share(design: Design, links: LinkFinder, survey: Survey, rate: float) -> float:
    if design.definition.kind != "join_key" or not (link := links.main(design.definition.table)):
        return 1.0
    return min(max(_KEYS / max(survey.rows(link.target) * rate, 1), _BY_KEY), _MOST_BY_KEY)


def _set_rate(design: Design, rate: float) -> None:
    options = {"rate": min(max(rate, 1e-12), HIGHEST_RATE)}
    design.definition = replace(design.definition, options=options)


def _unused(name: str, taken: Collection[str]) -> str:
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(candidate for candidate in candidates if candidate not in taken)
