"""Choosing a sample's joins and columns, and building it."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition, Facts, Synopsis
from aqua.catalog.store import storage_name
from aqua.catalog.survey import Glimpse, Impression, Survey
from aqua.errors import ProgrammingError
from aqua.kinds.base import Design
from aqua.kinds.sample.drawing import draw
from aqua.kinds.sample.layout import LEVEL, Layout, Role
from aqua.warehouse.base import Family, TableName, Warehouse
from synopses.levels import LEVELS_PER_HALVING, rate_within

_MOST_ROLES = 24
_LONGEST_PATH = 4
_FEW_VALUES = 5_000
_SHORT_TEXT, _LONG_TEXT = 16, 48


class SampleDesign(Design):
    def __init__(self, definition: Definition, survey: Survey, links: LinkFinder) -> None:
        for option, value in definition.options.items():
            if option != "rate":
                raise ProgrammingError(f"a uniform sample takes the option rate, not {option}")
            if not 0 < value <= 1:
                raise ProgrammingError(f"rate must be above 0 and at most 1, not {value:g}")
        self.definition = definition
        self._glimpse = survey.glimpse(definition.table)
        self._roles = _roles(definition.table, links)
        for role in self._roles:
            self._choose_columns(role, survey)
        self.tables = list(dict.fromkeys(role.table for role in self._roles))

    def bytes_per_row(self, warehouse: Warehouse) -> float:
        rows = draw(warehouse, self._glimpse.source, self._roles[0].columns, seed=0, rate=1.0)
        joined = warehouse.scratch(_joined(warehouse, rows, self._roles))
        stored = self._sorted(joined, _stored_names(self._roles))
        return warehouse.trial_bytes(stored) / max(warehouse.count(joined), 1)

    def build(self, warehouse: Warehouse, facts: Mapping[TableName, Facts]) -> Synopsis:
        definition, own = self.definition, facts[self.definition.table]
        roles = _verified(self._roles, facts)
        rate = rate_within(definition.options["rate"], own.version.rows)
        key = next((key for key in own.keys if set(key) <= set(own.never_null)), None)
        table = warehouse.table(definition.table)
        rows = draw(warehouse, table, roles[0].columns, definition.seed, rate, key)
        # Stored first, so that the engine knows that the sample is the small side of each join.
        drawn = warehouse.scratch(rows)
        joined = warehouse.scratch(_joined(warehouse, drawn, roles))
        for role in roles[1:]:
            flag = trees.column(_flag(role))
            if warehouse.count(trees.select([flag], joined, where=[flag.not_()])):
                role.flag = flag.name

        storage = storage_name("sample")
        warehouse.create(storage, self._sorted(joined, _stored_names(roles)))
        for scratch in (drawn, joined):
            warehouse.drop(scratch)
        versions = {role.table: facts[role.table].version for role in roles}
        size = warehouse.count(warehouse.own(storage))
        return Synopsis(definition, versions, storage, size, Layout(rate, roles).to_json())

    def _choose_columns(self, role: Role, survey: Survey) -> None:
        """Store what is cheap or likely to be asked for. A query can join back for the rest."""
        glimpse = survey.glimpse(role.table)
        children = [child.link for child in self._roles if child.parent == role.number]
        joining = {name for link in children if link for name in link.columns}
        everything = role.number == 0 and not self.definition.automatic
        for name, seen in glimpse.columns.items():
            if everything or name in joining or _worth_storing(seen, glimpse, role.number == 0):
                role.columns[name] = f"t{role.number}_{name}"
        if role.link:
            parent = self._roles[role.parent]
            theirs = survey.glimpse(parent.table).columns
            for column, key in zip(role.link.columns, role.link.key, strict=True):
                alike = theirs[column].field.type == glimpse.columns[key].field.type
                role.columns[key] = parent.columns[column] if alike else f"t{role.number}_{key}"
        elif not role.columns:
            role.columns = {name: f"t0_{name}" for name in glimpse.columns}

    def _sorted(self, joined: exp.Table, names: list[str]) -> exp.Select:
        """Small levels first, and by time within each, so that a scan can skip what it may."""
        halving = exp.Floor(this=trees.column(LEVEL) / LEVELS_PER_HALVING)
        order: list[exp.Expr] = [halving.desc()]
        for name, seen in self._glimpse.columns.items():
            if seen.field.family in (Family.DATE, Family.TIMESTAMP) and len(order) == 1:
                order.append(trees.column(self._roles[0].columns[name]).asc())
        return trees.select(map(trees.column, [*names, LEVEL]), joined).order_by(*order)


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


def _worth_storing(seen: Impression, glimpse: Glimpse, is_sampled: bool) -> bool:
    if seen.field.family not in (Family.TEXT, Family.OTHER):
        return True
    if is_sampled:
        return seen.width <= _SHORT_TEXT or seen.distinct <= glimpse.rows / 5
    return seen.distinct <= _FEW_VALUES and seen.width <= _LONG_TEXT


def _flag(role: Role) -> str:
    return f"found{role.number}"


def _stored_names(roles: list[Role]) -> list[str]:
    names = dict.fromkeys(stored for role in roles for stored in role.columns.values())
    return [*names, *(role.flag for role in roles if role.flag)]


def _joined(warehouse: Warehouse, rows: exp.Table | exp.Select, roles: list[Role]) -> exp.Select:
    """Left joins, since real foreign keys are often NULL or unmatched."""
    outputs: dict[str, exp.Expr] = {LEVEL: trees.column(LEVEL, "t0")}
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
