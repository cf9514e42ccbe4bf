"""One table's change, in the forms that facts and synopses take it in."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Facts, Range
from aqua.catalog.profile import extremes
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import GAIN, SIGN, Change

NET, NOW = trees.column("aqua net"), trees.column("aqua now")


class Delta:
    def __init__(self, warehouse: Warehouse, before: Facts, change: Change) -> None:
        self.warehouse, self.before, self.change = warehouse, before, change
        self.table = before.table
        self.fields = {field.name: field for field in warehouse.fields(self.table)}
        self.is_change = change.version != before.version or bool(change.added)
        self.rows = trees.source(change.rows, "changed")

    def signed(self, sign: int) -> exp.Query:
        """The rows that were added, or those that were removed."""
        if sign > 0 and not self.change.removed:
            return self.change.rows
        return trees.select([exp.Star()], self.rows, where=[trees.column(SIGN).eq(sign)])

    @cached_property
    def extremes(self) -> tuple[dict[str, Range], list[str]]:
        """Of the added rows."""
        if not self.change.added:
            return {}, [*self.fields]
        return extremes(self.warehouse, self.table, self.signed(1))

    def is_filled(self, name: str) -> bool:
        """Whether a column has no NULL, in the table or in any row of the change."""
        return name in self.before.never_null and name in self.extremes[1]

    def is_apart(self, columns: Sequence[str]) -> bool:
        """Whether rows were only added, and their ranges show that they differ from all others."""
        added, earlier = self.extremes[0], self.before.ranges
        return not self.change.removed and (
            not self.before.version.rows
            or any(
                added[name].low > earlier[name].high or added[name].high < earlier[name].low
                for name in columns
                if self.is_filled(name) and name in added and name in earlier
            )
        )

    def net(self, columns: Sequence[str], *finer: exp.Expr) -> exp.Select:
        """The values that gained or lost rows, each with its NET gain."""
        return self.touched(columns, *finer).having(GAIN.neq(0))

    def touched(self, columns: Sequence[str], *finer: exp.Expr) -> exp.Select:
        """As `net`, with those too that lost as many as they gained."""
        keys = [*map(trees.column, columns)]
        return trees.select(
            [*keys, trees.named(GAIN, NET.name)], self.rows, group_by=[*keys, *finer]
        )

    def counted(self, columns: Sequence[str], values: exp.Query) -> exp.Select:
        """Some rows of `net`, each with the rows that the table has NOW. It reads those columns."""
        if self.is_apart(columns):
            return trees.select([exp.Star(), trees.named(NET, NOW.name)], trees.source(values, "n"))
        kept = self.warehouse.scratch(values)
        keys = [trees.column(name, "whole") for name in columns]
        is_kept = trees.exists(trees.source(kept, "kept"), *self.matching(columns, "whole", "kept"))
        whole = trees.source(self.warehouse.table(self.table), "whole")
        sizes = trees.select(
            [*keys, trees.named(trees.count(), NOW.name)], whole, where=[is_kept], group_by=keys
        )
        on = trees.all_of(self.matching(columns, "kept", "sizes"))
        now = trees.named(trees.call("coalesce", NOW, trees.integer(0)), NOW.name)
        join = exp.Join(this=trees.source(sizes, "sizes"), side="LEFT", on=on)
        return trees.select([trees.star("kept"), now], trees.source(kept, "kept"), join)

    def matching(self, columns: Sequence[str], one: str, other: str) -> Iterator[exp.Expr]:
        for name in columns:
            yield self.equal(name, trees.column(name, one), trees.column(name, other))

    def equal(self, name: str, one: exp.Expr, other: exp.Expr) -> exp.Expr:
        """For two values of a column. A plain equality lets the engine skip more."""
        return one.eq(other) if self.is_filled(name) else trees.same(one, other)
