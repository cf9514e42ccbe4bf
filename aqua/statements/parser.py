"""Splitting text into statements, and telling Aqua's own from the warehouse's.

This works on tokens alone. Whatever is not Aqua's goes on as the text that the user wrote.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from aqua.errors import NotSupportedError, ProgrammingError
from aqua.statements.effects import after_ctes, effect_of, writes_within
from aqua.statements.model import (
    DEFAULT_BUDGET,
    Budget,
    Command,
    CreateSynopses,
    CreateSynopsis,
    DropSynopses,
    DropSynopsis,
    Explain,
    Query,
    RefreshSynopses,
    Set,
    ShowSynopses,
    Statement,
    Upkeep,
)
from aqua.statements.words import Words, word_of
from aqua.warehouse.change import Effect

_Part = TypeVar("_Part")

_OWN_WORDS = {"CREATE", "SHOW", "REFRESH", "DROP", "SET", "RESET"}
_QUERY_WORDS = {"SELECT", "WITH", "FROM", "(", "VALUES", "TABLE", "PIVOT", "UNPIVOT"}
_QUERY_WORDS |= {"SHOW", "DESCRIBE", "DESC", "SUMMARIZE"}


def parse(sql: str, dialect: Dialect) -> list[Statement]:
    return [statement for _, statement in _split(sql, dialect)]


def batches(sql: str, dialect: Dialect) -> list[str]:
    """A script cut after each statement that is there for its rows."""
    found = [""]
    for text, statement in _split(sql, dialect):
        found[-1] += text
        if isinstance(statement, Query | Explain | ShowSynopses):
            found.append("")
    return [text for text in found if text]


def only_reads(statement: Statement) -> bool:
    if isinstance(statement, Command):
        return statement.effect.is_setting
    return not isinstance(statement, Upkeep)


def parse_budget(text: str, dialect: Dialect) -> Budget:
    problem = f"a budget must be a share up to 100% or a size such as 500 MB, not {text}"
    return _alone(Words.budget, text, dialect, problem)


def parse_table(text: str, dialect: Dialect) -> exp.Table:
    problem = f"{text} is not a table's name; put unusual names in quotes"
    return _alone(Words.table, text, dialect, problem)


def _alone(read: Callable[[Words], _Part], text: str, dialect: Dialect, problem: str) -> _Part:
    try:
        part = read(words := Words(dialect.tokenize(text), ""))
        words.finish()
    except (TokenError, ProgrammingError):
        raise ProgrammingError(problem) from None
    return part


def _split(sql: str, dialect: Dialect) -> list[tuple[str, Statement]]:
    """Each statement, after its text."""
    try:
        tokens = dialect.tokenize(sql)
    except TokenError:
        return [(sql, Command(sql, Effect(anything=True)))]  # the warehouse will say what is wrong
    ends = list(_ends(tokens)) if ";" in sql else []
    if len(ends) == len(tokens):
        return []
    if not ends:
        return [(sql, _statement(sql, tokens, dialect))]
    if ends[0] is tokens[-1]:
        return [(sql, _statement(sql[: ends[0].start], tokens[:-1], dialect))]
    cuts = [0, *(token.end + 1 for token in ends), len(sql)]
    return [one for start, stop in pairwise(cuts) for one in _split(sql[start:stop], dialect)]


def _ends(tokens: list[Token]) -> Iterator[Token]:
    """The semicolons that are in no parentheses, nor in a function's BEGIN ATOMIC ... END."""
    depth = blocks = 0
    for before, word, token in zip(
        ["", *map(word_of, tokens)], map(word_of, tokens), tokens, strict=False
    ):
        depth += (word == "(") - (word == ")")
        if blocks or (before, word) == ("BEGIN", "ATOMIC"):
            blocks += (word in ("ATOMIC", "CASE")) - (word == "END")
        if token.token_type is TokenType.SEMICOLON and depth <= 0 and not blocks:
            yield token


def _statement(sql: str, tokens: list[Token], dialect: Dialect) -> Statement:
    first = word_of(tokens[0])
    if first == "EXPLAIN":
        return _explain(sql, sql[tokens[0].end + 1 :], dialect)
    if first in _OWN_WORDS and (own := _own_statement(_spelt_out(sql, tokens, dialect))):
        return own
    sql, tokens, settings = _without_target(sql, tokens)
    if writes_within(tokens):
        return Command(sql, Effect(anything=True))
    main = after_ctes(tokens)
    if word_of(main[0]) in _QUERY_WORDS:
        return Query(sql, tokens, settings)
    return Command(sql, effect_of(main))


def _spelt_out(sql: str, tokens: list[Token], dialect: Dialect) -> list[Token]:
    """After some first words, such as RESET, the tokenizer leaves the rest as one string."""
    if tokens[0].token_type not in dialect.tokenizer_class.COMMANDS:
        return tokens
    return [tokens[0], *dialect.tokenize(sql[tokens[0].end + 1 :])]


