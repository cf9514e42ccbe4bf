"""The 22 queries, and those for sketches, as text, with parameters drawn anew each time."""

from functools import cache
from importlib.resources import files
from random import Random

import sqlglot
from sqlglot import exp

from tpch import sketches
from tpch.parameters import draw

NUMBERS = range(1, 23)
_DIALECT = "duckdb"


def query(number: int | str, random: Random, scale: float) -> str:
    values = (
        draw(number, random, scale) if isinstance(number, int) else sketches.draw(random, scale)
    )
    return exp.replace_placeholders(_template(number), **values).sql(_DIALECT)


@cache
def _template(number: int | str) -> exp.Expr:
    if isinstance(number, str):
        return sqlglot.parse_one(sketches.EXTRAS[number].sql, dialect=_DIALECT)
    text = files("tpch").joinpath("queries", f"q{number:02}.sql").read_text(encoding="utf-8")
    return sqlglot.parse_one(text, dialect=_DIALECT)
