"""Carrying facts and synopses across their tables' changes, within one transaction."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

from aqua.catalog import following
from aqua.catalog.delta import Delta
from aqua.catalog.model import Catalog, Synopsis
from aqua.errors import DatabaseError, OperationalError
from aqua.kinds import KINDS
from aqua.kinds.base import Changes, Unfollowable
from aqua.tracker import Tracker
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import TableName

log = logging.getLogger("aqua")

# In a hurry, a synopsis is tidied only if its table is this small, or if it has outgrown its room
# by a change of this share of the table.
_QUICK_ROWS, _LARGE_SHARE = 1_000_000, 0.02


class Broken(Exception):  # noqa: N818 - an outcome, not an error
    """A table's facts, or a named synopsis, could not follow. Start again without that part."""

    def __init__(self, part: TableName | str) -> None:
        self.part = part


@contextmanager
def _blaming(part: TableName | str) -> Iterator[None]:
    try:
        yield
    except OperationalError:
        raise  # such as a full disk, which is no fault of the part
    except DatabaseError as error:
        log.warning("%s will be rebuilt", part, exc_info=True)
        raise Broken(part) from error
    except Unfollowable:
        raise Broken(part) from None


class Absorption:
    def __init__(
        self,
        warehouse: Warehouse,
        catalog: Catalog,
        claimed: Collection[TableName],
        *,
        hurried: bool,
    ) -> None:
        self._warehouse, self._catalog, self._hurried = warehouse, catalog, hurried
        self._claimed = claimed
        self._tracker = Tracker(warehouse, Catalog(facts=dict(catalog.facts)), patient=False)
        self._deltas: dict[TableName, Delta | None] = {}  # None for a table that cannot be followed

    def run(self, tables: Collection[TableName]) -> None:
        """For these tables, and any that share a synopsis with one that has changed."""
        catalog, waiting = self._catalog, set(tables)
        synopses = [one for one in catalog.synopses.values() if not self._tracker.flaw(one)]
        while waiting:
            moved = {table for table in sorted(waiting) if self._take(table)}
            sharing = (one for one in synopses if moved & one.versions.keys())
            waiting = {table for one in sharing for table in one.versions} - self._deltas.keys()
        for synopsis in synopses:
            with _blaming(synopsis.definition.name):
                record(self._warehouse, catalog, self._follow(synopsis))

    def _take(self, table: TableName) -> bool:
        """Move its facts on. Returns whether it has changed."""
        facts = self._tracker.recorded(table) if table in self._claimed else None
        change = facts and self._warehouse.watch.change(table, facts.version)
        self._deltas[table] = delta = (
            Delta(self._warehouse, facts, change) if facts and change else None
        )
        if delta and delta.is_change:
            keys = (pair for one in self._catalog.synopses.values() for pair in one.keys)
            needed = {frozenset(key) for owner, key in keys if owner == table}
            with _blaming(table):
                self._catalog.facts[table] = following.follow(delta, needed)
        return bool(delta and delta.is_change)

    def _follow(self, synopsis: Synopsis) -> Synopsis:
        """As it was, and so stale, if one of its tables has changed in an unknown way."""
        warehouse, facts = self._warehouse, self._catalog.facts
        definition, kind = synopsis.definition, KINDS[synopsis.definition.kind]
        found = {table: self._deltas[table] for table in synopsis.versions if table in self._deltas}
        if not all(found.values()):
            return synopsis
        if deltas := {table: one for table, one in found.items() if one and one.is_change}:
            followed = kind.follow(synopsis, Changes(warehouse, deltas, facts))
            versions = {table: facts[table].version for table in synopsis.versions}
            synopsis = replace(followed, versions=versions, revision=uuid4().hex)
        changed = sum(one.change.added + one.change.removed for one in deltas.values())
        rows = synopsis.versions[definition.table].rows
        is_over = "rate" in definition.options and synopsis.rows > definition.room(rows)
        is_quick = rows <= _QUICK_ROWS or (is_over and changed >= _LARGE_SHARE * rows)
        if synopsis.is_untidy and found and (is_quick or not self._hurried):
            tidied = kind.tidy(warehouse, synopsis, facts[definition.table])
            synopsis = replace(tidied, is_untidy=False)
        return synopsis


def record(warehouse: Warehouse, catalog: Catalog, synopsis: Synopsis) -> None:
    """Or drop it, if it is a sketch that has outgrown its part of a budget in bytes."""
    definition = synopsis.definition
    can_shrink = synopsis.is_untidy or "rate" in definition.options
    catalog.synopses[definition.name] = synopsis
    if not can_shrink and 0 < definition.most_rows < synopsis.rows:
        for name in catalog.synopses.pop(definition.name).tables:
            warehouse.drop(warehouse.own(name))
