"""What a kind of synopsis provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from aqua.answer import Answer, Column
from aqua.catalog.delta import Delta
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.survey import Survey
from aqua.kinds.identifiers import Identifier
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Rendered
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName


class Unfollowable(Exception):  # noqa: N818 - an outcome, not an error
    """A synopsis cannot take a change in, and must be rebuilt."""


class Changes(NamedTuple):
    warehouse: Warehouse
    deltas: Mapping[TableName, Delta]  # of those of a synopsis's tables that have changed
    facts: Mapping[TableName, Facts]  # which have taken them in already


class Design(ABC):
    """A synopsis that has been worked out, and not yet built."""

    definition: Definition
    tables: list[TableName]  # all that it would read

    def most_rows(self) -> int:
        """How far it may grow under a budget in bytes. 0 if it does not grow with its table."""
        return 0

    @abstractmethod
    def size(self, warehouse: Warehouse) -> float:
        """The bytes that it should take."""

    @abstractmethod
    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        """Called in the transaction in which the facts were established."""


class Result(NamedTuple):
    answer: Answer
    query: Rendered  # what the warehouse ran
    detail: str  # how much of the synopsis it read


class Plan(ABC):
    """One way to answer a template. Connections may share it, and use it at the same time."""

    cost: tuple[float, ...]  # plans are tried from the least upwards

    def dominates(self, other: "Plan") -> bool:
        """Whether the other plan is sure to fail wherever this one does."""
        return False

    @abstractmethod
    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        """Raises Decline if these constants and settings cannot be served."""


class Kind(ABC):
    @abstractmethod
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        """Raises ProgrammingError for options that make no sense."""

    @abstractmethod
    def follow(self, synopsis: Synopsis, changes: Changes) -> Synopsis:
        """Take in the changes to its tables. Raises Unfollowable."""

    def tidy(self, warehouse: Warehouse, synopsis: Synopsis, facts: Facts) -> Synopsis:
        """For one that `follow` found untidy. The cost may be that of the whole synopsis."""
        return synopsis

    def suggestions(self, column: Identifier, room: float) -> Iterable[Design]:
        """What would pay unasked, for a column of a table whose synopses may take `room` bytes."""
        return ()

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        """Ways to estimate the block, whose result has `columns`.

        Raises Decline if there is none, and the reason is of use to the user.
        """
        return []

    def exact_plans(
        self, synopses: Sequence[Synopsis], known: Knowledge, columns: Sequence[Column]
    ) -> list[Plan]:
        """Ways to the exact answer. These are tried first, and on any block."""
        return []

    def notices(self, synopsis: Synopsis) -> Sequence[str]:
        """Words for which a query with no aggregate is worth planning."""
        return ()
