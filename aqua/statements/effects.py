"""What a statement may change, judged from its first words. In doubt, it may change anything."""

from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

from aqua.errors import ProgrammingError
from aqua.statements.words import Words, word_of
from aqua.warehouse.base import Effect

_WRITING_WORDS = {"INSERT", "UPDATE", "DELETE", "MERGE", "COPY"}
_HARMLESS_WORDS = {"CHECKPOINT", "FORCE", "ANALYZE", "COMMENT", "PREPARE"}
_TRANSACTION_WORDS = {"BEGIN": "begin", "START": "begin", "COMMIT": "commit", "END": "commit"}
_TRANSACTION_WORDS |= {"ROLLBACK": "rollback", "ABORT": "rollback"}


def writes_within(tokens: list[Token]) -> bool:
    """Whether a WITH clause holds or leads to a write, as in WITH d AS (DELETE ...) SELECT."""
    kinds = [token.token_type for token in tokens]
    if TokenType.WITH not in kinds:
        return False
    return any(
        kinds[i - 1] in (TokenType.L_PAREN, TokenType.R_PAREN)
        and word_of(tokens[i]) in _WRITING_WORDS
        for i in range(1, len(tokens))
    )


def effect_of(tokens: list[Token]) -> Effect:
    words = Words(tokens, "")
    verb = words.next_word()
    if verb in _TRANSACTION_WORDS:
        return Effect(transaction=_TRANSACTION_WORDS[verb])
    if verb in ("SET", "RESET", "USE"):
        return Effect(is_setting=True)
    if verb in _HARMLESS_WORDS or (verb == "COPY" and words.take("(")):
        return Effect()
    try:
        if verb in _WRITING_WORDS or verb == "TRUNCATE":
            words.skip("OR", "REPLACE", "IGNORE", "INTO", "FROM", "TABLE")
            table = words.table()
            return Effect(table, changes_rows=verb != "COPY" or words.before("FROM", "TO"))
        replaces = words.take("OR", "REPLACE")
        words.skip("TEMP", "TEMPORARY")
        if verb in ("CREATE", "ALTER", "DROP") and (words.take("TABLE") or words.take("VIEW")):
            words.skip("IF", "NOT", "EXISTS")
            table = words.table()
            return Effect(table, anything=verb == "DROP" and not words.done)
        return Effect(anything=verb != "CREATE" or replaces)
    except ProgrammingError:
        return Effect(anything=True)
