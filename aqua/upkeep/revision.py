"""One transaction on the catalog: changes are absorbed, and then synopses dropped and built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from uuid import uuid4

from aqua.catalog import following, store
from aqua.catalog.delta import Delta
from aqua.catalog.model import Catalog, Synopsis
from aqua.catalog.profile import profile
from aqua.catalog.survey import Survey
from aqua.kinds import KINDS
from aqua.kinds.base import Design, Unfollowable
from aqua.tracker import Tracker
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName

Progress = Callable[[str], None]

# In a hurry, a synopsis is tidied only if its table is this small, or if it has outgrown its room
# by a change of this share of the table.
_QUICK_ROWS, _LARGE_SHARE = 1_000_000, 0.02


class Reviser:
    """Call on a connection of Aqua's own, and only one at a time for a warehouse."""

    def __init__(self, warehouse: Warehouse, progress: Progress = lambda step: None) -> None:
        self.warehouse, self.progress = warehouse, progress
        self.catalog: Catalog = store.load(warehouse)

    def tracker(self) -> Tracker:
        return Tracker(self.warehouse, self.catalog, patient=True)

    def absorb(self, tables: Collection[TableName] | None = None, *, hurried: bool = False) -> bool:
        """Take in what is known to have changed in some tables, or all. Returns whether any had."""
        behind = self._behind(self.catalog.facts if tables is None else tables)
        untidy = [
            one
            for one in self.catalog.synopses.values()
            if one.is_untidy and not hurried and not self.tracker().check(one).problem
        ]
        if behind or untidy:
            self._commit([], [], None, behind, hurried=hurried)
        return bool(behind or untidy)

    def build(
        self,
        designs: Sequence[Design],
        removed: Collection[str],
        survey: Survey | None = None,
        profiled: Collection[TableName] = (),
    ) -> None:
        """`profiled` are tables to take a fresh look at, beside those that need one."""
        read = [*profiled, *(table for design in designs for table in design.tables)]
        if designs or self.catalog.synopses:
            self._commit(designs, removed, survey, self._behind(read), profiled=profiled)
        self.warehouse.watch.follow_only(self.catalog.facts)
        if not self.catalog.synopses:
            store.remove_if_empty(self.warehouse)
        self.warehouse.flush()

    def _behind(self, tables: Collection[TableName]) -> set[TableName]:
        """Those that lag, with any others that a synopsis must follow at the same time."""
        tracker, behind = self.tracker(), set[TableName]()
        waiting = set(tables)
        while found := {table for table in waiting - behind if tracker.lag(table).rows}:
            behind |= found
            synopses = self.catalog.synopses.values()
            waiting = {t for one in synopses if found & one.versions.keys() for t in one.versions}
        return behind

    def _commit(
        self,
        designs: Sequence[Design],
        removed: Collection[str],
        survey: Survey | None,
        behind: Collection[TableName],
        *,
        hurried: bool = False,
        profiled: Collection[TableName] = (),
    ) -> None:
        warehouse, before = self.warehouse, self.catalog
        tables = list(dict.fromkeys([*profiled, *(t for design in designs for t in design.tables)]))
        steps = (f"[{step}/{len(tables) + len(designs)}]" for step in range(1, 10**9))
        kept = {name: one for name, one in before.synopses.items() if name not in removed}
        catalog, present = Catalog(kept, dict(before.facts)), warehouse.tables()
        with warehouse.watch.transaction({*tables, *before.facts}.intersection(present)):
            store.prepare(warehouse)
            _Absorption(warehouse, catalog, hurried=hurried).run(behind, tables)
            for table in tables:
                assert survey is not None
                self.progress(f"{next(steps)} Profiling {table.name} ({survey.rows(table):,} rows)")
                version, facts = warehouse.watch.version(table), catalog.facts.get(table)
                is_whole = facts and facts.storage in {None, *store.own_tables(warehouse)}
                if not (facts and is_whole and facts.version == version) or table in profiled:
                    catalog.facts[table] = profile(survey, table, version)
            for design in designs:
                self.progress(f"{next(steps)} Building {design.definition.name}")
                built = design.build(warehouse, catalog.facts)
                built = replace(built, hash_family=warehouse.hash_family())
                if _fits(built):
                    catalog.synopses[design.definition.name] = built
            store.save(warehouse, catalog, before.storage)
        self.catalog = catalog


