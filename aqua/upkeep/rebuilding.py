"""Building anew those synopses that could not follow a change, or no longer suit their tables."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition
from aqua.catalog.survey import Survey
from aqua.errors import DatabaseError
from aqua.kinds import KINDS
from aqua.tracker import first_taken
from aqua.upkeep.revision import Reviser
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import SCHEMA, TableName


@dataclass
class Due:
    definitions: list[Definition] = field(default_factory=list)
    orphans: list[Definition] = field(default_factory=list)  # whose table or columns are gone
    tables: list[TableName] = field(default_factory=list)  # that are due a fresh look


def due(reviser: Reviser, names: Collection[str], *, snapshots: bool = False) -> Due:
    """Among some synopses. One that only lags is not, nor are `snapshots` unless asked for."""
    tracker, catalog, found = reviser.tracker(), reviser.catalog, Due()
    synopses = [catalog.synopses[name] for name in names if name in catalog.synopses]
    tables = {table for one in synopses for table in one.versions}
    found.tables = [t for t in sorted(tables) if (facts := tracker.facts(t)) and facts.life <= 0]
    for synopsis in synopses:
        definition, freshness = synopsis.definition, tracker.check(synopsis)
        is_worn = synopsis.is_worn or definition.table in found.tables
        is_worn |= snapshots and bool(freshness.taken)
        if freshness.settled and (freshness.problem or is_worn):
            is_possible = _is_possible(reviser.warehouse, definition)
            (found.definitions if is_possible else found.orphans).append(definition)
    return found


def rebuild(reviser: Reviser, work: Due) -> list[DatabaseError]:
    """Table by table. Returns what went wrong, for synopses that are left as they were."""
    tables = sorted({*work.tables, *(one.table for one in work.definitions)})
    if not tables:
        return []
    reviser.progress("Surveying tables and their joins")
    survey, failures = Survey(reviser.warehouse), list[DatabaseError]()
    links = LinkFinder(survey)

    @contextmanager
    def noting_failure() -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            failures.append(error)

    start = time.time()
    for table in tables:
        designs = []
        for definition in (one for one in work.definitions if one.table == table):
            if first_taken(reviser.catalog.synopses[definition.name].versions.values()) > start:
                continue  # it shared a snapshot with an earlier one
            with noting_failure():
                designs.append(KINDS[definition.kind].design(definition, survey, links))
        names, worn = [one.definition.name for one in designs], {table}.intersection(work.tables)
        if designs or worn:
            with noting_failure():
                reviser.build(designs, names, survey, worn)
    return failures


def under_new_names(reviser: Reviser, orphans: list[Definition]) -> list[Definition]:
    """Those whose table was renamed, moved to the only other table that could be it."""
    warehouse, catalog, moved = reviser.warehouse, reviser.catalog, []
    tables = warehouse.tables() if orphans else []
    others = [one for one in tables if one not in catalog.facts and one.schema.lower() != SCHEMA]
    for old in {one.table for one in orphans}.intersection(catalog.facts).difference(tables):
        version = catalog.facts[old].version
        same = [t for t in others if warehouse.watch.lag(t, version, patient=True).rows == 0]
        if len(same) == 1:
            moved += [replace(one, table=same[0]) for one in orphans if one.table == old]
    return moved


def _is_possible(warehouse: Warehouse, definition: Definition) -> bool:
    if not warehouse.has(definition.table):
        return False
    try:
        columns = {field.name for field in warehouse.fields(definition.table)}
    except DatabaseError:
        return True  # a view whose files cannot be read, as the rebuild will report
    # A sample of rows that Aqua chose finds its columns anew.
    is_chosen_anew = definition.automatic and definition.kind in ("congressional", "outlier")
    return is_chosen_anew or columns.issuperset([*definition.columns, *definition.cells])
