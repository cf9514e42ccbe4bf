"""Choosing a sample's inclusion probabilities, and building it."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Survey, frequencies
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design
from aqua.kinds.checks import check_options, counted_field, field_named, grouping_field, unusable
from aqua.kinds.sample import bands, joins, whole_keys
from aqua.kinds.sample.census import MOST_COLUMNS, Census, likely_groupings
from aqua.kinds.sample.drawing import draw
from aqua.kinds.sample.layout import BOOST, BY_KEY, CAPPED, LEVEL, Layout, Role, Stratification
from aqua.kinds.sample.placing import storage_order
from aqua.warehouse.base import TableName, Warehouse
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

    @cached_property
    def _row_bytes(self) -> float:
        """From a trial, which writes a file."""
        warehouse = self._survey.warehouse
        rows = draw(warehouse, self._glimpse.source, Layout(1.0, self._roles), seed=0)
        joined = warehouse.scratch(joins.joined(warehouse, rows, self._roles))
        stored = self._sorted(warehouse, joined, joins.stored_names(self._roles))
        return warehouse.trial_bytes(stored) / max(warehouse.count(joined), 1)

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        definition, own = self.definition, facts[self.definition.table]
        roles = joins.verified(self._roles, facts)
        layout = self._allot(warehouse, own, roles)
        key = next((key for key in own.keys if set(key) <= set(own.never_null)), None)
        key = tuple(definition.columns) if self._by_key else key
        if key and len(key) == 1 and key[0] in roles[0].columns:
            layout.unit = key[0]
        room = definition.options["rate"] * own.version.rows
        cap = self._fit_keys(warehouse, layout, room) if self._by_key else None
        flags = [CAPPED] if cap else []
        fields = [self._glimpse.columns[name].field for name in key] if key else None
        # Only samples by one column are ever paired. Others are better drawn independently.
        seed = definition.seed ^ (0 if layout.unit else zlib.crc32(definition.name.encode()))
        rows = draw(warehouse, warehouse.table(definition.table), layout, seed, fields)
        # Stored first, so that the engine knows that the sample is the small side of each join.
        drawn = warehouse.scratch(whole_keys.capped(warehouse, rows, layout, cap) if cap else rows)
        kept = whole_keys.within(warehouse, drawn, layout, room, flags) if self._by_key else drawn
        joined = warehouse.scratch(joins.joined(warehouse, kept, roles, flags))
        layout.capped = whole_keys.capped_values(warehouse, joined, layout) if cap else []
        for role in roles[1:]:
            flag = trees.column(joins.flag(role))
            if warehouse.count(trees.select([flag], joined, where=[flag.not_()])):
                role.flag = flag.name

        storage = storage_name("sample")
        names = joins.stored_names(roles) + [BOOST] * layout.is_boosted + flags
        warehouse.create(storage, self._sorted(warehouse, joined, names))
        for scratch in (drawn, joined):
            warehouse.drop(scratch)
        versions = {role.table: facts[role.table].version for role in roles}
        size = warehouse.count(warehouse.own(storage))
        if definition.automatic and not self._by_key:
            kind = (
                "congressional" if layout.strata else "outlier" if layout.is_boosted else "uniform"
            )
            columns = layout.strata.columns if layout.strata else [*layout.thresholds]
            definition = replace(definition, kind=kind, columns=columns)
        auxiliary = [layout.strata.storage] if layout.strata else []
        return Synopsis(definition, versions, storage, size, layout.to_json(), auxiliary)

    def _fit_keys(self, warehouse: Warehouse, layout: Layout, room: float) -> int | None:
        """Fit the layout to the sizes of the keys. Returns a cap on each one's rows, if any."""
        table, [column] = self.definition.table, self.definition.columns
        sizes, values = frequencies(warehouse, table, column)
        layout.unit_rows = int(sizes.max(initial=1))
        if self.definition.kind != "distinct":
            return None
        cap = cap_for(sizes, values, room)
        sizes = np.minimum(sizes, cap)
        layout.rate, layout.population = rate_for(sizes, values, room), [int(sizes @ values)]
        return cap if cap < layout.unit_rows else None

    def _allot(self, warehouse: Warehouse, facts: Facts, roles: list[Role]) -> Layout:
        """Decide each row's inclusion probability."""
        share = self.definition.options["rate"]
        starts = bands.thresholds(warehouse, self._glimpse, facts, self._measures, share)
        census = Census(warehouse, facts, self._groupings, starts)
        strata = census.for_rare_groups(share) if self.definition.automatic else census.congress()
        rate = Levels.within(share, strata.population).top_rate
        ranges = [*census.band_ranges().items()]
        layout = Layout(rate, roles, strata.population, thresholds=starts, bands=ranges)
        if strata.boosts:
            warehouse.create(storage := storage_name("strata"), strata.boosts)
            rows = warehouse.count(warehouse.own(storage))
            layout.strata = Stratification(strata.columns, storage, rows)
        return layout

    def _sorted(self, warehouse: Warehouse, joined: exp.Table, names: list[str]) -> exp.Select:
        times = [name for name in self._times if name in names]
        theirs = [name for name in times if self._by_key and not name.startswith("t0_")]
        order = storage_order(warehouse, joined, next(iter(theirs or times), None))
        return trees.select(map(trees.column, [*names, LEVEL]), joined).order_by(*order)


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
