"""What a statement may change, judged from its first words. In doubt, it may change anything."""

from itertools import pairwise

from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

from aqua.errors import ProgrammingError
from aqua.statements.words import Words, word_of
from aqua.warehouse.change import Effect

_WRITING_WORDS = {"INSERT", "UPDATE", "DELETE", "MERGE", "COPY"}
_HARMLESS_WORDS = {"CHECKPOINT", "FORCE", "ANALYZE", "COMMENT", "PREPARE"}
_TRANSACTION_WORDS = {"BEGIN": "begin", "START": "begin", "COMMIT": "commit", "END": "commit"}
_TRANSACTION_WORDS |= {"ROLLBACK": "rollback", "ABORT": "rollback"}


def writes_within(tokens: list[Token]) -> bool:
    """Whether a WITH clause holds a write, as in WITH d AS (DELETE ...) SELECT."""
    return any(token.token_type is TokenType.WITH for token in tokens) and any(
        one.token_type is TokenType.L_PAREN and word_of(other) in _WRITING_WORDS
        for one, other in pairwise(tokens)
    )


def after_ctes(tokens: list[Token]) -> list[Token]:
    """The write that a WITH clause leads to, or else the whole statement."""
    depth = 0
    for at, token in enumerate(tokens if word_of(tokens[0]) == "WITH" else ()):
        kind = token.token_type
        depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
        if not depth and kind in (TokenType.SELECT, TokenType.FROM):
            break
        is_next = not depth and tokens[at - 1].token_type is TokenType.R_PAREN
        if is_next and word_of(token) in _WRITING_WORDS:
            return tokens[at:]
    return tokens


def effect_of(tokens: list[Token]) -> Effect:
    words = Words(tokens, "")
    verb = words.next_word()
    if verb in _TRANSACTION_WORDS:
        return Effect(transaction=_TRANSACTION_WORDS[verb])
    if verb in ("SET", "RESET", "USE"):
        return Effect(is_setting=True)
    if verb in _HARMLESS_WORDS or (verb == "COPY" and words.take("(")):
        return Effect(is_exclusive=verb in ("CHECKPOINT", "FORCE"))
    try:
        if verb in _WRITING_WORDS or verb == "TRUNCATE":
            return _of_rows(verb, words, tokens)
        replaces = words.take("OR", "REPLACE")
        words.skip("TEMP", "TEMPORARY")
        if verb in ("CREATE", "ALTER", "DROP") and (words.take("TABLE") or words.take("VIEW")):
            words.skip("IF", "NOT", "EXISTS")
            tables = [words.table()]
            tables += [words.table()] if words.take("RENAME", "TO") else []
            return Effect(tuple(tables), anything=verb == "DROP" and not words.done)
        return Effect(anything=verb != "CREATE" or replaces)
    except ProgrammingError:
        return Effect(anything=True)


def _of_rows(verb: str, words: Words, tokens: list[Token]) -> Effect:
    if verb == "COPY" and words.take("FROM", "DATABASE"):
        return Effect(anything=True)
    replaces = words.take("OR", "REPLACE")
    words.skip("OR", "IGNORE", "INTO", "FROM", "TABLE")
    tables = (words.table(),)
    if verb == "COPY":
        return Effect(tables, "append") if words.before("FROM", "TO") else Effect()
    if verb == "INSERT" and not replaces:
        updates = any(one.token_type is TokenType.UPDATE for one in tokens)
        return Effect(tables, "any" if updates else "append")
    return Effect(tables, "delete" if verb in ("DELETE", "TRUNCATE") else "any")
