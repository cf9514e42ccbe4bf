"""Creating, refreshing, listing and dropping synopses. Each change is one transaction."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from aqua import advisor
from aqua.answer import Answer, Column
from aqua.catalog import store
from aqua.catalog.links import LinkFinder
from aqua.catalog.model import SMALL_TABLE_ROWS, Catalog, Definition, Synopsis
from aqua.catalog.profile import profile
from aqua.catalog.survey import Survey
from aqua.errors import NotSupportedError, ProgrammingError, ReadOnlyError
from aqua.kinds import KINDS
from aqua.kinds.base import Design
from aqua.statements import model
from aqua.tracker import Tracker
from aqua.warehouse.base import SCHEMA, TableName, Warehouse

Progress = Callable[[str], None]

_MOST_SHRINKS = 3
_COLUMNS = [
    Column("name", "VARCHAR"),
    Column("table_name", "VARCHAR"),
    Column("kind", "VARCHAR"),
    Column("rows", "BIGINT"),
    Column("bytes", "BIGINT"),
    Column("fresh", "BOOLEAN"),
    Column("joins", "VARCHAR"),
]


def show(warehouse: Warehouse, names: Collection[str] | None = None) -> Answer:
    catalog = store.load(warehouse)
    tracker, stored = Tracker(warehouse, catalog, patient=True), store.own_tables(warehouse)
    rows = []
    for name, synopsis in sorted(catalog.synopses.items()):
        if names is None or name in names:
            table = synopsis.definition.table
            size = _bytes(warehouse, synopsis) if stored.issuperset(synopsis.tables) else 0
            fresh = not tracker.check(synopsis).problem
            joins = ", ".join(other.name for other in synopsis.versions if other != table)
            plain = warehouse.resolve(exp.table_(table.name, quoted=True)) in (table, None)
            label = table.name if plain else str(table)
            rows.append((name, label, synopsis.definition.kind, synopsis.rows, size, fresh, joins))
    return Answer(_COLUMNS, iter(rows))


def _bytes(warehouse: Warehouse, synopsis: Synopsis) -> int:
    return sum(warehouse.stored_bytes(TableName(SCHEMA, name)) for name in synopsis.tables)


def carry_out(statement: model.Upkeep, user: Warehouse, seed: int, progress: Progress) -> Answer:
    """Work on a connection of Aqua's own, and list the synopses that were built."""
    if user.read_only:
        raise ReadOnlyError("synopses cannot be changed through a read-only connection")
    if user.in_transaction:
        raise ProgrammingError("synopses cannot be changed inside a transaction; end it first")
    warehouse = user.clone()
    try:
        builder = _Builder(user, warehouse, store.load(warehouse), seed, progress)
        built = builder.run(statement)
    finally:
        warehouse.close()
    if not builder.catalog.synopses:
        user.forget_versions()
    return Answer() if built is None else show(user, built)


