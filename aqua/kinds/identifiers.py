"""The columns that name things, such as users or products, for which a synopsis may pay unasked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import KEY_WORDS, LinkFinder
from aqua.catalog.model import Definition
from aqua.catalog.survey import Survey
from aqua.warehouse.model import Family, TableName

_NAMES = (*KEY_WORDS, "num", "number", "user", "customer", "session", "email", "ip", "sku", "url")
_FEWEST_VALUES, _MOST_COLUMNS = 5_000, 6
_SKEWED = 50  # times the average, for the most frequent value
# Text under any name will do if it is short, and few of a glimpse's values are different.
_SHORT, _REPEATING = 12, 0.8


@dataclass
class Identifier:
    links: LinkFinder
    survey: Survey
    table: TableName
    name: str
    seed: int
    is_sampled: bool = False  # amply, by its values, in a synopsis that has been chosen

    def definition(self, kind: str) -> Definition:
        name = f"{self.table.name.lower()}_{kind}_{self.name}"
        return Definition(name, self.table, kind, [self.name], seed=self.seed, automatic=True)

    @property
    def is_unique(self) -> bool:
        return self.name in self.survey.glimpse(self.table).unique

    @cached_property
    def is_clustered(self) -> bool:
        return self.name in self.survey.clustered(self.table)

    @property
    def distinct(self) -> int:
        if self.is_unique:
            return self.survey.rows(self.table)
        return int(self.survey.frequencies(self.table, self.name).values.sum())

    @property
    def most_rows(self) -> int:
        return (
            1 if self.is_unique else int(self.survey.frequencies(self.table, self.name).sizes[-1])
        )

    @property
    def is_skewed(self) -> bool:
        return self.most_rows >= _SKEWED * self.survey.rows(self.table) / self.distinct

    @cached_property
    def is_dense(self) -> bool:
        """Whether it takes most of the whole numbers in its range."""
        glimpse, value = self.survey.glimpse(self.table), trees.column(self.name)
        if glimpse.columns[self.name].field.family is not Family.INTEGER:
            return False
        ends = trees.select([exp.Min(this=value), exp.Max(this=value.copy())], glimpse.source)
        [(low, high)] = self.survey.warehouse.query(ends)
        return bool(self.distinct > (high - low) / 2)


def identifiers(links: LinkFinder, survey: Survey, table: TableName, seed: int) -> list[Identifier]:
    found = (Identifier(links, survey, table, name, seed) for name in _names(links, survey, table))
    return [one for one in found if not (one.is_unique and one.is_clustered)][:_MOST_COLUMNS]


def _names(links: LinkFinder, survey: Survey, table: TableName) -> Iterator[str]:
    """Those that repeat come first."""
    glimpse = survey.glimpse(table)
    joining = {name for link in links.links(table) for name in link.columns}
    for name, seen in sorted(glimpse.columns.items(), key=lambda one: one[0] in glimpse.unique):
        repeats = 0 < seen.width <= _SHORT and seen.distinct < _REPEATING * seen.values
        is_usable = seen.keylike and seen.field.is_hashable and seen.field.family is not Family.DATE
        names_things = name in joining or name.endswith(_NAMES) or repeats
        if is_usable and names_things and seen.distinct >= _FEWEST_VALUES:
            yield name
