"""Choosing a sample's joins and columns, and building it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from aqua import trees
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import SMALL_TABLE_ROWS, Definition, Facts, Synopsis
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Impression, Survey, frequencies
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design
from aqua.kinds.checks import check_options, counted_field, field_named, grouping_field, unusable
from aqua.kinds.sample import bands, whole_keys
from aqua.kinds.sample.census import MOST_COLUMNS, Census, likely_groupings
from aqua.kinds.sample.drawing import draw
from aqua.kinds.sample.layout import BOOST, CAPPED, LEVEL, Layout, Role, Stratification
from aqua.kinds.sample.placing import storage_order
from aqua.warehouse.base import Family, TableName, Warehouse
from synopses.distinct import cap_for, rate_for
from synopses.levels import Levels

_TIMES = (Family.DATE, Family.TIMESTAMP)
_BY_KEY = ("join_key", "distinct")
_DEFAULT_RATE = 0.01
_MOST_ROLES = 24
_LONGEST_PATH = 4
_FEW_VALUES, _HANDFUL = 5_000, 64
_ROOMY = 10_000_000  # a smaller table's sample is shorter of rows than of time
_SHORT_TEXT, _LONG_TEXT = 16, 48


class SampleDesign(Design):
    def __init__(self, definition: Definition, survey: Survey, links: LinkFinder) -> None:
        if not definition.automatic:
            definition = replace(definition, options={"rate": _DEFAULT_RATE} | definition.options)
            _check(definition, survey.warehouse)
        self.definition, self._survey = definition, survey
        self._glimpse = survey.glimpse(definition.table)
        self._by_key = definition.kind in _BY_KEY
        self._roles = _roles(definition.table, links)
        has_partner = definition.automatic and definition.kind != "distinct"
        self._main = links.main(definition.table) if has_partner else None
        if self._by_key and definition.automatic:
            self._roles = [
                role for role in self._roles if role.parent <= 0 and role.link in (None, self._main)
            ]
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
        self._times: list[str] = []
        for role in self._roles:
            self._choose_columns(role, survey)
        self.tables = list(dict.fromkeys(role.table for role in self._roles))

    def size(self, warehouse: Warehouse) -> float:
        """For the whole table, if no rate has been chosen."""
        rows = draw(warehouse, self._glimpse.source, Layout(1.0, self._roles), seed=0)
        joined = warehouse.scratch(_joined(warehouse, rows, self._roles))
        stored = self._sorted(warehouse, joined, _stored_names(self._roles))
        kept = self._survey.rows(self.definition.table) * self.definition.options.get("rate", 1)
        return kept * warehouse.trial_bytes(stored) / max(warehouse.count(joined), 1)

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        definition, own = self.definition, facts[self.definition.table]
        roles = _verified(self._roles, facts)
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
        joined = warehouse.scratch(_joined(warehouse, kept, roles, flags))
        layout.capped = whole_keys.capped_values(warehouse, joined, layout) if cap else []
        for role in roles[1:]:
            flag = trees.column(_flag(role))
            if warehouse.count(trees.select([flag], joined, where=[flag.not_()])):
                role.flag = flag.name

        storage = storage_name("sample")
        names = _stored_names(roles) + [BOOST] * layout.is_boosted + flags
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

    def _choose_columns(self, role: Role, survey: Survey) -> None:
        """Store what is cheap or likely to be asked for. A query can join back for the rest."""
        glimpse = survey.glimpse(role.table)
        children = [child.link for child in self._roles if child.parent == role.number]
        joining = {name for link in children if link for name in link.columns}
        joining.update([*self._groupings, *self.definition.columns] if role.number == 0 else ())
        rows = survey.rows(self.definition.table)
        # A measure of a distant table is seldom summed over these rows, and the table of the main
        # join can be reached through its own sample.
        is_remote = role.parent > 0 or (role.link is not None and role.link == self._main)
        everything = role.number == 0 and not self.definition.automatic
        # A sample by key has a partner for the other table, and needs only its dates, to filter by.
        only_dates = self._by_key and self.definition.automatic and role.link is not None
        for name, seen in glimpse.columns.items():
            if seen.field.family in _TIMES:
                self._times.append(f"t{role.number}_{name}")
            elif only_dates:
                continue
            if (
                everything
                or name in joining
                or _worth_storing(seen, role, survey, rows, is_remote=is_remote)
            ):
                role.columns[name] = f"t{role.number}_{name}"
        if role.link:
            parent = self._roles[role.parent]
            theirs = survey.glimpse(parent.table).columns
            for column, key in zip(role.link.columns, role.link.key, strict=True):
                alike = theirs[column].field.type == glimpse.columns[key].field.type
                role.columns[key] = parent.columns[column] if alike else f"t{role.number}_{key}"
        elif not role.columns:
            role.columns = {name: f"t0_{name}" for name in glimpse.columns}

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
    if kind in _BY_KEY:
        counted_field(definition, warehouse)
    for name in columns:
        if kind in ("congressional", "join_key"):
            grouping_field(definition, name, warehouse)
        elif (
            kind == "outlier" and not (f := field_named(definition, name, warehouse)).family.numeric
        ):
            raise unusable(definition, f)


def _roles(table: TableName, links: LinkFinder) -> list[Role]:
    """Follow many-to-one joins outwards, nearest first."""
    roles = [Role(0, table, -1, None, {})]
    paths = [[table]]
    # A key equals the column that joins to it, so two routes through it reach the same row.
    origins: dict[tuple[int, str], tuple[int, str]] = {}
    reached: set[tuple[object, ...]] = set()
    for role in roles:
        for link in links.links(role.table):
            start = [origins.get((role.number, name), (role.number, name)) for name in link.columns]
            route = (*start, link.target, link.key)
            room = len(roles) < _MOST_ROLES and len(paths[role.number]) <= _LONGEST_PATH
            if room and route not in reached and link.target not in paths[role.number]:
                reached.add(route)
                origins |= {(len(roles), key): at for key, at in zip(link.key, start, strict=True)}
                paths.append([*paths[role.number], link.target])
                roles.append(Role(len(roles), link.target, role.number, link, {}))
    return roles


def _verified(roles: list[Role], facts: Mapping[TableName, Facts]) -> list[Role]:
    """The roles reached through keys that proved unique on every row."""
    kept = {0: replace(roles[0])}
    for role in roles[1:]:
        keys = facts[role.table].keys
        if role.parent in kept and role.link and any({*key} <= {*role.link.key} for key in keys):
            kept[role.number] = replace(role)
    return list(kept.values())


def _worth_storing(
    seen: Impression, role: Role, survey: Survey, sampled_rows: int, *, is_remote: bool
) -> bool:
    if role.link and survey.rows(role.table) <= SMALL_TABLE_ROWS:  # quick to join back to
        compact = seen.field.family is not Family.FRACTION and seen.width <= _LONG_TEXT
        return compact and seen.distinct <= _HANDFUL and sampled_rows > _ROOMY
    if seen.field.family not in (Family.TEXT, Family.OTHER):
        return not (is_remote and seen.field.family.numeric and seen.distinct > _FEW_VALUES)
    if not role.link:
        return seen.width <= _SHORT_TEXT or seen.distinct <= survey.glimpse(role.table).rows / 5
    return seen.distinct <= _FEW_VALUES and seen.width <= _LONG_TEXT


def _flag(role: Role) -> str:
    return f"found{role.number}"


def _stored_names(roles: list[Role]) -> list[str]:
    names = dict.fromkeys(stored for role in roles for stored in role.columns.values())
    return [*names, *(role.flag for role in roles if role.flag)]


def _joined(
    warehouse: Warehouse, rows: exp.Table | exp.Select, roles: list[Role], flags: Sequence[str] = ()
) -> exp.Select:
    """Left joins, since real foreign keys are often NULL or unmatched."""
    outputs: dict[str, exp.Expr] = {
        name: trees.column(name, "t0") for name in (LEVEL, BOOST, *flags)
    }
    outputs |= {stored: trees.column(stored, "t0") for stored in roles[0].columns.values()}
    sources = [trees.source(rows, "t0")]
    by_number = {role.number: role for role in roles}
    for role in roles[1:]:
        assert role.link is not None
        alias, parent = f"t{role.number}", by_number[role.parent]
        condition = trees.all_of(
            outputs[parent.columns[column]].eq(trees.column(key, alias))
            for column, key in zip(role.link.columns, role.link.key, strict=True)
        )
        target = trees.source(warehouse.table(role.table), alias)
        sources.append(exp.Join(this=target, side="LEFT", on=condition))
        for name, stored in role.columns.items():
            outputs.setdefault(stored, trees.column(name, alias))
        found = trees.is_null(trees.column(role.link.key[0], alias)).not_()
        outputs[_flag(role)] = found
    return trees.select([trees.named(value, name) for name, value in outputs.items()], *sources)
