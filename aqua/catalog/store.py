"""The catalog as the warehouse keeps it: JSON records, beside a format version."""

import json
from typing import Any
from uuid import uuid4

from aqua.catalog.model import Catalog, Definition, Domain, Facts, Range, Synopsis
from aqua.errors import NotSupportedError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.change import Version
from aqua.warehouse.model import Record, TableName

FORMAT = 1


def storage_name(prefix: str) -> str:
    """A new name for each build, so that a plan can never read a table it was not made for."""
    return f"{prefix}_{uuid4().hex[:12]}"


def load(warehouse: Warehouse) -> Catalog:
    catalog, rows = Catalog(), warehouse.records()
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


def save(warehouse: Warehouse, catalog: Catalog, previous: set[str]) -> None:
    """Replace the catalog, and drop whatever is no longer in use. Call within a transaction."""
    used = {table for synopsis in catalog.synopses.values() for table in synopsis.versions}
    catalog.facts = {table: facts for table, facts in catalog.facts.items() if table in used}
    for name in previous - catalog.storage:
        warehouse.drop(warehouse.own(name))
    records = [Record("format", json.dumps(FORMAT))] if catalog.synopses else []
    for table, facts in catalog.facts.items():
        storage = (facts.storage,) if facts.storage else ()
        records.append(Record("facts", json.dumps(vars(facts)), (table,), storage))
    for one in catalog.synopses.values():
        nested = {"definition": vars(one.definition), "versions": [*one.versions.items()]}
        body = json.dumps(vars(one) | nested)
        records.append(Record("synopsis", body, (*one.versions,), (*one.tables,)))
    warehouse.save(records)


def _facts(
    table: Any, version: Any, ranges: Any, keys: Any, domains: Any, repeats: Any, **rest: Any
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


def _synopsis(definition: Any, versions: Any, keys: Any, **rest: Any) -> Synopsis:
    return Synopsis(
        definition=Definition(**definition | {"table": TableName(*definition["table"])}),
        versions={TableName(*table): Version(*version) for table, version in versions},
        keys=[(TableName(*table), key) for table, key in keys],
        **rest,
    )
