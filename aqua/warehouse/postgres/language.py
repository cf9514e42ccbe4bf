"""Reading and writing PostgreSQL's SQL."""

import hashlib
import math
from functools import partial
from itertools import pairwise

from sqlglot import Dialect, TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua import reading, trees
from aqua.warehouse.model import SCHEMA

DIALECT = Dialect.get_or_raise("postgres")

_NAME_BYTES = 63


def fold(identifier: exp.Identifier) -> str:
    """The name that it stands for. Only ASCII letters lose their case, and the end may be cut."""
    name = identifier.name.encode()
    return (name if identifier.quoted else name.lower())[:_NAME_BYTES].decode(errors="ignore")


def own(name: str) -> str:
    """One of Aqua's relations or functions."""
    return quoted(SCHEMA, name)


def quoted(*parts: str) -> str:
    return ".".join(trees.name(part).sql(DIALECT) for part in parts)


def literal(text: str) -> str:
    return exp.convert(text).sql(DIALECT)


def read(tokens: list[Token], sql: str) -> exp.Expr | None:
    """Outputs get the names by which ORDER BY finds them: that of day::text is day."""
    tree = reading.read(tokens, sql, DIALECT)
    for query in tree.find_all(exp.Select) if tree else ():
        for output in query.expressions:
            if not isinstance(output, exp.Column) and (name := _implied_name(output)):
                output.replace(exp.Alias(this=output.copy(), alias=name.copy()))
    return tree


def copies_a_stream(tokens: list[Token]) -> bool:
    words = [token.text.upper() for token in tokens if token.token_type is not TokenType.STRING]
    streams = {("FROM", "STDIN"), ("TO", "STDOUT")}
    return words[:1] == ["COPY"] and not streams.isdisjoint(pairwise(words))


def _implied_name(node: exp.Expr) -> exp.Identifier | None:
    match node:
        case (
            exp.Column(this=exp.Identifier() as name) | exp.Anonymous(this=exp.Identifier() as name)
        ):
            return name
        case exp.Cast() | exp.Paren() | exp.Collate() | exp.Bracket() | exp.Window() | exp.Filter():
            return _implied_name(node.this)
        case exp.Case():
            return _implied_name(node.args.get("default") or exp.Null())
        case exp.Anonymous():
            return exp.Identifier(this=node.name)
        case exp.Count() | exp.Sum() | exp.Avg() | exp.Round() | exp.Abs() | exp.Coalesce():
            return exp.Identifier(this=node.key)
    return None


def write(tree: exp.Expr) -> str:
    return reading.write(reading.lowered(tree, _RULES), DIALECT, copy=False)


def _name(node: exp.Identifier) -> exp.Expr | None:
    """Aqua's names add to those of columns, and cut off they could become one."""
    name = node.name.encode()
    if len(name) <= _NAME_BYTES or not node.quoted:
        return None
    return trees.name(name[:50].decode(errors="ignore") + hashlib.sha256(name).hexdigest()[:12])


def _same(node: exp.NullSafeEQ) -> exp.Expr | None:
    """IS NOT DISTINCT FROM joins by nested loops alone. The CASE gives both sides one type."""

    def listed(one: exp.Expr, other: exp.Expr) -> exp.Expr:
        return exp.Array(expressions=[exp.case().when(exp.false(), other).else_(one)])

    is_own = node.meta.get(trees.SAME)
    return listed(node.left, node.right).eq(listed(node.right, node.left)) if is_own else None


def _once(node: exp.Select) -> exp.Expr | None:
    """With an OFFSET, a subquery is not merged into the query that reads it."""
    if not node.meta.get(trees.ONCE):
        return None
    is_branch = isinstance(node.parent, exp.SetOperation)
    query = node.offset(0, copy=False)
    return exp.Subquery(this=query) if is_branch else query


def _any(node: exp.Any) -> None:
    if not isinstance(node.this, exp.Paren | exp.Query):
        node.set("this", exp.Paren(this=node.this))


def _bit_count(node: exp.BitwiseCount) -> exp.Expr:
    return trees.call("bit_count", exp.cast(node.this, exp.DataType.build("BIT(64)", DIALECT)))


_RULES: reading.Rules = {
    exp.Identifier: _name,
    exp.NullSafeEQ: _same,
    exp.BitwiseCount: _bit_count,
    exp.Literal: lambda node: trees.double(node) if node.meta.get(trees.REAL) else None,
    exp.Log: lambda node: exp.Paren(
        this=exp.Div(
            this=exp.Ln(this=node.expression), expression=exp.convert(math.log(2)), typed=True
        )
    ),
    exp.Placeholder: lambda node: exp.var(f":{node.name}"),
    exp.TryCast: lambda node: exp.Cast(this=node.this, to=node.to),
    exp.Select: _once,
    exp.Any: _any,
    exp.Interval: partial(reading.interval_as_given, DIALECT),
}
