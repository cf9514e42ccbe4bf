"""One transaction on the catalog: changes are absorbed, and then synopses dropped and built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from aqua.catalog import store
from aqua.catalog.model import Catalog
from aqua.catalog.profile import profile
from aqua.catalog.survey import Survey
from aqua.kinds.base import Design
from aqua.tracker import Tracker
from aqua.upkeep.absorption import Absorption, fits
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName

Progress = Callable[[str], None]

_FLUSHED_ROWS = 10_000  # a new table with more is compressed at once


class Reviser:
    """Call on a connection of Aqua's own, and only one at a time for a warehouse."""

    def __init__(self, warehouse: Warehouse, progress: Progress = lambda step: None) -> None:
        self.warehouse, self.progress = warehouse, progress
        self.catalog: Catalog = store.load(warehouse)

    def tracker(self) -> Tracker:
        return Tracker(self.warehouse, self.catalog, patient=True)

    def absorb(self, tables: Collection[TableName] | None = None, *, hurried: bool = False) -> None:
        """Take in what is known to have changed in some tables, or all."""
        behind = self._behind(self.catalog.facts if tables is None else tables)
        untidy = [
            one
            for one in self.catalog.synopses.values()
            if one.is_untidy and not hurried and not self.tracker().check(one).problem
        ]
        stored = self.catalog.storage
        if behind or untidy:
            self._commit([], [], None, behind, hurried=hurried)
        replaced = (one for one in self.catalog.synopses.values() if one.storage not in stored)
        if any(one.rows > _FLUSHED_ROWS for one in replaced):
            self.warehouse.flush()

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
            Absorption(warehouse, catalog, hurried=hurried).run(behind, tables)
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
                if fits(built):
                    catalog.synopses[design.definition.name] = built
            store.save(warehouse, catalog, before.storage)
        self.catalog = catalog
