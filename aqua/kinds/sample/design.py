"""Choosing a sample's inclusion probabilities, and building it."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design
from aqua.kinds.checks import check_options, counted_field, field_named, grouping_field, unusable
from aqua.kinds.sample import bands, copies, joins, placing, tidying, whole_keys
from aqua.kinds.sample.census import MOST_COLUMNS, Census, likely_groupings
from aqua.kinds.sample.drawing import draw
from aqua.kinds.sample.layout import BY_KEY, CAPPED, Layout, Role, Stratification
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName
from synopses.distinct import cap_for, rate_for
from synopses.levels import Levels

_DEFAULT_RATE = 0.01


class SampleDesign(Design):
    def __init__(self, definition: Definition, survey: Survey, links: LinkFinder) -> None:
        if not definition.automatic:
            definition = replace(definition, options={"rate": _DEFAULT_RATE} | definition.options)
            _check(definition, survey.warehouse)
        self.definition, self._survey = definition, survey
        self._glimpse = survey.glimpse(definition.table)
        self._by_key = definition.kind in BY_KEY
        joining = {name for link in links.links(definition.table) for name in link.columns}
        self._measures = [
            name
            for name, seen in self._glimpse.columns.items()
            if seen.field.family.numeric and name not in joining
        ]
        self._groupings = []
        if self._by_key:
            self._measures = []
        elif definition.automatic:
            self._groupings = likely_groupings(survey, definition.table, joining)
        elif definition.kind == "congressional":
            self._groupings = definition.columns
        else:
            self._measures = definition.columns or self._measures * (definition.kind == "outlier")
        self._roles, self._times = joins.choose(definition, survey, links, self._groupings)
        self.tables = list(dict.fromkeys(role.table for role in self._roles))

    def size(self, warehouse: Warehouse) -> float:
        """For the whole table, if no rate has been chosen."""
        kept = self._survey.rows(self.definition.table) * self.definition.options.get("rate", 1)
        return kept * self._row_bytes

    def most_rows(self) -> int:
        return max(
            int(self._survey.rows(self.definition.table) * self.definition.options["rate"]), 1
        )

    @cached_property
    def _row_bytes(self) -> float:
        """From a trial, which writes a file."""
        warehouse, source = self._survey.warehouse, self._glimpse.source
        layout = Layout(1.0, self._roles, time=self._time(self._roles))
        rows = draw(warehouse, source, layout, copies.among(warehouse, source, layout))
        joined = warehouse.scratch(joins.joined(warehouse, rows, self._roles))
        stored = placing.in_order(warehouse, joined, layout)
        return warehouse.trial_bytes(stored) / max(warehouse.count(joined), 1)

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        definition, own = self.definition, facts[self.definition.table]
        layout = self._lay_out(warehouse, own, joins.verified(self._roles, facts))
        room = definition.room(own.version.rows)
        drawn = drawn_from(warehouse, layout)
        # Stored first, so that the engine knows that the sample is the small side of each join.
        first = warehouse.scratch(drawn)
        kept = tidying.within(warehouse, first, layout, room) if self._by_key else first
        flags = [CAPPED] * bool(layout.cap)
        joined = warehouse.scratch(joins.joined(warehouse, kept, layout.roles, flags))
        layout.capped = whole_keys.capped_values(warehouse, joined, layout) if layout.cap else []
        layout.ordinary = layout.rate * own.version.rows / room if room else 1.0
        joins.find_flags(warehouse, joined, layout.roles)
        storage = placing.store(warehouse, joined, layout)
        for scratch in (first, joined):
            warehouse.drop(scratch)

        versions = {role.table: facts[role.table].version for role in layout.roles}
        size = warehouse.count(warehouse.own(storage))
        if definition.automatic and not self._by_key:
            kind = (
                "congressional" if layout.strata else "outlier" if layout.is_boosted else "uniform"
            )
            columns = layout.strata.columns if layout.strata else [*layout.thresholds]
            definition = replace(definition, kind=kind, columns=columns)
        auxiliary = [layout.strata.storage] if layout.strata else []
        keys = [(role.table, [*role.link.key]) for role in layout.roles if role.link]
        keys += [(definition.table, layout.key)] if layout.key and not self._by_key else []
        return Synopsis(definition, versions, storage, size, layout.to_json(), auxiliary, keys)

    def _lay_out(self, warehouse: Warehouse, facts: Facts, roles: list[Role]) -> Layout:
        definition, layout = self.definition, self._allot(warehouse, facts, roles)

        def cost(key: tuple[str, ...]) -> tuple[object, ...]:
            """Of hashing it, and of seeing that new rows keep it unique."""
            is_declared = key in warehouse.declared_keys(facts.table)
            width = sum(self._glimpse.columns[name].width for name in key)
            return len(key), not is_declared, key[0] not in facts.clustered, width

        key = min((k for k in facts.keys if {*k} <= {*facts.never_null}), key=cost, default=())
        layout.key = definition.columns if self._by_key else [*key]
        if len(layout.key) == 1 and layout.key[0] in roles[0].columns:
            [layout.unit] = layout.key
        # Only samples by one column are ever paired. Others are better drawn independently.
        layout.seed = definition.seed ^ (0 if layout.unit else zlib.crc32(definition.name.encode()))
        layout.labels = self._groupings if definition.automatic else []
        layout.time, layout.locators = self._time(roles), self._locators(facts)
        if self._by_key:
            self._fit_keys(layout, definition.room(facts.version.rows))
        return layout

    def _fit_keys(self, layout: Layout, room: float) -> None:
        """Fit the layout to the sizes of the keys."""
        table, [column] = self.definition.table, self.definition.columns
        sizes, values = self._survey.frequencies(table, column)
        layout.unit_rows = layout.counted_rows = int(sizes.max(initial=1))
        if self.definition.kind == "distinct" and len(sizes):
            cap = cap_for(sizes, values, room)
            sizes = np.minimum(sizes, cap)
            layout.rate, layout.population = rate_for(sizes, values, room), [int(sizes @ values)]
            layout.cap = cap if cap < layout.unit_rows else 0

    def _allot(self, warehouse: Warehouse, facts: Facts, roles: list[Role]) -> Layout:
        """Decide each row's inclusion probability."""
        rows = max(facts.version.rows, 1)
        share = self.definition.room(rows) / rows
        starts, dormant = bands.thresholds(warehouse, self._glimpse, facts, self._measures, share)
        census = Census(warehouse, facts, self._groupings, starts)
        strata = census.for_rare_groups(share) if self.definition.automatic else census.congress()
        rate = Levels.within(share, strata.population).top_rate
        layout = Layout(rate, roles, strata.population, thresholds=starts, dormant=dormant)
        layout.bands = [*census.band_ranges().items()]
        if strata.boosts:
            warehouse.create(storage := storage_name("strata"), strata.boosts)
            rows = warehouse.count(warehouse.own(storage))
            layout.strata = Stratification(strata.columns, storage, rows)
        return layout

    def _time(self, roles: list[Role]) -> str | None:
        names = joins.stored_names(roles)
        times = [name for name in self._times if name in names]
        theirs = [name for name in times if self._by_key and not name.startswith("t0_")]
        return next(iter(theirs or times), None)

    def _locators(self, facts: Facts) -> list[str]:
        """The stored column with the most values, and the best that is kept in order."""
        seen = self._glimpse.columns
        usable = [
            name
            for name in self._roles[0].columns
            if name in facts.never_null and seen[name].field.is_hashable
        ]
        usable.sort(key=lambda name: (not seen[name].width, seen[name].distinct), reverse=True)
        in_order = [name for name in usable if name in facts.clustered]
        return list(dict.fromkeys([*in_order[:1], *usable[:1]]))


