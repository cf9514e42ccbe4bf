"""CREATE, REFRESH and DROP of synopses."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass, replace

from sqlglot import exp

from aqua import advisor
from aqua.answer import Answer
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import SMALL_TABLE_ROWS, Definition
from aqua.catalog.survey import Survey
from aqua.errors import NotSupportedError, OperationalError, ProgrammingError
from aqua.kinds import KINDS
from aqua.statements import model
from aqua.upkeep import rebuilding
from aqua.upkeep.listing import show, stored_bytes
from aqua.upkeep.revision import Progress, Reviser, revising
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Overtaken
from aqua.warehouse.model import SCHEMA, TableName

_MOST_SHRINKS = 3


def carry_out(statement: model.Upkeep, user: Warehouse, seed: int, progress: Progress) -> Answer:
    """Work on a connection of Aqua's own, and list the synopses that were built."""
    if user.in_transaction:
        raise ProgrammingError("synopses cannot be changed inside a transaction; end it first")
    try:
        with closing(user.clone()) as own, revising(own, math.inf, progress) as reviser:
            built = _Builder(user, reviser, seed).run(statement)
    except Overtaken:
        raise OperationalError(
            "the synopses were changed meanwhile, or a table's files replaced; try again"
        ) from None
    user.forget()
    return Answer() if built is None else show(user, built)


@dataclass
class _Builder:
    user: Warehouse  # gives names the meaning they have for the user
    reviser: Reviser
    seed: int

    def run(self, statement: model.Upkeep) -> list[str] | None:
        match statement:
            case model.CreateSynopses():
                return self._create_all(statement)
            case model.CreateSynopsis():
                return self._create_one(statement)
            case model.RefreshSynopses():
                return self._refresh(self._on(statement.tables))
            case model.DropSynopses():
                self.reviser.build([], self._on(statement.tables))
            case model.DropSynopsis():
                name = self.user.normalise(statement.name)
                if name not in self.reviser.catalog.synopses and not statement.if_exists:
                    raise ProgrammingError(f"there is no synopsis {name}")
                self.reviser.build([], [name])
        return None

    def _create_all(self, statement: model.CreateSynopses) -> list[str]:
        tables = [*dict.fromkeys(map(self._table, statement.tables))]
        self.reviser.progress("Surveying tables and their joins")
        self.reviser.warehouse.flush()
        replaced = {
            name
            for name, synopsis in self.reviser.catalog.synopses.items()
            if synopsis.definition.automatic and (not tables or synopsis.definition.table in tables)
        }
        survey = Survey(self.reviser.warehouse)
        taken = self.reviser.catalog.synopses.keys() - replaced
        choice = advisor.choose(survey, tables, statement.budget, self.seed, taken)
        if not choice.designs:
            self.reviser.progress(
                f"No readable table has over {SMALL_TABLE_ROWS:,} rows, so none gets a synopsis"
            )
        for design in choice.designs:
            design.definition = replace(design.definition, snapshot=statement.snapshot)
        built = [design.definition.name for design in choice.designs]
        covered = sorted({table for design in choice.designs for table in design.tables})
        for _ in range(_MOST_SHRINKS + 1):
            known = self.reviser.catalog.facts
            worn = [table for table in covered if table in known and known[table].has_followed]
            self.reviser.build(choice.designs, replaced, survey, worn)
            synopses = (one for name, one in self.reviser.catalog.synopses.items() if name in built)
            size = sum(stored_bytes(self.reviser.warehouse, one) for one in synopses)
            if size <= choice.budget:
                break
            self.reviser.progress("Shrinking the synopses to fit the budget")
            choice.shrink(size)
        return built

    def _create_one(self, statement: model.CreateSynopsis) -> list[str]:
        name = self.user.normalise(statement.name)
        if statement.kind not in KINDS:
            raise NotSupportedError(
                f"{statement.kind} is not offered; the kinds are: {', '.join(KINDS)}"
            )
        if name in self.reviser.catalog.synopses:
            raise ProgrammingError(f"there is already a synopsis {name}; drop it first")
        table = self._table(statement.table)
        columns, cells = (
            [*dict.fromkeys(map(self.user.normalise, names))]
            for names in (statement.columns, statement.cells)
        )
        definition = Definition(name, table, statement.kind, columns, statement.options, self.seed)
        self.reviser.progress("Surveying tables and their joins")
        survey = Survey(self.reviser.warehouse)
        design = KINDS[definition.kind].design(
            replace(definition, cells=cells, snapshot=statement.snapshot),
            survey,
            LinkFinder(survey),
        )
        self.reviser.build([design], [], survey)
        return [name]

    def _refresh(self, names: list[str]) -> list[str]:
        """Catch up, rebuild what must be, and drop those whose table or columns are gone."""
        reviser = self.reviser
        reviser.absorb(
            {table for name in names for table in reviser.catalog.synopses[name].versions}
        )
        work = rebuilding.due(reviser, names, snapshots=True)
        moved = rebuilding.under_new_names(reviser, work.orphans)
        if removed := {one.name for one in work.orphans} - {one.name for one in moved}:
            reviser.build([], removed)
        work.definitions += moved
        if failures := rebuilding.rebuild(reviser, work):
            raise failures[0]
        return [one.name for one in work.definitions]

    def _table(self, reference: exp.Table) -> TableName:
        table = self.user.resolve(reference)
        if table is None or table.schema.lower() == SCHEMA:
            raise ProgrammingError(
                self.user.obstacle(reference)
                or f"there is no table {self.user.sql(reference)} in the warehouse"
            )
        return table

    def _on(self, references: list[exp.Table]) -> list[str]:
        """The synopses on some tables, or all. A table that was dropped can still be named."""
        definitions = [synopsis.definition for synopsis in self.reviser.catalog.synopses.values()]
        tables: set[TableName] = set()
        for reference in references:
            gone = {
                one.table for one in definitions if one.table.name.lower() == reference.name.lower()
            }
            gone = {table for table in gone if not self.user.has(table)}
            tables |= (
                gone if gone and not self.user.resolve(reference) else {self._table(reference)}
            )
        return [one.name for one in definitions if not references or one.table in tables]
