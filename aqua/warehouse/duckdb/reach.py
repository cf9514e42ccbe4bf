"""Finding the rows that a write may change or remove, before it runs.

    UPDATE t SET x = s.x FROM s WHERE t.k = s.k
    SELECT t.rowid, t.* FROM t, s WHERE t.k = s.k

DuckDB tells neither the old values nor the places of the rows that it updates. Finding too many
does no harm, since those that stay as they were are not logged.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Parameters
from aqua.reading import read
from aqua.warehouse.duckdb import files
from aqua.warehouse.duckdb.driver import DIALECT
from aqua.warehouse.duckdb.schema import calls, fold
from aqua.warehouse.model import Nature, TableName

if TYPE_CHECKING:
    from aqua.warehouse.duckdb.adapter import DuckDB

PLACE = trees.column("aqua place")
OFFERED = exp.table_("aqua offered", "main", "temp", quoted=True)

_GENERATORS = {"range", "generate_series", "unnest"}
_CHOOSING = (exp.Limit, exp.Fetch, exp.Offset, exp.TableSample, exp.Window, exp.AggFunc)
_ANY_ACTION = DIALECT.tokenize("WHEN MATCHED THEN DELETE")


class Reach(NamedTuple):
    rows: exp.Select  # PLACE and the table's columns, perhaps more than once
    offer: exp.Expr | None  # for an upsert, the statement that fills OFFERED first
    is_sure: bool  # the write is bound to find the same rows


def reach(warehouse: DuckDB, table: TableName, sql: str, parameters: Parameters) -> Reach | None:
    """None if they cannot be found, or not without some effect of its own."""
    tokens = DIALECT.tokenize(sql)
    words = [token.text.upper() for token in tokens]
    tree, offer = read(_without_actions(tokens, words), sql, DIALECT), None
    whole = _rows(warehouse.table(table), [], [])
    match tree:
        case exp.TruncateTable():
            rows = whole
        case exp.Delete():
            rows = _rows(tree.this, tree.args.get("using") or [], _where(tree))
        case exp.Update():
            source = tree.args.get("from_")
            rows = _rows(tree.this, [source.this] if source else [], _where(tree))
        case exp.Merge() if ("BY", "SOURCE") in pairwise(words):
            rows = whole
        case exp.Merge():
            on, using = tree.args.get("on") or None, tree.args.get("using_cond") or None
            rows = _rows(tree.this, [exp.Join(this=tree.args["using"], on=on, using=using)], [])
        case exp.Insert() if found := _upsert(warehouse, table, tree):
            rows, offer = found
        case _:
            return None
    if offer is None and (ctes := tree.args.get("with_")):
        rows.set("with_", ctes.copy())
    is_sure = _is_repeatable(warehouse, offer or rows, parameters)
    # What is on offer lacks the table's defaults.
    may_default = offer and ("DEFAULT" in words or (offer.args.get("by_name") and "WHERE" in words))
    return None if is_sure is None else Reach(rows, offer, is_sure and not may_default)


def used(tree: exp.Expr, parameters: Parameters) -> dict[str, Any]:
    """Those parameters that the tree has, by name."""
    given = parameters if isinstance(parameters, dict) else dict(enumerate(parameters or (), 1))
    names = {node.name.lower() for node in tree.find_all(exp.Placeholder)}
    return {name: value for key, value in given.items() if (name := str(key).lower()) in names}


def _without_actions(tokens: list[Token], words: list[str]) -> list[Token]:
    """sqlglot lacks some of MERGE's actions, and they do not bear on which rows match."""
    for at, pair in enumerate(pairwise(words)):
        is_action = pair == ("WHEN", "MATCHED") or words[at : at + 3] == ["WHEN", "NOT", "MATCHED"]
        if is_action and tokens[at].token_type is TokenType.WHEN and "MERGE" in words[:at]:
            return [*tokens[:at], *_ANY_ACTION]
    return tokens


def _where(statement: exp.Expr) -> list[exp.Expr]:
    return [where.this] if (where := statement.args.get("where")) else []


