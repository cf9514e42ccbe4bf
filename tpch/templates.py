"""The 22 queries, and those for sketches, as text, with parameters drawn anew each time."""

from functools import cache
from importlib.resources import files
from random import Random

import sqlglot
from sqlglot import Dialect, exp

from tpch import sketches
from tpch.parameters import draw

NUMBERS = range(1, 23)


def query(number: int | str, random: Random, scale: float, dialect: Dialect) -> str:
    values = (
        draw(number, random, scale) if isinstance(number, int) else sketches.draw(random, scale)
    )
    return exp.replace_placeholders(_template(number, dialect), **values).sql(dialect)


@cache
def _template(number: int | str, dialect: Dialect) -> exp.Expr:
    """Read in the warehouse's dialect, so that it divides and sorts as it would unaided."""
    if isinstance(number, str):
        return sqlglot.parse_one(sketches.EXTRAS[number].sql, dialect=dialect)
    text = files("tpch").joinpath("queries", f"q{number:02}.sql").read_text(encoding="utf-8")
    return sqlglot.parse_one(text, dialect=dialect)
