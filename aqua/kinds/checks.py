"""Checking what a user asks of a kind."""

from collections.abc import Collection

from aqua.catalog.model import Definition
from aqua.errors import ProgrammingError
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Field


def check_options(definition: Definition, known: Collection[str], *, cells: bool = False) -> None:
    for option in definition.options:
        if option not in known:
            raise ProgrammingError(f"{definition.kind} takes {' and '.join(known)}, not {option}")
    if definition.cells and not cells:
        raise ProgrammingError(f"{definition.kind} takes no BY")


def field_named(definition: Definition, name: str, warehouse: Warehouse) -> Field:
    for field in warehouse.fields(definition.table):
        if field.name == name:
            return field
    raise ProgrammingError(f"{definition.table.name} has no column {name}")


def grouping_field(definition: Definition, name: str, warehouse: Warehouse) -> Field:
    """A column whose equal values cannot be told apart, so that one can stand for all."""
    field = field_named(definition, name, warehouse)
    if field.has_spellings:
        raise unusable(definition, field)
    return field


def counted_field(definition: Definition, warehouse: Warehouse) -> Field:
    """The one column, whose values must hash alike just when they are equal."""
    if len(definition.columns) != 1:
        raise ProgrammingError(f"{definition.kind} takes one column")
    field = field_named(definition, definition.columns[0], warehouse)
    if not field.is_hashable:
        raise unusable(definition, field)
    return field


def unusable(definition: Definition, field: Field) -> ProgrammingError:
    spoken = (
        "generated" if field.is_unsteady else "collated text" if field.is_collated else field.type
    )
    return ProgrammingError(f"{definition.kind} cannot use {field.name}, which is {spoken}")
