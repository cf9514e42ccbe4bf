"""The 22 queries as text, with parameters drawn anew each time."""

from functools import cache
from importlib.resources import files
from random import Random

import sqlglot
from sqlglot import exp

from tpch.parameters import draw

NUMBERS = range(1, 23)
_DIALECT = "duckdb"


def query(number: int, random: Random, scale: float) -> str:
    tree = exp.replace_placeholders(_template(number), **draw(number, random, scale))
    return tree.sql(_DIALECT)


@cache
def _template(number: int) -> exp.Expr:
    text = files("tpch").joinpath("queries", f"q{number:02}.sql").read_text(encoding="utf-8")
    return sqlglot.parse_one(text, dialect=_DIALECT)
