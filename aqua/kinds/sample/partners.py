"""Samples of other tables that hold every row for the keys that a sample holds.

Two samples that hash a join's key alike keep the same keys, so each can stand in for its table in
that join: as a joined table, or inside EXISTS, IN or a correlated subquery.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import comparable
from aqua.catalog.model import Synopsis
from aqua.kinds.sample.layout import LEVEL, Layout
from aqua.rewriter.block import SUBQUERY, Block, Ref, as_ref, equated, function_name, marked
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import slot
from aqua.warehouse.model import Link
from synopses.levels import LEVELS_PER_HALVING, Levels

KINDS = ("uniform", "congressional", "outlier", "join_key", "distinct")


class Partner(NamedTuple):
    alias: str
    synopsis: Synopsis
    layout: Layout

    def rows(self, known: Knowledge, key: Ref) -> exp.Select:
        """The table's columns under their own names, from a level that the plan fills in."""
        stored = self.layout.roles[0].columns
        outputs = [trees.named(trees.column(stored[n]), n) for n in _needed(known, self.alias)]
        conditions = [trees.column(LEVEL) >= slot(self.alias), *self._filters(known, key)]
        return trees.select(outputs, known.warehouse.own(self.synopsis.storage), where=conditions)

    def level(self, rate: float) -> int:
        """One that has every key of a sample at this rate. Whole halvings are read faster."""
        level = Levels(self.layout.rate, ()).reaching(rate)
        return level - level % LEVELS_PER_HALVING

    def _filters(self, known: Knowledge, key: Ref) -> Iterator[exp.Expr]:
        """The filters on the sampled table that this one can test, having stored its columns."""
        alias, name = key
        for role in self.layout.roles:
            if role.parent == 0 and role.link == Link(
                (str(self.layout.unit),), known.tables[alias], (name,)
            ):
                stored: dict[exp.Expr, exp.Expr] = {
                    trees.column(n, alias): trees.column(at) for n, at in role.columns.items()
                }
                for test in known.block.conditions:
                    if stored.keys() >= {*test.find_all(exp.Column)} and not marked(SUBQUERY, test):
                        yield trees.rewritten(test, stored.get)


def samples_of(known: Knowledge, alias: str) -> Iterator[tuple[Synopsis, Layout]]:
    """Those that have every row of the units that they drew."""
    for synopsis in known.synopses:
        definition = synopsis.definition
        if definition.table == known.tables[alias] and definition.kind in KINDS:
            layout = Layout.from_json(synopsis.layout)
            if not layout.capped:
                yield synopsis, layout


def find_partners(known: Knowledge, seed: int, keys: set[Ref], joined: set[Ref]) -> list[Partner]:
    """`keys` equal the sample's unit on every row, and `joined` wherever their tables have one."""
    found = {}
    for alias, column in sorted({*joined, *_in_subqueries(known, keys)}):
        if known.is_small(alias) or not all(
            _hashed_alike(known, key, (alias, column)) for key in keys
        ):
            continue
        fitting = [
            Partner(alias, synopsis, layout)
            for synopsis, layout in samples_of(known, alias)
            if (layout.unit, synopsis.definition.seed) == (column, seed)
            and layout.roles[0].columns.keys() >= {*_needed(known, alias)}
        ]
        if fitting:
            found[alias] = max(fitting, key=lambda partner: partner.layout.rate)
    return list(found.values())


def correlations(known: Knowledge) -> Iterator[tuple[Ref, Ref]]:
    """Pairs of a column of the block and one of a subquery, whose other rows cannot matter."""
    block = known.block
    for node in (node for tree in block.expressions for node in tree.find_all(exp.Anonymous)):
        if function_name(node) == SUBQUERY:
            inner = block.subqueries[node.expressions[0].name]
            for pair in filter(None, map(equated, inner.conditions)):
                for outside, inside in (pair, pair[::-1]):
                    if outside[0] in block.tables and inside[0] in inner.tables:
                        yield outside, inside
            if isinstance(test := node.parent, exp.In) and node.arg_key == "query":
                yield from _listed(known, test, inner)


def _listed(known: Knowledge, test: exp.In, inner: Block) -> Iterator[tuple[Ref, Ref]]:
    outside, inside = as_ref(test.this), as_ref(inner.outputs[0])
    if not (outside and inside and inside[0] in inner.tables) or inner.is_cut:
        return
    by_key = not inner.aggregated or inside in map(as_ref, inner.keys)
    # A NULL on either side turns false into NULL, which only a plain filter cannot tell apart.
    no_nulls = known.never_null(outside) and known.never_null(inside)
    if by_key and (test in known.block.conditions or no_nulls):
        yield outside, inside


def _in_subqueries(known: Knowledge, keys: set[Ref]) -> Iterator[Ref]:
    return (inside for outside, inside in correlations(known) if outside in keys)


def _hashed_alike(known: Knowledge, one: Ref, other: Ref) -> bool:
    fields = known.field(one), known.field(other)
    return comparable(*fields) and fields[0].hashed_as == fields[1].hashed_as


def _needed(known: Knowledge, alias: str) -> list[str]:
    return sorted(name for owner, name in known.block.used if owner == alias)
