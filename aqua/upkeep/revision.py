"""One transaction on the catalog: changes are absorbed, and then synopses dropped and built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from aqua.catalog import store
from aqua.catalog.model import Catalog
from aqua.catalog.profile import profile
from aqua.catalog.survey import Survey
from aqua.errors import OperationalError
from aqua.kinds.base import Design
from aqua.tracker import Tracker
from aqua.upkeep.absorption import Absorption, Broken, record
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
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
        behind, is_settled = self._behind(self.catalog.facts if tables is None else tables)
        tracker, stored = self.tracker(), self.catalog.storage
        untidy = (one for one in self.catalog.synopses.values() if one.is_untidy and not hurried)
        behind |= {one.definition.table for one in untidy if not tracker.check(one).problem}
        if behind and is_settled:
            with suppress(Overtaken):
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
            self._commit(designs, removed, survey, self._behind(read)[0], profiled=profiled)
        self.warehouse.watch.follow_only(self.catalog.facts)
        if not self.catalog.synopses:
            self.warehouse.drop_own_schema()
        self.warehouse.flush()

    def _behind(self, tables: Collection[TableName]) -> tuple[set[TableName], bool]:
        """Those that lag, with any others that a synopsis must follow at the same time.

        And whether all that share a synopsis with them are settled. If not, following the rest now
        would leave that synopsis to be rebuilt.
        """
        tracker, behind = self.tracker(), set[TableName]()
        waiting = set(tables)
        while found := {table for table in waiting - behind if tracker.lag(table).rows}:
            behind |= found
            synopses = self.catalog.synopses.values()
            waiting = {t for one in synopses if found & one.versions.keys() for t in one.versions}
        sharing = (
            one.versions for one in self.catalog.synopses.values() if behind & one.versions.keys()
        )
        return behind, all(tracker.lag(table).is_settled for one in sharing for table in one)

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
        tables = list(dict.fromkeys([*profiled, *(t for design in designs for t in design.tables)]))
        kept = {name: one for name, one in self.catalog.synopses.items() if name not in removed}
        start = Catalog(kept, dict(self.catalog.facts))
        while True:
            try:
                catalog = Catalog(dict(start.synopses), dict(start.facts))
                with self._absorbing(catalog, {*behind, *tables}, tables, hurried=hurried):
                    if survey:
                        self._build(catalog, designs, survey, tables, profiled)
                self.catalog = catalog
                return
            except Broken as broken:
                start.discredit(broken.part)

    @contextmanager
    def _absorbing(
        self, catalog: Catalog, tables: set[TableName], read: list[TableName], *, hurried: bool
    ) -> Iterator[None]:
        warehouse = self.warehouse
        claimed = catalog.connected(tables).intersection(warehouse.tables())
        with warehouse.watch.transaction(claimed, read):
            store.prepare(warehouse)
            Absorption(warehouse, catalog, claimed, hurried=hurried).run(tables)
            yield
            store.save(warehouse, catalog, self.catalog.storage)

    def _build(
        self,
        catalog: Catalog,
        designs: Sequence[Design],
        survey: Survey,
        tables: list[TableName],
        profiled: Collection[TableName],
    ) -> None:
        warehouse = self.warehouse
        steps = (f"[{step}/{len(tables) + len(designs)}]" for step in count(1))
        for table in tables:
            self.progress(f"{next(steps)} Profiling {table.name} ({survey.rows(table):,} rows)")
            if table not in warehouse.tables():
                raise OperationalError(f"{table.name} was dropped while its synopses were built")
            version, facts = warehouse.watch.version(table), catalog.facts.get(table)
            is_whole = facts and facts.storage in {None, *store.own_tables(warehouse)}
            if not (facts and is_whole and facts.version == version) or table in profiled:
                catalog.facts[table] = profile(survey, table, version)
        for design in designs:
            self.progress(f"{next(steps)} Building {design.definition.name}")
            built = design.build(warehouse, catalog.facts)
            record(warehouse, catalog, replace(built, hash_family=warehouse.hash_family()))
