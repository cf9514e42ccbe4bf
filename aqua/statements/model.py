"""The statements that Aqua tells apart."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from aqua.warehouse.change import Effect


class Budget(NamedTuple):
    amount: float
    is_share: bool  # of the tables' size; otherwise the amount is in bytes


DEFAULT_BUDGET = Budget(0.1, is_share=True)


@dataclass
class Query:
    """A statement that only reads."""

    sql: str
    tokens: list[Token]
    settings: dict[str, Any] = field(default_factory=dict)  # from ERROR WITHIN


@dataclass
class Explain:
    query: Query


@dataclass
class Command:
    """Any other statement for the warehouse."""

    sql: str
    effect: Effect


@dataclass
class Set:
    name: str
    value: str | None  # None restores the default


@dataclass
class CreateSynopses:
    tables: list[exp.Table]
    budget: Budget
    snapshot: bool = False


@dataclass
class CreateSynopsis:
    name: exp.Identifier
    table: exp.Table
    kind: str
    columns: list[exp.Identifier]
    cells: list[exp.Identifier]
    options: dict[str, float]
    snapshot: bool = False


@dataclass
class ShowSynopses:
    pass


@dataclass
class RefreshSynopses:
    tables: list[exp.Table]


@dataclass
class DropSynopses:
    tables: list[exp.Table]


@dataclass
class DropSynopsis:
    name: exp.Identifier
    if_exists: bool


Upkeep = CreateSynopses | CreateSynopsis | RefreshSynopses | DropSynopses | DropSynopsis
Statement = Query | Explain | Command | Set | ShowSynopses | Upkeep