@dataclass
class _Builder:
    user: Warehouse  # gives names the meaning they have for the user
    warehouse: Warehouse
    catalog: Catalog
    seed: int
    progress: Progress

    def run(self, statement: model.Upkeep) -> list[str] | None:
        match statement:
            case model.CreateSynopses():
                return self._create_all(
                    [*dict.fromkeys(map(self._table, statement.tables))], statement.budget
                )
            case model.CreateSynopsis():
                return self._create_one(statement)
            case model.RefreshSynopses():
                return self._refresh(self._on(statement.tables))
            case model.DropSynopses():
                self._commit([], self._on(statement.tables))
            case model.DropSynopsis():
                name = self.user.normalise(statement.name)
                if name not in self.catalog.synopses and not statement.if_exists:
                    raise ProgrammingError(f"there is no synopsis {name}")
                self._commit([], [name])
        return None

    def _create_all(self, tables: list[TableName], budget: model.Budget) -> list[str]:
        self.progress("Surveying tables and their joins")
        self.warehouse.flush()
        replaced = {
            name
            for name, synopsis in self.catalog.synopses.items()
            if synopsis.definition.automatic and (not tables or synopsis.definition.table in tables)
        }
        survey = Survey(self.warehouse)
        taken = self.catalog.synopses.keys() - replaced
        choice = advisor.choose(survey, tables, budget, self.seed, taken)
        if not choice.designs:
            self.progress(f"No table has over {SMALL_TABLE_ROWS:,} rows, so none needs a synopsis")
        for _ in range(_MOST_SHRINKS + 1):
            built = self._commit(choice.designs, replaced, survey)
            size = sum(_bytes(self.warehouse, self.catalog.synopses[name]) for name in built)
            if size <= choice.budget:
                break
            self.progress("Shrinking the synopses to fit the budget")
            choice.shrink(size)
        return built

    def _create_one(self, statement: model.CreateSynopsis) -> list[str]:
        name = self.user.normalise(statement.name)
        if statement.kind not in KINDS:
            raise NotSupportedError(
                f"{statement.kind} is not offered; the kinds are: {', '.join(KINDS)}"
            )
        if name in self.catalog.synopses:
            raise ProgrammingError(f"there is already a synopsis {name}; drop it first")
        table = self._table(statement.table)
        columns, cells = (
            [*dict.fromkeys(map(self.user.normalise, names))]
            for names in (statement.columns, statement.cells)
        )
        definition = Definition(name, table, statement.kind, columns, statement.options, self.seed)
        return self._build([replace(definition, cells=cells)], [])

    def _refresh(self, names: list[str]) -> list[str]:
        """Rebuild those that are stale, and drop those whose table or columns are gone."""
        tracker = Tracker(self.warehouse, self.catalog, patient=True)
        stale = [name for name in names if tracker.check(self.catalog.synopses[name]).problem]
        definitions = [self.catalog.synopses[name].definition for name in stale]
        if stale:
            self._build(list(filter(self._can_rebuild, definitions)), stale)
        return names

    def _can_rebuild(self, definition: Definition) -> bool:
        if definition.table not in self.warehouse.tables():
            return False
        columns = {field.name for field in self.warehouse.fields(definition.table)}
        # A sample of rows that Aqua chose finds its columns anew.
        is_chosen_anew = definition.automatic and definition.kind in ("congressional", "outlier")
        return is_chosen_anew or columns.issuperset([*definition.columns, *definition.cells])

    def _build(self, definitions: list[Definition], removed: Collection[str]) -> list[str]:
        self.progress("Surveying tables and their joins")
        survey = Survey(self.warehouse)
        links = LinkFinder(survey)
        designs = [KINDS[one.kind].design(one, survey, links) for one in definitions]
        return self._commit(designs, removed, survey)

    def _commit(
        self, designs: Sequence[Design], removed: Collection[str], survey: Survey | None = None
    ) -> list[str]:
        warehouse, catalog = self.warehouse, self.catalog
        tables = list(dict.fromkeys(table for design in designs for table in design.tables))
        steps = (f"[{step}/{len(tables) + len(designs)}]" for step in range(1, 10**9))
        previous, stored = catalog.storage, store.own_tables(warehouse)
        if not designs and not catalog.synopses:
            return []
        with warehouse.transaction():
            store.prepare(warehouse)
            for name in removed:
                catalog.synopses.pop(name, None)
            for table in tables:
                assert survey is not None
                self.progress(f"{next(steps)} Profiling {table.name} ({survey.rows(table):,} rows)")
                version, facts = warehouse.version(table), catalog.facts.get(table)
                if (
                    facts is None
                    or facts.version != version
                    or facts.storage not in {None, *stored}
                ):
                    catalog.facts[table] = profile(survey, table, version)
            for design in designs:
                self.progress(f"{next(steps)} Building {design.definition.name}")
                built = design.build(warehouse, catalog.facts)
                built = replace(built, hash_family=warehouse.hash_family())
                catalog.synopses[design.definition.name] = built
            store.save(warehouse, catalog, previous)
        if not catalog.synopses:
            store.remove_if_empty(warehouse)
        warehouse.flush()
        return [design.definition.name for design in designs]

    def _table(self, reference: exp.Table) -> TableName:
        table = self.user.resolve(reference)
        if table is None or table.schema.lower() == SCHEMA:
            raise ProgrammingError(
                f"there is no table {self.user.sql(reference)} in the warehouse "
                "(of views, only those on local Parquet files can have synopses of their own)"
            )
        return table

    def _on(self, references: list[exp.Table]) -> list[str]:
        """The synopses on some tables, or all. A table that was dropped can still be named."""
        definitions = [synopsis.definition for synopsis in self.catalog.synopses.values()]
        tables: set[TableName] = set()
        for reference in references:
            gone = {
                one.table for one in definitions if one.table.name.lower() == reference.name.lower()
            }
            gone -= set(self.user.tables())
            tables |= (
                gone if gone and not self.user.resolve(reference) else {self._table(reference)}
            )
        return [one.name for one in definitions if not references or one.table in tables]
