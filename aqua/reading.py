"""Parsing a statement so that, written back, it still means the same.

sqlglot maps functions onto its own, and a few come back changed: date_add(day, 3) as a timestamp.
So it is told to read only those that the rewriter must understand, and to copy the rest.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sqlglot import Dialect, ErrorLevel, TokenType, exp
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token

_UNDERSTOOD = {"count", "count_if", "countif", "sum", "avg", "min", "max"}
_UNDERSTOOD |= {"coalesce", "ifnull", "nullif", "if", "greatest", "least", "columns", "unnest"}
_UNDERSTOOD |= {"abs", "round", "floor", "ceil", "ceiling", "sign", "sqrt", "ln", "exp"}
_UNDERSTOOD |= {"pow", "power", "date_trunc", "datetrunc", "date_diff", "datediff", "strftime"}

Rules = Mapping[type[exp.Expr], Callable[[Any], exp.Expr | None]]

TRUNCATES = "aqua truncates"  # marks a cast that drops a fraction, where others round


def read(
    tokens: list[Token], sql: str, dialect: Dialect, *, casts_intervals: bool = True
) -> exp.Expr | None:
    """The tree, in which each ? is a placeholder named 1, 2 and so on. None if it cannot be parsed.

    `casts_intervals` if the engine takes INTERVAL '2 days' for a cast of that text.
    """
    try:
        [tree] = dialect.parser().parse(list(_prepared(tokens, casts_intervals)), sql)
    except (ParseError, ValueError):
        return None
    for node in list(tree.find_all(exp.Parameter)) if tree else ():
        node.replace(exp.Placeholder(this=node.name))
    return tree


def lowered(tree: exp.Expr, rules: Rules) -> exp.Expr:
    """A copy in which, from the leaves up, each node is replaced by what its rule gives, if any."""
    root = exp.Paren(this=tree.copy())
    for node in reversed([one for one in root.this.walk() if type(one) in rules]):
        parent, key, index = node.parent, node.arg_key, node.index
        if (new := rules[type(node)](node)) is not None:
            parent.set(key, new, index)
    result: exp.Expr = root.this.pop()
    return result


def write(tree: exp.Expr, dialect: Dialect, *, copy: bool = True) -> str:
    return tree.sql(dialect, copy, unsupported_level=ErrorLevel.RAISE, comments=False)


def interval_as_given(dialect: Dialect, node: exp.Interval) -> exp.Expr:
    """sqlglot would wrap a slot in parentheses, or make '1.5' MONTH into '1.5 MONTH'."""
    parts = (one.sql(dialect) for one in node.iter_expressions())
    return exp.var(" ".join(["INTERVAL", *parts]))


def _prepared(tokens: list[Token], casts_intervals: bool) -> Iterator[Token]:
    parameters = 0
    calls: list[str] = []
    for i, token in enumerate(tokens):
        kind = token.token_type
        bare = Token(kind, token.text, token.line, token.col, token.start, token.end)
        if kind is TokenType.L_PAREN:
            calls.append(tokens[i - 1].text.lower())
        elif kind is TokenType.R_PAREN and calls and calls.pop() not in _UNDERSTOOD:
            bare.comments.append(exp.SQLGLOT_ANONYMOUS)

        if kind is TokenType.PLACEHOLDER:
            parameters += 1
            yield from (Token(TokenType.PARAMETER, "$"), Token.number(parameters))
        elif casts_intervals and _is_spelt_interval(tokens, i):
            yield from (Token(TokenType.VAR, "CAST"), Token(TokenType.L_PAREN, "("))
        elif casts_intervals and i and _is_spelt_interval(tokens, i - 1):
            yield from (bare, Token(TokenType.ALIAS, "AS"), Token(TokenType.INTERVAL, "INTERVAL"))
            yield Token(TokenType.R_PAREN, ")")
        else:
            yield bare


def _is_spelt_interval(tokens: list[Token], i: int) -> bool:
    """INTERVAL '2 mon', whose unit only the warehouse can be trusted to read."""
    if tokens[i].token_type is not TokenType.INTERVAL or i + 1 == len(tokens):
        return False
    return tokens[i + 1].token_type is TokenType.STRING and any(
        map(str.isalpha, tokens[i + 1].text)
    )
