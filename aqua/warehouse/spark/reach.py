"""What a statement can reach, judged from its words. Spark has no read-only session."""

from itertools import pairwise

from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

# With these, a session reads no path that a query names, and shows nothing of its environment.
CONFINED = {"spark.sql.runSQLOnFiles": "false", "spark.sql.variable.substitute": "false"}

_CALLING = {"reflect", "try_reflect", "java_method", "identifier"}


def inserts(tokens: list[Token]) -> bool:
    """As FROM t INSERT INTO u SELECT ... does, which begins like a query."""
    return any(
        one.token_type is TokenType.INSERT and other.text.upper() in ("INTO", "OVERWRITE")
        for one, other in pairwise(tokens)
    )


def is_contained(tokens: list[Token]) -> bool:
    """It calls no Java, runs no script, and gives no table another path."""
    return not inserts(tokens) and not any(
        (other.token_type is TokenType.L_PAREN and one.text.lower() in _CALLING)
        or (other.token_type is TokenType.L_PAREN and one.token_type is TokenType.WITH)
        or (one.token_type is TokenType.USING and other.token_type is not TokenType.L_PAREN)
        for one, other in pairwise(tokens)
    )
