"""Nested samples of a table's rows, each row stored with the rows it joins to."""

from collections.abc import Sequence

from aqua.answer import Column
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.survey import Survey
from aqua.kinds.base import Design, Kind, Plan
from aqua.kinds.sample.design import SampleDesign
from aqua.kinds.sample.plan import SamplePlan
from aqua.rewriter.knowledge import Knowledge


class Sample(Kind):
    def design(self, definition: Definition, survey: Survey, links: LinkFinder) -> Design:
        return SampleDesign(definition, survey, links)

    def plan(self, synopsis: Synopsis, known: Knowledge, columns: Sequence[Column]) -> Plan:
        return SamplePlan(synopsis, known, columns)