def _explain(sql: str, rest: str, dialect: Dialect) -> Statement:
    tokens = dialect.tokenize(rest)
    options = [word_of(token) for token in tokens[:2]]
    if options[:1] == ["ANALYZE"]:
        inner = parse(rest[tokens[0].end + 1 :], dialect)
        if inner and isinstance(inner[0], Query):
            return Query(sql, tokens=[])
    elif options[-1:] not in (["FORMAT"], ["ANALYZE"]):
        inner = parse(rest, dialect)
        if inner and isinstance(inner[0], Query):
            return Explain(inner[0])
    return Command(sql, Effect(anything=True))


def _own_statement(tokens: list[Token]) -> Statement | None:
    words = Words(tokens, "")
    statement: Statement
    snapshot = len(tokens) > 1 and word_of(tokens[1]) == "SNAPSHOT"
    create = ("CREATE", "SNAPSHOT")[: 1 + snapshot]
    if words.take(*create, "SYNOPSES"):
        words.form = "CREATE SYNOPSES [ON table, ...] [BUDGET 10% | BUDGET 500 MB]"
        tables = words.tables()
        statement = CreateSynopses(
            tables, words.budget() if words.take("BUDGET") else DEFAULT_BUDGET, snapshot
        )
    elif words.take(*create, "SYNOPSIS"):
        words.form = (
            "CREATE SYNOPSIS name ON table USING kind[(column, ...)] [BY (column, ...)] "
            "[WITH (option = 0.01, ...)]"
        )
        statement = replace(_create_synopsis(words), snapshot=snapshot)
    elif words.take("SHOW", "SYNOPSES"):
        words.form, statement = "SHOW SYNOPSES", ShowSynopses()
    elif words.take("REFRESH", "SYNOPSES"):
        words.form = "REFRESH SYNOPSES [ON table, ...]"
        statement = RefreshSynopses(words.tables())
    elif words.take("DROP", "SYNOPSES"):
        words.form = "DROP SYNOPSES [ON table, ...]"
        statement = DropSynopses(words.tables())
    elif words.take("DROP", "SYNOPSIS"):
        words.form = "DROP SYNOPSIS [IF EXISTS] name"
        if_exists = words.take("IF", "EXISTS")
        statement = DropSynopsis(words.name(), if_exists)
    elif words.take("SET", "AQUA", "."):
        words.form = "SET aqua.setting = value"
        name = words.name().name.lower()
        words.require(words.take("=") or words.take("TO"))
        statement = Set(name, None if words.take("DEFAULT") else words.value())
    elif words.take("RESET", "AQUA", "."):
        words.form = "RESET aqua.setting"
        statement = Set(words.name().name.lower(), None)
    else:
        return None
    words.finish()
    return statement


def _create_synopsis(words: Words) -> CreateSynopsis:
    name = words.name()
    if words.take("AS"):
        raise NotSupportedError("a synopsis defined by a query is not offered")
    words.require(words.take("ON"))
    table = words.table()
    words.require(words.take("USING"))
    kind = words.name().name.lower()
    columns = words.names() if words.take("(") else []
    cells = []
    if words.take("BY"):
        cells = words.names() if words.take("(") else [words.name()]
    options: dict[str, float] = {}
    if words.take("WITH", "("):
        while not options or words.take(","):
            option = words.name().name.lower()
            words.require(words.take("="))
            options[option] = words.number()
        words.require(words.take(")"))
    return CreateSynopsis(name, table, kind, columns, cells, options)


def _without_target(sql: str, tokens: list[Token]) -> tuple[str, list[Token], dict[str, Any]]:
    """Split off a closing ERROR WITHIN clause."""
    if "within" not in sql.lower():
        return sql, tokens, {}
    tail = [word_of(token) for token in tokens[-12:]]
    if tail[-3:-2] == ["WITHIN"] and tail[-1] in ("MILLISECONDS", "SECONDS"):
        raise NotSupportedError("time limits are not offered; give a target with ERROR WITHIN")
    for offset in range(len(tail) - 1):
        start = len(tokens) - len(tail) + offset
        is_clause = tail[offset : offset + 2] == ["ERROR", "WITHIN"] and start > 0
        if is_clause and tail[offset + 2 : offset + 3] not in (["FROM"], [","]):  # or an alias
            words = Words(tokens[start + 2 :], "ERROR WITHIN 2% [AT CONFIDENCE 99%]")
            settings = {"error": words.value()}
            if words.take("AT", "CONFIDENCE"):
                settings["confidence"] = words.value()
            words.finish()
            return sql[: tokens[start].start], tokens[:start], settings
    return sql, tokens, {}
