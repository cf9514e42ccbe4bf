"""Queries that differ only in the constants of their filters share one template, and one plan.

    SELECT sum(x) FROM t WHERE day >= '2026-01-01' AND y < ?
    SELECT sum(x) FROM t WHERE day >= <slot>       AND y < <slot>

So do those that differ in the text that an aggregate tests, as in sum(CASE WHEN x = 'a' ...) AS s.
A constant anywhere else may shape the plan or a column's name, so it stays part of the template.
"""

from __future__ import annotations

import datetime
from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import cache
from types import GenericAlias
from typing import Any, NamedTuple

from sqlglot import Dialect, Generator, TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Parameters
from aqua.rewriter.decline import Decline, unsupported
from aqua.statements.model import Query
from aqua.warehouse.base import Warehouse

_MARK = "\0"  # no statement with this character is planned, so it can set slots off in SQL
MOST_LISTED = 1_000  # constants that are worth looking up one by one
_DAYS = ("now", "today", "yesterday", "tomorrow")
_STRING, _NUMBER = TokenType.STRING, TokenType.NUMBER

# Neither the parser nor the generator looks at the value of a literal under these.
_TRANSPARENT = (
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.In, exp.Between, exp.Like, exp.ILike),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Cast, exp.Interval),
)


class Zoned:
    """The kind of a datetime that has a time zone."""


def slot(name: str, *, kind: type | None = None) -> exp.Expr:
    """A place in a tree for a value that arrives later. `kind` is its Python type, if known."""
    node = exp.Var(this=f"{_MARK}{name}{_MARK}")
    node.meta["kind"] = kind
    return node


def constant_kind(node: exp.Expr) -> type | None:
    """The Python type of a literal or a slot. Any other number than an `int` is a `float`.

    A short list of one type is such as `list[int]`.
    """
    if isinstance(node, exp.Literal):
        return str if node.is_string else int if node.name.isdigit() else float
    return node.meta.get("kind") if isinstance(node, exp.Var) else None


class Constants:
    """One statement's literals and parameters, named "#position" and "$name", and its shape.

    A subquery that has been answered beforehand is a constant too, named "@name".
    """

    def __init__(self, query: Query, parameters: Parameters, warehouse: Warehouse) -> None:
        self.query = query
        self.parameters = parameters
        self.answered: dict[str, str] = {}  # as SQL
        self._warehouse = warehouse
        self._literals: dict[str, Token] = {}
        shape: list[Hashable] = []
        start, previous = query.tokens[0].start if query.tokens else 0, None
        for token in query.tokens:
            kind = token.token_type
            is_literal = (
                kind is _STRING or kind is _NUMBER
            ) and previous is not TokenType.PARAMETER
            if is_literal and _is_as_spelt(token, query.sql[token.start : token.end + 1]):
                self._literals[f"#{len(self._literals)}"] = token
                shape += query.sql[start : token.start], kind is _STRING, token.text.isdigit()
                start = token.end + 1
            previous = kind
        given = parameters if isinstance(parameters, dict) else dict(enumerate(parameters or (), 1))
        self._values = {f"${name}".lower(): value for name, value in given.items()}
        shape += query.sql[start:], *((name, _kind(value)) for name, value in self._values.items())
        texts = (*(one.text for one in self._literals.values()), *self._values.values())
        self.names_a_day = any(map(names_a_day, texts))
        self.shape: Hashable = (*shape, self.names_a_day)

    def identity(self, names: tuple[str, ...]) -> Hashable:
        """Equal when the named constants are."""
        return names, tuple(
            self._literals[name].text
            if name[0] == "#"
            else self.answered.get(name) or repr(self._values[name])
            for name in names
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self._literals, *self._values, *self.answered)

    def fill(self, name: str, parameters: dict[str, Any]) -> str:
        """The SQL for a slot. A parameter stays a parameter, and is added to those given."""
        if name[0] == "@":
            return self.answered[name]
        if name[0] == "$":
            key = f"p{name[1:]}"
            parameters[key] = self._values[name]
            return self._warehouse.sql(exp.Placeholder(this=key))
        token = self._literals[name]
        literal = exp.Literal(this=token.text, is_string=token.token_type is _STRING)
        return _generator(self._warehouse.dialect).sql(literal)

    def parse(self) -> tuple[exp.Expr, tuple[str, ...]]:
        """The tree with slots in its filters, and the names of the constants that stay fixed."""
        if _MARK in self.query.sql:
            raise unsupported("a statement with a NUL character")
        tree = parsed(self.query.tokens, self.query.sql, self._warehouse)
        by_start = {token.start: name for name, token in self._literals.items()}
        slots, fixed = set(), set()
        for node in list(tree.find_all(exp.Literal, exp.Placeholder)):
            if isinstance(node, exp.Placeholder):
                name = f"${node.name}".lower()
                if name not in self._values:
                    raise Decline("a parameter has no value")
                if _filter_above(node):
                    slots.add(name)
                    node.replace(slot(name, kind=_kind(self._values[name])))
                elif isinstance(node.parent, exp.Group | exp.Ordered):
                    raise unsupported("a parameter as a grouping or sorting key")
                else:
                    fixed.add(name)
                    node.replace(as_literal(self._values[name]))
                continue
            name = by_start.get(node.meta.get("start", -1), "")
            if (
                name
                and (_is_plain(node) or _is_label(node))
                and node.name == self._literals[name].text
            ):
                slots.add(name)
                node.replace(slot(name, kind=constant_kind(node)))
        return tree, tuple(name for name in self.names if name in fixed or name not in slots)


