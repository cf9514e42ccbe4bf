"""might_contain('synopsis', value), which is defined anew for each statement that calls it."""

from typing import NamedTuple

from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from aqua import trees
from aqua.answer import Parameters
from aqua.catalog import store
from aqua.catalog.model import Synopsis
from aqua.kinds.checks import counted_field
from aqua.kinds.sketch.bloom import might_contain
from aqua.tracker import Basis, Tracker
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import CATALOG

FUNCTION = "might_contain"
_NAME, _VALUE = trees.column("aqua name"), trees.column("aqua value")


class Defined(NamedTuple):
    filters: list[str]  # that will be read
    reason: str | None  # why a table will be read in the place of one
    basis: Basis | None = None  # of the filters


def define(warehouse: Warehouse, sql: str, parameters: Parameters, obstacle: str | None) -> Defined:
    """Define it for the filters that a statement names. Given an obstacle, none is read."""
    try:
        tokens = warehouse.dialect.tokenize(sql) if FUNCTION in sql.lower() else []
    except TokenError:
        tokens = []
    if not any(token.text.lower() == FUNCTION for token in tokens):
        return Defined([], None)
    given = parameters.values() if isinstance(parameters, dict) else parameters or ()
    texts = {token.text for token in tokens if token.token_type is TokenType.STRING}
    texts |= {value for value in given if isinstance(value, str)}
    obstacle = "a transaction is open" if warehouse.in_transaction else obstacle
    basis, catalog = Basis(warehouse.watch.mark(CATALOG)), store.load(warehouse)
    tracker = Tracker(warehouse, catalog, patient=True)
    choice, names, reason = exp.case(), [], None
    for text in sorted(texts):
        synopsis = catalog.synopses.get(warehouse.normalise(exp.to_identifier(text, quoted=False)))
        is_filter = synopsis and synopsis.definition.kind == "bloom"
        if synopsis and is_filter and warehouse.has(synopsis.definition.table):
            basis.add(warehouse, tracker, () if obstacle else synopsis.versions)
            problem = obstacle or tracker.check(synopsis).staleness
            reason = f"{text} may be stale: {problem}" if problem else reason
            names += [] if problem else [synopsis.definition.name]
            choice = choice.when(_NAME.eq(text), _test(warehouse, synopsis, is_fresh=not problem))
    message = trees.call("concat", exp.convert("there is no Bloom filter "), _NAME)
    unknown = warehouse.failure(message)
    body = choice.else_(unknown) if choice.args["ifs"] else unknown
    if not warehouse.define_function(FUNCTION, [_NAME.name, _VALUE.name], body):
        return Defined([], None)
    return Defined(sorted(set(names)), reason, basis if names else None)


def _test(warehouse: Warehouse, synopsis: Synopsis, *, is_fresh: bool) -> exp.Expr:
    """A stale filter could deny a new key, so the table itself is asked."""
    field = counted_field(synopsis.definition, warehouse)
    key = warehouse.as_value_of(field, _VALUE)
    keys = trees.select([trees.column(field.name)], warehouse.table(synopsis.definition.table))
    listed = trees.call("coalesce", trees.enclosed(key).isin(query=keys), exp.false())
    return (
        exp.case()
        .when(trees.is_null(_VALUE), exp.Null())
        .when(warehouse.may_convert(field, _VALUE), exp.true())
        .else_(might_contain(warehouse, synopsis, key) if is_fresh else listed)
    )