def _rows(target: exp.Table, others: list[exp.Expr], conditions: list[exp.Expr]) -> exp.Select:
    alias = target.alias_or_name
    place = trees.named(trees.column("rowid", alias), PLACE.name)
    query = trees.select([place, trees.star(alias)], target)
    for other in others:
        query.append("joins", other.copy() if isinstance(other, exp.Join) else exp.Join(this=other))
    return query.where(*conditions)


def _upsert(
    warehouse: DuckDB, table: TableName, statement: exp.Insert
) -> tuple[exp.Select, exp.Insert] | None:
    """The rows that share a key with one on offer, and the statement with those set aside."""
    conflict, offer = statement.args.get("conflict"), statement.copy()
    named = (
        tuple(fold(key.unnest().name) for key in conflict.args.get("conflict_keys") or ())
        if conflict
        else ()
    )
    keys = [named] if named else warehouse.declared_keys(table)
    target = statement.this
    listed = target.expressions or target.alias_column_names
    names = [one if isinstance(one, str) else one.name for one in listed]
    is_positional = not (names or statement.args.get("by_name"))
    if not keys or (is_positional and any(one.is_generated for one in warehouse.fields(table))):
        return None
    if names and not all({*key} <= {*map(fold, names)} for key in keys):
        return None  # a key comes from a default
    for part in ("conflict", "returning", "alternative"):
        offer.set(part, None)
    columns = [*map(trees.name, names)]
    offer.set(
        "this", exp.Schema(this=OFFERED.copy(), expressions=columns) if names else OFFERED.copy()
    )
    source = trees.source(warehouse.table(table), "target")
    assert isinstance(source, exp.Table)
    return _rows(source, [], [exp.or_(*map(_is_offered, keys))]), offer


def _is_offered(key: tuple[str, ...]) -> exp.Expr:
    same = [trees.column(name, "target").eq(trees.column(name, "offered")) for name in key]
    return trees.exists(trees.source(OFFERED, "offered"), *same)


def _is_repeatable(warehouse: DuckDB, tree: exp.Expr, parameters: Parameters) -> bool | None:
    """Whether it gives the same rows twice. None if running it twice could make a difference."""
    texts = _with_views(warehouse, warehouse.sql(tree))
    called = set().union(*map(calls, texts)) - {"select"}
    natures = set(map(warehouse.function_natures().get, called)) if called else set()
    parts = [tree, *(files.parsed(text).expression or exp.Null() for text in texts[1:])]
    own = {OFFERED.name, *(fold(cte.alias) for part in parts for cte in part.find_all(exp.CTE))}
    sources = [
        one for part in parts for one in part.find_all(exp.Table) if fold(one.name) not in own
    ]
    others = [one for one in sources if not warehouse.relation(one)]
    if natures & {Nature.VOLATILE, Nature.USER_DEFINED} or not all(
        _can_be_read_twice(one, parameters) for one in others
    ):
        return None
    is_chosen = tree.find(*_CHOOSING) or any(
        one.args.get("on") for one in tree.find_all(exp.Distinct)
    )
    has_view = any(warehouse.view(one) and not warehouse.resolve(one) for one in sources)
    return not (is_chosen or has_view or Nature.AGGREGATE in natures)


def _with_views(warehouse: DuckDB, sql: str) -> list[str]:
    """The text, and the definition of any view that it may read, however indirectly."""
    texts, views = [sql], warehouse.views()
    for text in texts:
        words = {fold(token.text) for token in DIALECT.tokenize(text)}
        texts += [
            one.definition
            for one in views
            if fold(one.name) in words and one.definition not in texts
        ]
    return texts


def _can_be_read_twice(source: exp.Table, parameters: Parameters) -> bool:
    """Regular files can, unlike a pipe."""
    if isinstance(call := source.this, exp.Func) and files.called(call) in _GENERATORS:
        return True
    patterns = tuple(_paths(source, parameters))
    return bool(patterns) and all(files.listing((pattern,)) for pattern in patterns)


def _paths(source: exp.Table, parameters: Parameters) -> Iterator[str]:
    yield from files.paths_of(source)
    for value in used(source, parameters).values():
        yield from (
            one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)
        )