def parsed(tokens: list[Token], sql: str, warehouse: Warehouse) -> exp.Expr:
    if (tree := warehouse.read(tokens, sql)) is None:
        raise Decline("Aqua cannot parse this statement")
    return tree


class Rendered(NamedTuple):
    sql: str
    parameters: dict[str, Any]


class Text:
    """SQL generated once from a tree with slots, to be filled in for each statement."""

    def __init__(self, sql: str) -> None:
        self.sql, self._pieces = sql, sql.split(_MARK)
        self.constants = tuple(name for name in self._pieces[1::2] if name[0] in "#$@")

    def render(self, constants: Constants, own: Mapping[str, str] | None = None) -> Rendered:
        """`own` has the SQL for slots that a plan made itself."""
        parameters: dict[str, Any] = {}
        texts = {name: constants.fill(name, parameters) for name in self.constants}
        texts |= own or {}
        pieces = self._pieces.copy()
        pieces[1::2] = map(texts.__getitem__, pieces[1::2])
        return Rendered("".join(pieces), parameters)


def names_a_day(value: Any) -> bool:
    """As text such as 'today' does, which some engines read from the clock."""
    return isinstance(value, str) and value.lstrip()[:9].lower().startswith(_DAYS)


def _is_as_spelt(literal: Token, text: str) -> bool:
    """With no escape or suffix, whose meaning is up to the dialect."""
    return "\\" not in text if literal.token_type is _STRING else text == literal.text


def _kind(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) <= MOST_LISTED:
        kinds = set(map(_kind, value))
        return GenericAlias(list, kinds.pop()) if len(kinds) == 1 else list
    return Zoned if getattr(value, "tzinfo", None) else type(value)


def names_vary(tree: exp.Expr) -> bool:
    """Whether a slot is in an output with no alias, and so in a column's name."""
    outputs = (item for query in tree.find_all(exp.Select) for item in query.expressions)
    unnamed = (item for item in outputs if not isinstance(item, exp.Alias))
    return any(node.name.startswith(f"{_MARK}#") for n in unnamed for node in n.find_all(exp.Var))


@cache
def _generator(dialect: Dialect) -> Generator:
    return dialect.generator()


def _filter_above(node: exp.Expr) -> exp.Expr | None:
    """The WHERE clause or join condition that the node is in, if any."""
    while node.parent is not None and not (isinstance(node, exp.Query) and node.find(exp.Table)):
        if node.arg_key == "where" or (node.arg_key == "on" and isinstance(node.parent, exp.Join)):
            return node
        node = node.parent
    return None


def _is_plain(literal: exp.Expr) -> bool:
    top, node = _filter_above(literal), literal.parent
    if (
        top is None
        or node is None
        or (isinstance(node, exp.Interval) and not literal.name.isdigit())
    ):
        return False
    while node is not top and isinstance(node, _TRANSPARENT):
        node = node.parent
    return node is top and isinstance(top, (exp.Where, *_TRANSPARENT))


def _is_label(literal: exp.Expr) -> bool:
    """Text that a column is compared with inside an aggregate, in an output with an alias."""
    test = literal.parent
    is_compared = isinstance(test, exp.EQ | exp.NEQ | exp.In) and isinstance(test.this, exp.Column)
    call = literal.find_ancestor(exp.AggFunc, exp.Select)
    if not (literal.is_string and is_compared and isinstance(call, exp.AggFunc)):
        return False
    return isinstance(call.find_ancestor(exp.Alias, exp.Select), exp.Alias)


def as_literal(value: Any) -> exp.Expr:
    if isinstance(value, float | Decimal) and not abs(float(value)) < float("inf"):
        raise unsupported("a parameter that is not finite")
    if isinstance(value, float):
        return trees.enclosed(trees.real(value))
    if isinstance(value, Decimal):
        text = f"{value:f}"
        sizes = len(text.lstrip("-").replace(".", "")), len(text.partition(".")[2])
        return exp.cast(exp.convert(text), "DECIMAL({}, {})".format(*sizes))
    plain = type(value) in (bool, int, str, datetime.date, type(None))
    if not plain or _MARK in str(value):
        raise unsupported(f"a {type(value).__name__} parameter outside a filter")
    return trees.enclosed(exp.convert(value))
