"""How any step says that a query must run exactly."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

from aqua.warehouse.model import TableName

_Option = TypeVar("_Option")
_Found = TypeVar("_Found")


class Decline(Exception):  # noqa: N818 - an outcome, not an error
    """The query cannot be estimated. The message is the reason that the user is given."""


class Postponed(Decline):
    """As Decline, but the same query may be estimated later with nothing changed."""


class Behind(Postponed):
    """The synopses could answer once they have taken in so many changed rows of these tables."""

    def __init__(self, lagging: dict[TableName, int], exact_seconds: float) -> None:
        self.lagging, self.exact_seconds = lagging, exact_seconds
        spoken = ", ".join(
            f"{rows:,} of {table.name}" for table, rows in sorted(lagging.items()) if rows
        )
        super().__init__(
            f"the synopses are stale, and have yet to take in changed rows: {spoken}"
            if spoken
            else "the synopses may be stale: a table was changing"
        )


class NotWorthwhile(Decline):
    def __init__(self, min_gain: float) -> None:
        super().__init__(f"an estimate would not be {min_gain:g} times faster (aqua.min_gain)")


def unsupported(what: str) -> Decline:
    return Decline(f"{what} cannot be estimated")


def spoken_error(error: float) -> str:
    """Rounded up, so that one which misses a target never reads as the target."""
    return f"about {math.ceil(1000 * error) / 1000:.1%}" if error < 1 else "no useful bound"


def each_possible(options: Iterable[_Option], attempt: Callable[[_Option], _Found]) -> list[_Found]:
    """The results of the attempts that succeed. If none does, the first one's reason is raised."""
    found, declines = [], []
    for option in options:
        try:
            found.append(attempt(option))
        except Postponed:
            raise
        except Decline as decline:
            declines.append(decline)
    if not found:
        raise declines[0]
    return found