def drawn_from(warehouse: Warehouse, layout: Layout) -> exp.Select:
    """All that a layout draws from its table."""
    table = warehouse.table(layout.roles[0].table)
    rows = draw(
        warehouse, table, layout, None if layout.key else copies.among(warehouse, table, layout)
    )
    return whole_keys.capped(warehouse, whole_keys.unflagged(rows), layout) if layout.cap else rows


def _check(definition: Definition, warehouse: Warehouse) -> None:
    kind, columns = definition.kind, definition.columns
    check_options(definition, ["rate"])
    if not 0 < (rate := definition.options["rate"]) <= 1:
        raise ProgrammingError(f"rate must be above 0 and at most 1, not {rate:g}")
    if kind == "uniform" and columns:
        raise ProgrammingError("uniform takes no columns")
    if kind == "congressional" and not 0 < len(columns) <= MOST_COLUMNS:
        raise ProgrammingError(f"congressional takes from 1 to {MOST_COLUMNS} grouping columns")
    if kind in BY_KEY:
        counted_field(definition, warehouse)
    for name in columns:
        if kind in ("congressional", "join_key"):
            grouping_field(definition, name, warehouse)
        elif (
            kind == "outlier" and not (f := field_named(definition, name, warehouse)).family.numeric
        ):
            raise unusable(definition, f)
