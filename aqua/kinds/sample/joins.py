"""Which tables and columns are stored with a sample's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import SMALL_TABLE_ROWS, Definition, Facts
from aqua.catalog.survey import Impression, Survey
from aqua.kinds.sample.layout import BOOST, BY_KEY, LEVEL, Role
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family, TableName

_MOST_ROLES = 24
_LONGEST_PATH = 4
_FEW_VALUES, _HANDFUL = 5_000, 64
_ROOMY = 10_000_000  # a smaller table's sample is shorter of rows than of time
_SHORT_TEXT, _LONG_TEXT = 16, 48


def choose(
    definition: Definition, survey: Survey, links: LinkFinder, groupings: Sequence[str]
) -> tuple[list[Role], list[str]]:
    """The roles with their columns, and the names under which dates and times would be stored.

    What is cheap or likely to be asked for is stored. A query can join back for the rest.
    """
    roles, times, rows = _roles(definition.table, links), [], survey.rows(definition.table)
    has_partner = definition.automatic and definition.kind != "distinct"
    main = links.main(definition.table) if has_partner else None
    if is_narrow := definition.automatic and definition.kind in BY_KEY:
        roles = [role for role in roles if role.parent <= 0 and role.link in (None, main)]
    for role in roles:
        columns = survey.glimpse(role.table).columns
        children = [child.link for child in roles if child.parent == role.number]
        needed = {name for link in children if link for name in link.columns}
        if role.number == 0:
            needed.update([*groupings, *definition.columns] if definition.automatic else columns)
        # A measure of a distant table is seldom summed over these rows, and the table of the main
        # join can be reached through its own sample.
        is_remote = role.parent > 0 or (role.link is not None and role.link == main)
        for name, seen in columns.items():
            if seen.field.family.temporal:
                times.append(_stored(role, name))
            elif is_narrow and role.link:
                continue  # it has a partner for that table, and needs only its dates, to filter by
            if name in needed or _worth_storing(seen, role, survey, rows, is_remote=is_remote):
                role.columns[name] = _stored(role, name)
        if role.link:
            _share_keys(role, roles[role.parent], survey)
        elif not role.columns:
            role.columns = {name: _stored(role, name) for name in columns}
    return roles, times


def _share_keys(role: Role, parent: Role, survey: Survey) -> None:
    """A key is not stored again if it has the type of the column that joins to it."""
    assert role.link is not None
    own, theirs = (survey.glimpse(one.table).columns for one in (role, parent))
    for column, key in zip(role.link.columns, role.link.key, strict=True):
        alike = theirs[column].field.type == own[key].field.type
        role.columns[key] = parent.columns[column] if alike else _stored(role, key)


def _stored(role: Role, name: str) -> str:
    return f"t{role.number}_{name}"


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


def verified(roles: list[Role], facts: Mapping[TableName, Facts]) -> list[Role]:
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


def flag(role: Role) -> str:
    return f"found{role.number}"


def find_flags(warehouse: Warehouse, rows: exp.Table, roles: list[Role]) -> None:
    """Put to use the flag of each role in which some of these joined rows have no partner."""
    if unused := [role for role in roles[1:] if not role.flag]:
        tests = (trees.call("bool_and", trees.column(flag(role))) for role in unused)
        [found] = warehouse.query(trees.select(tests, rows))
        for role, is_always in zip(unused, found, strict=True):
            role.flag = flag(role) if is_always is False else None


def stored_names(roles: list[Role], *, every_flag: bool = False) -> list[str]:
    names = dict.fromkeys(stored for role in roles for stored in role.columns.values())
    return [*names, *(flag(role) for role in roles[1:] if role.flag or every_flag)]


def joined(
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
        outputs[flag(role)] = found
    return trees.select([trees.named(value, name) for name, value in outputs.items()], *sources)
