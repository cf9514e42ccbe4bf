"""The catalog as a table in the warehouse: one JSON record to a row, beside a format version."""

import json
from typing import Any
from uuid import uuid4

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import Catalog, Definition, Domain, Facts, Range, Synopsis
from aqua.errors import NotSupportedError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Version
from aqua.warehouse.model import CATALOG, SCHEMA, TableName

FORMAT = 1

_TABLE = CATALOG.name
_COLUMNS = ("record", "body")


def storage_name(prefix: str) -> str:
    """A new name for each build, so that a plan can never read a table it was not made for."""
    return f"{prefix}_{uuid4().hex[:12]}"


def own_tables(warehouse: Warehouse) -> set[str]:
    return {table.name for table in warehouse.tables() if table.schema.lower() == SCHEMA}


def load(warehouse: Warehouse) -> Catalog:
    catalog = Catalog()
    if _TABLE not in own_tables(warehouse):
        return catalog
    rows = warehouse.query(trees.select(map(trees.column, _COLUMNS), warehouse.own(_TABLE)))
    for record, body in rows:
        if record == "format" and json.loads(body) != FORMAT:
            raise NotSupportedError(
                f"the synopses are in format {body}, and this Aqua reads {FORMAT}: upgrade it"
            )
    for record, body in rows:
        if record == "facts":
            facts = _facts(**json.loads(body))
            catalog.facts[facts.table] = facts
        elif record == "synopsis":
            synopsis = _synopsis(**json.loads(body))
            catalog.synopses[synopsis.definition.name] = synopsis
    return catalog


def prepare(warehouse: Warehouse) -> None:
    schema = exp.Table(db=trees.name(SCHEMA), catalog=warehouse.own(_TABLE).args.get("catalog"))
    warehouse.query(exp.Create(this=schema, kind="SCHEMA", exists=True))


def save(warehouse: Warehouse, catalog: Catalog, previous: set[str]) -> None:
    """Replace the catalog, and drop whatever is no longer in use. Call within a transaction."""
    used = {table for synopsis in catalog.synopses.values() for table in synopsis.versions}
    catalog.facts = {table: facts for table, facts in catalog.facts.items() if table in used}
    for name in (previous - catalog.storage) | {_TABLE}:
        warehouse.drop(warehouse.own(name))
    if not catalog.synopses:
        return

    records: list[tuple[str, Any]] = [("format", FORMAT)]
    records += [("facts", vars(facts)) for facts in catalog.facts.values()]
    for synopsis in catalog.synopses.values():
        nested = {"definition": vars(synopsis.definition), "versions": [*synopsis.versions.items()]}
        records.append(("synopsis", vars(synopsis) | nested))
    values = exp.values([(kind, json.dumps(body)) for kind, body in records], "v", _COLUMNS)
    warehouse.create(_TABLE, trees.select([exp.Star()], values))


def _facts(
    table: Any, version: Any, ranges: Any, keys: Any, domains: Any, repeats: Any = (), **rest: Any
) -> Facts:
    return Facts(
        table=TableName(*table),
        version=Version(*version),
        ranges={name: Range(*ends) for name, ends in ranges.items()},
        keys=[tuple(key) for key in keys],
        repeats=[(tuple(key), count) for key, count in repeats],
        domains=[Domain(number, tuple(columns), *more) for number, columns, *more in domains],
        **rest,
    )


def _synopsis(definition: Any, versions: Any, keys: Any = (), **rest: Any) -> Synopsis:
    return Synopsis(
        definition=Definition(**definition | {"table": TableName(*definition["table"])}),
        versions={TableName(*table): Version(*version) for table, version in versions},
        keys=[(TableName(*table), key) for table, key in keys],
        **rest,
    )
