"""Nested samples of a table's rows, each row stored with the rows it joins to."""

from collections.abc import Sequence

from aqua.answer import Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.survey import Survey
from aqua.kinds.base import Design, Kind, Plan
from aqua.kinds.sample.design import SampleDesign
from aqua.kinds.sample.layout import Layout
from aqua.kinds.sample.partners import samples_of
from aqua.kinds.sample.plan import SamplePlan
from aqua.kinds.sample.source import Source
from aqua.rewriter.decline import Decline, each_possible
from aqua.rewriter.knowledge import Knowledge


class Sample(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return SampleDesign(definition, survey, links)

    def plans(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> list[Plan]:
        block, layout = known.block, Layout.from_json(synopsis.layout)
        table, name = synopsis.definition.table, synopsis.definition.name
        roots = [a for a, t in block.tables.items() if t == table and a not in block.optional]
        if not roots:
            raise Decline(f"{table.name} is not the table whose rows are aggregated")
        sources = each_possible(
            roots, lambda root: Source(synopsis, layout, known, root, paired=True)
        )
        source = min(sources, key=lambda one: one.unit_rows)
        sources = [source]
        if source.partners:
            sources.append(Source(synopsis, layout, known, source.root, paired=False))
        if (
            layout.unit_rows > 1
            and not block.per
            and any(other.unit_rows == 1 for _, other in samples_of(known, source.root))
        ):
            sources.pop()  # by itself, it would be worse than the sample of single rows
        if not sources:
            raise Decline(f"{name} has no partner in this query")
        return each_possible(sources, lambda one: SamplePlan(synopsis, layout, known, one, columns))
