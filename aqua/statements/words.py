"""Reading tokens one by one."""

from typing import NoReturn

from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua.errors import ProgrammingError
from aqua.settings import number
from aqua.statements.model import Budget

_UNITS = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_UNITS |= {"KIB": 2**10, "MIB": 2**20, "GIB": 2**30, "TIB": 2**40}
_QUOTED = {TokenType.STRING, TokenType.IDENTIFIER, TokenType.HEREDOC_STRING, TokenType.BYTE_STRING}


def word_of(token: Token) -> str:
    return "" if token.token_type in _QUOTED else token.text.upper()


class Words:
    """A cursor over tokens. `form` is what an error says was expected."""

    def __init__(self, tokens: list[Token], form: str) -> None:
        self.form = form
        self._tokens = tokens
        self._at = 0

    @property
    def done(self) -> bool:
        return self._at >= len(self._tokens)

    def take(self, *words: str) -> bool:
        ahead = self._tokens[self._at : self._at + len(words)]
        if tuple(map(word_of, ahead)) != words:
            return False
        self._at += len(words)
        return True

    def skip(self, *words: str) -> None:
        for word in words:
            self.take(word)

    def before(self, word: str, other: str) -> bool:
        """Whether `word` comes up before `other` does."""
        ahead = (word_of(token) for token in self._tokens[self._at :])
        return next((found for found in ahead if found in (word, other)), None) == word

    def next_word(self) -> str:
        return word_of(self._next())

    def name(self) -> exp.Identifier:
        self.require(not self.done)
        token = self._tokens[self._at]
        quoted = token.token_type is TokenType.IDENTIFIER
        self.require(quoted or word_of(token).replace("$", "_").isidentifier())
        return exp.Identifier(this=self._next().text, quoted=quoted)

    def names(self) -> list[exp.Identifier]:
        """A list up to its closing parenthesis."""
        found = [self.name()]
        while self.take(","):
            found.append(self.name())
        self.require(self.take(")"))
        return found

    def table(self) -> exp.Table:
        parts = [self.name()]
        while len(parts) < 3 and self.take("."):
            parts.append(self.name())
        return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))

    def tables(self) -> list[exp.Table]:
        """An optional ON clause."""
        found: list[exp.Table] = []
        while self.take("," if found else "ON"):
            found.append(self.table())
        return found

    def value(self) -> str:
        """A word, a string, or a number with any sign and percent mark, as text."""
        text = "-" if self.take("-") else ""
        text += "." if self.take(".") else ""
        text += self._next().text
        return text + ("%" if self.take("%") else "")

    def number(self) -> float:
        text = self.value()
        try:
            return number(text)
        except ValueError:
            self._fail(text)

    def budget(self) -> Budget:
        amount = self.number()
        is_share = self._tokens[self._at - 1].text.endswith("%")
        if not is_share:
            unit = next((unit for unit in _UNITS if self.take(unit)), None)
            self.require(unit is not None)
            amount *= _UNITS[str(unit)]
        if amount <= 0 or (is_share and amount > 1):
            raise ProgrammingError("a budget must be above 0, and at most 100%")
        return Budget(amount, is_share)

    def require(self, condition: bool) -> None:
        if not condition:
            self._fail(None if self.done else self._tokens[self._at].text)

    def finish(self) -> None:
        self.require(self.done)

    def _next(self) -> Token:
        self.require(not self.done)
        self._at += 1
        return self._tokens[self._at - 1]

    def _fail(self, text: str | None) -> NoReturn:
        place = "at the end" if text is None else f"at {text!r}"
        raise ProgrammingError(f"syntax error {place}; expected {self.form}")
