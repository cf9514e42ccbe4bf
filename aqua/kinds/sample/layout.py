"""What the columns of a stored sample hold."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from aqua.warehouse.base import Link, TableName

LEVEL = "level"  # the smallest level that the row is in


@dataclass
class Role:
    """A table as reached from the sampled one. A nation may be both a buyer's and a seller's."""

    number: int  # 0 for the sampled table itself
    table: TableName
    parent: int
    link: Link | None  # from the parent
    columns: dict[str, str]  # where each of its columns is stored
    flag: str | None = None  # true where the join found a row; None when it always did


@dataclass
class Layout:
    rate: float
    roles: list[Role]  # parents come first

    def to_json(self) -> Any:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Any) -> Layout:
        roles = [Role(**role) for role in stored["roles"]]
        for role in roles:
            role.table = TableName(*role.table)
            if role.link:
                columns, _, key = role.link
                role.link = Link(tuple(columns), role.table, tuple(key))
        return cls(stored["rate"], roles)
