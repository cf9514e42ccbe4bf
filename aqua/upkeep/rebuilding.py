"""Building anew those synopses that could not follow a change, or no longer suit their tables."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from aqua.catalog.links import LinkFinder
from aqua.catalog.model import Definition
from aqua.catalog.survey import Survey
from aqua.errors import ProgrammingError
from aqua.kinds import KINDS
from aqua.upkeep.revision import Reviser
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import SCHEMA, TableName


@dataclass
class Due:
    definitions: list[Definition] = field(default_factory=list)
    orphans: list[Definition] = field(default_factory=list)  # whose table or columns are gone
    tables: list[TableName] = field(default_factory=list)  # that are due a fresh look


def due(reviser: Reviser, names: Collection[str]) -> Due:
    """Among some synopses. One that only lags is not."""
    tracker, catalog, found = reviser.tracker(), reviser.catalog, Due()
    synopses = [catalog.synopses[name] for name in names if name in catalog.synopses]
    tables = {table for one in synopses for table in one.versions}
    found.tables = [t for t in sorted(tables) if (facts := tracker.facts(t)) and facts.life <= 0]
    for synopsis in synopses:
        definition, freshness = synopsis.definition, tracker.check(synopsis)
        is_worn = synopsis.is_worn or definition.table in found.tables
        if freshness.settled and (freshness.problem or is_worn):
            is_possible = _is_possible(reviser.warehouse, definition)
            (found.definitions if is_possible else found.orphans).append(definition)
    return found


def rebuild(reviser: Reviser, work: Due, removed: Collection[str] = ()) -> list[ProgrammingError]:
    """Returns what is wrong with any definitions that no longer make sense. Those are left."""
    if not (work.definitions or work.tables or removed):
        return []
    reviser.progress("Surveying tables and their joins")
    survey, designs, failures = Survey(reviser.warehouse), [], []
    links = LinkFinder(survey)
    for definition in work.definitions:
        try:
            designs.append(KINDS[definition.kind].design(definition, survey, links))
        except ProgrammingError as error:
            failures.append(error)
    reviser.build(
        designs, [*removed, *(one.definition.name for one in designs)], survey, work.tables
    )
    return failures


def under_new_names(reviser: Reviser, orphans: list[Definition]) -> list[Definition]:
    """Those whose table was renamed, moved to the only other table that could be it."""
    warehouse, catalog, moved = reviser.warehouse, reviser.catalog, []
    tables = warehouse.tables()
    others = [one for one in tables if one not in catalog.facts and one.schema.lower() != SCHEMA]
    for old in {one.table for one in orphans}.intersection(catalog.facts).difference(tables):
        version = catalog.facts[old].version
        same = [t for t in others if warehouse.watch.lag(t, version, patient=True).rows == 0]
        if len(same) == 1:
            moved += [replace(one, table=same[0]) for one in orphans if one.table == old]
    return moved


def _is_possible(warehouse: Warehouse, definition: Definition) -> bool:
    if definition.table not in warehouse.tables():
        return False
    columns = {field.name for field in warehouse.fields(definition.table)}
    # A sample of rows that Aqua chose finds its columns anew.
    is_chosen_anew = definition.automatic and definition.kind in ("congressional", "outlier")
    return is_chosen_anew or columns.issuperset([*definition.columns, *definition.cells])
