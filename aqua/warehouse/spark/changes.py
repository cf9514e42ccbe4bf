"""Writes to a table, as queries for the rows that it would then have.

    DELETE FROM t WHERE a > 1
    SELECT * FROM t WHERE NOT coalesce(a > 1, false)

No row of the table may match more than one of the other source's.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from aqua import trees

_PRESENT = "aqua present"


class Rewrite(NamedTuple):
    changed: exp.Query  # a row for each that is changed
    rows: exp.Query


def target(statement: exp.Expr) -> exp.Table:
    table: exp.Table = statement.this.this if isinstance(statement, exp.Insert) else statement.this
    return table


def rewrite(statement: exp.Expr, columns: Sequence[str]) -> Rewrite:
    """For a DELETE, UPDATE or MERGE, as `trees` builds them."""
    table = trees.source(target(statement), alias := target(statement).alias or "old")
    old = {name: trees.column(name, alias) for name in columns}
    if isinstance(statement, exp.Merge):
        return _merge(statement, table, old)
    where = statement.args.get("where")
    test = where.this if where else exp.true()
    if isinstance(statement, exp.Delete):
        using = statement.args.get("using")
        test = trees.exists(using[0], test) if using else test
        rows = trees.select(old.values(), table, where=[_holds(test).not_()])
    else:
        sources, is_changed = [table], test
        if using := statement.args.get("from_"):
            sources.append(exp.Join(this=_flagged(using.this), side="LEFT", on=test.copy()))
            test, is_changed = trees.exists(using.this, test), _is_present(using.this)
        new = _assigned(statement)
        outputs = (_either(is_changed, new.get(n), value, n) for n, value in old.items())
        rows = trees.select(outputs, *sources)
    return Rewrite(trees.select([exp.true()], table, where=[test]), rows)


def _merge(statement: exp.Merge, table: exp.Expr, old: dict[str, exp.Column]) -> Rewrite:
    other = statement.args["using"]
    *deletes, update, insert = statement.args["whens"].expressions
    was, is_given = _is_present(table), _is_present(other)
    updated, then = _assigned(update.args["then"]), insert.args["then"]
    pairs = zip(then.this.expressions, then.expression.expressions, strict=True)
    inserted = {column.name: value for column, value in pairs}
    outputs = (
        _either(was.not_(), inserted[n], _either(is_given, updated.get(n), value, n).this, n)
        for n, value in old.items()
    )
    join = exp.Join(this=_flagged(other), side="FULL", on=statement.args["on"].copy())
    kept = [_holds(exp.and_(was, is_given, one.args["condition"])).not_() for one in deletes]
    rows = trees.select(outputs, _flagged(table), join, where=kept)
    return Rewrite(trees.select([exp.true()], other), rows)


def _assigned(update: exp.Expr) -> dict[str, exp.Expr]:
    return {one.this.name: one.expression for one in update.expressions}


def _either(test: exp.Expr, new: exp.Expr | None, old: exp.Expr, name: str) -> exp.Expr:
    return trees.named(old if new is None else exp.case().when(test, new).else_(old), name)


def _flagged(source: exp.Expr) -> exp.Expr:
    flag = trees.named(exp.true(), _PRESENT)
    return trees.source(trees.select([exp.Star(), flag], source), source.alias)


def _is_present(source: exp.Expr) -> exp.Expr:
    return trees.is_null(trees.column(_PRESENT, source.alias)).not_()


def _holds(test: exp.Expr) -> exp.Expr:
    return trees.call("coalesce", test, exp.false())
