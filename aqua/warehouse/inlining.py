"""For engines on which a reader cannot define a function, and whose parameters are not `?`.

Both are dealt with in the statement's text, by its tokens, so that all else stays as written.

    SELECT lower_bound(sum(x)) FROM t WHERE y > ?
    SELECT (sum(x)) AS lower_bound FROM t WHERE y > $1
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.answer import Parameters
from aqua.errors import ProgrammingError
from aqua.warehouse.base import Warehouse

_MARK = "\0"
_OPENING, _CLOSING = (
    (TokenType.L_PAREN, TokenType.L_BRACKET),
    (TokenType.R_PAREN, TokenType.R_BRACKET),
)
_BEFORE_OUTPUT = (TokenType.SELECT, TokenType.DISTINCT, TokenType.COMMA)
_AFTER_OUTPUT = (TokenType.COMMA, TokenType.FROM, TokenType.R_PAREN)


class _Spot(NamedTuple):
    start: int
    stop: int
    name: str


class InliningWarehouse(Warehouse):
    def __init__(self) -> None:
        # By name, how many arguments each takes, and its text with their numbers marked off.
        self._functions: dict[str, tuple[int, str]] = {}

    @abstractmethod
    def _parameter(self, number: int) -> str:
        """How the engine spells one, counting from 1."""

    def define_identities(self, names: Sequence[str]) -> None:
        for name in names:
            self.define_function(name, ["value"], trees.column("value"))

    def define_function(self, name: str, parameters: Sequence[str], body: exp.Expr) -> bool:
        if name in self.function_natures():
            return False
        marks: dict[exp.Expr, exp.Expr] = {
            trees.column(one): exp.var(f"({_MARK}{at}{_MARK})") for at, one in enumerate(parameters)
        }
        marked = trees.rewritten(
            body, lambda node: marks.get(node) if node.key == "column" else None
        )
        self._functions[name] = len(parameters), self.sql(trees.enclosed(marked))
        return True

    def forget_functions(self) -> None:
        self._functions.clear()

    def _prepared(self, sql: str, parameters: Parameters) -> tuple[str, list[Any]]:
        """The text for the engine, and its parameters in order."""
        sql, values = self._bound(sql, parameters) if parameters else (sql, [])
        return self._inlined(sql), values

    def _bound(self, sql: str, parameters: Parameters) -> tuple[str, list[Any]]:
        is_named = isinstance(parameters, dict)
        pairs = (
            parameters.items() if isinstance(parameters, dict) else enumerate(parameters or (), 1)
        )
        given = {str(name).lower(): value for name, value in pairs}
        spots = [one for one in _spots(sql, self.dialect) if one.name.isdigit() != is_named]
        if is_named:
            spots = [one for one in spots if one.name in given]
        numbers = dict.fromkeys(one.name for one in spots)
        if not is_named and numbers.keys() != given.keys():
            raise ProgrammingError(
                f"the statement takes {len(numbers)} parameters, and was given {len(given)}"
            )
        return self._numbered(sql, spots), [given[name] for name in numbers]

    def _numbered(self, sql: str, spots: Sequence[_Spot] | None = None) -> str:
        """With these parameters as the engine spells them, or else all that may be one."""
        pieces, start, numbers = list[str](), 0, dict[str, int]()
        for one in _spots(sql, self.dialect) if spots is None else spots:
            number = numbers.setdefault(one.name, len(numbers) + 1)
            pieces += sql[start : one.start], f" {self._parameter(number)} "
            start = one.stop
        return "".join([*pieces, sql[start:]])

    def _inlined(self, sql: str) -> str:
        if not any(name in sql.lower() for name in self._functions):
            return sql
        tokens = tokens_of(sql, self.dialect)
        for at in reversed(range(1, len(tokens) - 1)):  # so that a call's arguments are done
            is_call = tokens[at + 1].token_type is TokenType.L_PAREN
            is_bare = tokens[at].token_type is TokenType.VAR and tokens[at - 1].text != "."
            if is_call and is_bare and tokens[at].text.lower() in self._functions:
                sql = self._with_call(sql, tokens, at)
                tokens = tokens_of(sql, self.dialect)
        return sql

    def _with_call(self, sql: str, tokens: list[Token], at: int) -> str:
        """Unless it is malformed, which is for the engine to say."""
        name = tokens[at].text.lower()
        (count, body), ends = self._functions[name], list(_separators(tokens, at + 1))
        if len(ends) != count + 1 or tokens[ends[-1]].token_type is not TokenType.R_PAREN:
            return sql
        arguments = [sql[tokens[a].end + 1 : tokens[b].start] for a, b in pairwise(ends)]
        pieces = body.split(_MARK)
        pieces[1::2] = (arguments[int(number)] for number in pieces[1::2])
        alias = f" AS {name} " if _is_output(tokens, at, ends[-1]) else ""
        return "".join([sql[: tokens[at].start], *pieces, alias, sql[tokens[ends[-1]].end + 1 :]])


def tokens_of(sql: str, dialect: Dialect) -> list[Token]:
    try:
        return dialect.tokenize(sql)
    except TokenError:
        return []  # the engine will say what is wrong


@lru_cache(maxsize=512)
def _spots(sql: str, dialect: Dialect) -> list[_Spot]:
    """Where there is a $1, $name or :name. If there is no number, each ? is the next."""
    tokens, named, marks = tokens_of(sql, dialect), [], list[_Spot]()
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        kind = token.token_type
        if kind in (TokenType.PLACEHOLDER, TokenType.QDCOLON):
            marks.append(_Spot(token.start, token.start + 1, str(len(marks) + 1)))
        elif following and following.start == token.end + 1:
            is_word = following.text.isidentifier()
            if kind is TokenType.PARAMETER or (kind is TokenType.COLON and is_word):
                named.append(_Spot(token.start, following.end + 1, following.text.lower()))
    return named if any(one.name.isdigit() for one in named) else sorted(named + marks)


def _separators(tokens: list[Token], opening: int) -> Iterator[int]:
    """The positions of a call's parentheses, and of the commas between its arguments."""
    depth = 0
    for at in range(opening, len(tokens)):
        kind = tokens[at].token_type
        depth += (kind in _OPENING) - (kind in _CLOSING)
        if at == opening or not depth or (depth == 1 and kind is TokenType.COMMA):
            yield at
        if not depth:
            return


def _is_output(tokens: list[Token], first: int, last: int) -> bool:
    """Whether these tokens are a whole item of a select list."""
    is_ended = last + 1 == len(tokens) or tokens[last + 1].token_type in _AFTER_OUTPUT
    if not is_ended or tokens[first - 1].token_type not in _BEFORE_OUTPUT:
        return False
    depth = 0
    for token in reversed(tokens[:first]):
        kind = token.token_type
        depth += (kind in _CLOSING) - (kind in _OPENING)
        if depth < 0 or (not depth and kind in (TokenType.SELECT, TokenType.FROM)):
            return kind is TokenType.SELECT
    return False
