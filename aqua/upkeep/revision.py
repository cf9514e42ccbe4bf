"""One transaction on the catalog: changes are absorbed, and then synopses dropped and built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from aqua.catalog import store
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Catalog
from aqua.catalog.profile import profile
from aqua.catalog.survey import Survey
from aqua.errors import Error, OperationalError
from aqua.kinds import KINDS
from aqua.kinds.base import Design
from aqua.tracker import Tracker, first_taken
from aqua.upkeep.absorption import Absorption, Broken, record
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import TableName

Progress = Callable[[str], None]

_FLUSHED_ROWS = 10_000  # a new table with more is compressed at once


@contextmanager
def revising(
    warehouse: Warehouse, patience: float, progress: Progress = lambda step: None
) -> Iterator[Reviser]:
    """On a connection of Aqua's own, and only one at a time in a process."""
    with warehouse.watch.alone(patience):
        yield Reviser(warehouse, progress)


class Reviser:
    def __init__(self, warehouse: Warehouse, progress: Progress) -> None:
        self.warehouse, self.progress = warehouse, progress
        self.catalog: Catalog = store.load(warehouse)

    def tracker(self) -> Tracker:
        return Tracker(self.warehouse, self.catalog, patient=True)

    def absorb(self, tables: Collection[TableName] | None = None, *, hurried: bool = False) -> bool:
        """Take in what is known to have changed in some tables, or all. False if it is put off.

        In a hurry nothing is tidied that can wait, and all the tables are taken at one moment.
        """
        tracker, stored = self.tracker(), self.catalog.storage
        tables = self.catalog.facts if tables is None else tables
        behind, is_settled = self._behind(tracker, tables)
        untidy = (one for one in self.catalog.synopses.values() if one.is_untidy and not hurried)
        behind |= {one.definition.table for one in untidy if not tracker.check(one).problem}
        if not (behind and is_settled):
            return not behind
        try:
            self._commit([], [], None, behind.union(tables if hurried else ()), hurried=hurried)
        except Overtaken:
            return False
        replaced = (one for one in self.catalog.synopses.values() if one.storage not in stored)
        if any(one.rows > _FLUSHED_ROWS for one in replaced):
            self.warehouse.flush()
        return True

    def build(
        self,
        designs: Sequence[Design],
        removed: Collection[str],
        survey: Survey | None = None,
        profiled: Collection[TableName] = (),
    ) -> None:
        """`profiled` are tables to take a fresh look at, beside those that need one."""
        watch = self.warehouse.watch
        designs = [*designs, *self._sharing_snapshots(designs, removed, survey)]
        removed = {*removed, *(design.definition.name for design in designs)}
        read = {*profiled, *(table for design in designs for table in design.tables)}
        tracked = {table for one in designs if not one.definition.snapshot for table in one.tables}
        try:
            for tables, snapshot in ((tracked, False), (read - tracked, True)):
                for notice in watch.track(sorted(tables), snapshot=snapshot):
                    self.progress(notice)
            if designs or self.catalog.synopses:
                behind, _ = self._behind(self.tracker(), read)
                self._commit(designs, removed, survey, behind, profiled=profiled)
        except BaseException:
            with suppress(Error):
                watch.follow_only(self.catalog.facts)
            raise
        watch.follow_only(self.catalog.facts)
        self.warehouse.flush()

    def _sharing_snapshots(
        self, designs: Sequence[Design], removed: Collection[str], survey: Survey | None
    ) -> list[Design]:
        """Reading a table anew leaves its snapshot behind, with every synopsis that rests on it."""
        read = {table for design in designs for table in design.tables}
        names = {*removed, *(design.definition.name for design in designs)}
        snapshots = Catalog(
            {
                name: one
                for name, one in self.catalog.synopses.items()
                if name not in names and first_taken(one.versions.values())
            }
        )
        reached = set(filter(self.warehouse.has, snapshots.connected(read)))
        found = (one.definition for one in snapshots.synopses.values())
        return [
            KINDS[one.kind].design(one, survey, LinkFinder(survey))
            for one in found
            if survey and one.table in reached
        ]

    def _behind(
        self, tracker: Tracker, tables: Collection[TableName]
    ) -> tuple[set[TableName], bool]:
        """Those that lag, with any others that a synopsis must follow at the same time.

        And whether all that share a synopsis with them are settled. If not, following the rest now
        would leave that synopsis to be rebuilt.
        """
        behind, waiting = set[TableName](), set(tables)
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
        claimed = set(filter(warehouse.has, catalog.connected(tables)))
        with warehouse.watch.transaction(claimed, read):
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
        warehouse, tracker = self.warehouse, Tracker(self.warehouse, catalog, patient=False)
        steps = (f"[{step}/{len(tables) + len(designs)}]" for step in count(1))
        for table in tables:
            self.progress(f"{next(steps)} Profiling {table.name} ({survey.rows(table):,} rows)")
            if not warehouse.has(table):
                raise OperationalError(f"{table.name} was dropped while its synopses were built")
            version, facts = warehouse.watch.version(table), tracker.recorded(table)
            if not (facts and facts.version == version) or table in profiled:
                catalog.facts[table] = profile(survey, table, version)
        for design in designs:
            self.progress(f"{next(steps)} Building {design.definition.name}")
            built = design.build(warehouse, catalog.facts)
            record(warehouse, catalog, replace(built, hash_family=warehouse.hash_family()))
