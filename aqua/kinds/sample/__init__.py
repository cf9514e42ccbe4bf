"""Nested samples of a table's rows, each row stored with the rows it joins to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from aqua.answer import Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.survey import Survey
from aqua.kinds.base import Changes, Design, Kind, Plan
from aqua.kinds.identifiers import Identifier
from aqua.kinds.sample import tidying
from aqua.kinds.sample.design import SampleDesign
from aqua.kinds.sample.following import Follower
from aqua.kinds.sample.layout import Layout
from aqua.kinds.sample.partners import samples_of
from aqua.kinds.sample.plan import SamplePlan
from aqua.kinds.sample.pool import Pool
from aqua.kinds.sample.source import Source
from aqua.rewriter.decline import Decline, each_possible, unsupported
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.outer_joins import simplify_left_joins
from aqua.warehouse.base import Warehouse

# Unasked, a distinct sample takes up to this share of its table's room, to hold so many values.
_SHARE, _VALUES, _FEWEST_VALUES = 0.18, 8_000, 1_500
_MOST_ROWS_PER_VALUE = 100  # a guess at the cap


class Sample(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return SampleDesign(definition, survey, links)

    def follow(self, synopsis: Synopsis, changes: Changes) -> Synopsis:
        return Follower(changes.warehouse, synopsis, changes.facts).follow(changes.deltas)

    def tidy(self, warehouse: Warehouse, synopsis: Synopsis, facts: Facts) -> Synopsis:
        return tidying.tidy(warehouse, synopsis, facts)

    def suggestions(self, column: Identifier, room: float) -> Iterator[Design]:
        """A distinct sample, if it can have enough values with most of their rows."""
        if column.is_sampled or column.is_unique:
            return
        survey, definition = column.survey, column.definition("distinct")
        rows, (sizes, values) = (
            survey.rows(column.table),
            survey.frequencies(column.table, column.name),
        )
        each = np.minimum(sizes, _MOST_ROWS_PER_VALUE) @ values / values.sum()
        if each < _MOST_ROWS_PER_VALUE / 2:
            design = SampleDesign(definition, survey, column.links)
            rate = min(_VALUES * each / rows, _SHARE * room / design.size(survey.warehouse))
            if rate * rows >= _FEWEST_VALUES * each:
                design.definition = replace(definition, options={"rate": rate})
                yield design

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        if known.block.branches:
            return [SamplePlan(known, _pool_of_branches(synopsis, known), columns)]
        layout = Layout.from_json(synopsis.layout)
        source = _source(synopsis, layout, known, paired=True)
        sources = [source] if source.partners else []
        others = samples_of(known, source.root)
        # By itself, a sample of whole keys is worse than one of single rows.
        needs_keys = known.block.per or source.counts_values
        if layout.unit_rows == 1 or needs_keys or all(o.unit_rows > 1 for _, o in others):
            alone = (
                Source(synopsis, layout, known, source.root, paired=False) if sources else source
            )
            sources.append(alone)
        if not sources:
            raise Decline(f"{synopsis.definition.name} has no partner in this query")
        return each_possible(sources, lambda one: SamplePlan(known, Pool(known, [one]), columns))


def _source(synopsis: Synopsis, layout: Layout, known: Knowledge, *, paired: bool) -> Source:
    table = synopsis.definition.table
    if not (roots := known.roots(table)):
        raise Decline(f"{table.name} is not the table whose rows are aggregated")
    found = each_possible(roots, lambda root: Source(synopsis, layout, known, root, paired=paired))
    return min(found, key=lambda one: one.unit_rows)


def _pool_of_branches(synopsis: Synopsis, known: Knowledge) -> Pool:
    """This synopsis wherever it serves, and in other branches the largest that does."""
    if known.block.per:
        raise unsupported("an aggregate of per-key aggregates over a UNION ALL")
    parts: list[Source | Knowledge] = []
    for branch in known.branches:
        simplify_left_joins(branch)
        aliases = sorted(branch.block.tables, key=known.rows)[-1:]
        samples = [one for alias in aliases for one in samples_of(known, alias)]
        samples.sort(key=lambda one: (one[0] is not synopsis, -one[0].rows))
        found: list[Source] = []
        for sample in samples:
            with suppress(Decline):
                found.append(_source(*sample, branch, paired=False))
        parts.append(next((one for one in found if one.unit is None), branch))
    if not any(isinstance(one, Source) and one.synopsis is synopsis for one in parts):
        raise Decline(f"{synopsis.definition.name} can stand in for no branch of the UNION ALL")
    return Pool(known, parts)