class _Absorption:
    def __init__(self, warehouse: Warehouse, catalog: Catalog, *, hurried: bool) -> None:
        self._warehouse, self._catalog, self._hurried = warehouse, catalog, hurried
        self._tracker = Tracker(warehouse, Catalog(facts=dict(catalog.facts)), patient=False)
        self._deltas: dict[TableName, Delta | None] = {}  # None for a table that cannot be followed

    def run(self, behind: Collection[TableName], read: Collection[TableName]) -> None:
        """Any table that is `read` may have changed since it was last seen not to be `behind`."""
        catalog = self._catalog
        untidy = (one for one in catalog.synopses.values() if one.is_untidy)
        waiting = {*behind, *read, *(one.definition.table for one in untidy if not self._hurried)}
        synopses = [one for one in catalog.synopses.values() if not self._tracker.flaw(one)]
        while waiting:
            moved = {table for table in sorted(waiting) if self._take(table)}
            sharing = (one for one in synopses if moved & one.versions.keys())
            waiting = {table for one in sharing for table in one.versions} - self._deltas.keys()
        for synopsis in synopses:
            if (followed := self._follow(synopsis)) is None:
                del catalog.synopses[synopsis.definition.name]
            else:
                catalog.synopses[synopsis.definition.name] = followed

    def _take(self, table: TableName) -> bool:
        """Move its facts on. Returns whether it has changed."""
        facts = self._tracker.recorded(table) if table in self._warehouse.tables() else None
        change = facts and self._warehouse.watch.change(table, facts.version)
        self._deltas[table] = delta = (
            Delta(self._warehouse, facts, change) if facts and change else None
        )
        if delta and delta.is_change:
            keys = (pair for one in self._catalog.synopses.values() for pair in one.keys)
            needed = {frozenset(key) for owner, key in keys if owner == table}
            self._catalog.facts[table] = following.follow(delta, needed)
        return bool(delta and delta.is_change)

    def _follow(self, synopsis: Synopsis) -> Synopsis | None:
        """As it was, and so stale, if it cannot follow. None if it has outgrown its budget."""
        warehouse, facts = self._warehouse, self._catalog.facts
        definition, kind = synopsis.definition, KINDS[synopsis.definition.kind]
        found = {table: self._deltas[table] for table in synopsis.versions if table in self._deltas}
        if not all(found.values()):
            return synopsis
        if deltas := {table: one for table, one in found.items() if one and one.is_change}:
            try:
                followed = kind.follow(warehouse, synopsis, deltas, facts)
            except Unfollowable:
                return synopsis
            versions = {table: facts[table].version for table in synopsis.versions}
            synopsis = replace(followed, versions=versions, revision=uuid4().hex)
        changed = sum(one.change.added + one.change.removed for one in deltas.values())
        rows = synopsis.versions[definition.table].rows
        is_over = "rate" in definition.options and synopsis.rows > definition.room(rows)
        is_quick = rows <= _QUICK_ROWS or (is_over and changed >= _LARGE_SHARE * rows)
        if synopsis.is_untidy and found and (is_quick or not self._hurried):
            tidied = kind.tidy(warehouse, synopsis, facts[definition.table])
            synopsis = replace(tidied, is_untidy=False)
        return synopsis if _fits(synopsis) else None


def _fits(synopsis: Synopsis) -> bool:
    """A sample can shrink to fit a budget in bytes, and a sketch cannot."""
    definition = synopsis.definition
    can_shrink = synopsis.is_untidy or "rate" in definition.options
    return can_shrink or not 0 < definition.most_rows < synopsis.rows
