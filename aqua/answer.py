"""What every statement returns, through every client."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Row = tuple[Any, ...]
Bounds = tuple[tuple[Any, Any] | None, ...]
Parameters = Sequence[Any] | dict[str, Any] | None


class Column(NamedTuple):
    name: str
    type: str  # as the warehouse spells it


@dataclass
class Answer:
    """Rows, and how far to trust them."""

    columns: Sequence[Column] = ()
    rows: Iterator[Row] = field(default_factory=lambda: iter(()), repr=False)
    rowcount: int = -1  # rows that the statement changed; -1 for a query
    bounds: list[Bounds] = field(default_factory=list)  # parallels the rows; empty when exact
    exact: bool = True
    confidence: float = 1.0
    synopses: list[str] = field(default_factory=list)  # empty when the tables were read
    reason: str | None = None  # why the tables were read
    uncertain_rows: list[int] = field(default_factory=list)
    max_missing_group: int = 0
    ignored_rows: int = 0
    age_seconds: float = 0.0  # of the oldest snapshot that it rests on
    elapsed_ms: float = 0.0
