import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import Dialect

import aqua
from aqua.statements.model import Budget, Command, Query
from aqua.statements.parser import batches, parse

DUCKDB = Dialect.get_or_raise("duckdb")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'ERROR WITHIN 2%'",
        "SELECT 1 -- ERROR WITHIN 2%",
        'SELECT error "within" FROM t',
        "SELECT error within FROM t",
        "SELECT mode() WITHIN GROUP (ORDER BY error) FROM t",
        "SELECT $$;$$, 'CREATE SYNOPSES'",
        "CREATE TABLE synopses (x INT)",
        "SET threads = 1",
    ],
)
def test_the_warehouse_s_text_is_untouched(sql):
    [statement] = parse(sql, DUCKDB)
    assert isinstance(statement, Query | Command)
    assert statement.sql == sql


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("10%", (0.1, True)),
        ("2.5 %", (0.025, True)),
        ("500 MB", (5e8, False)),
        ("1gib", (2**30, False)),
    ],
)
def test_budgets(text, budget):
    [statement] = parse(f"CREATE SYNOPSES BUDGET {text}", DUCKDB)
    assert statement.budget == Budget(*budget)


def test_a_script_is_cut_after_each_query():
    assert batches("SET x = ';'; FROM a;; FROM b; DELETE FROM c; -- end", DUCKDB) == [
        "SET x = ';'; FROM a;",
        " FROM b;",
        " DELETE FROM c;",
    ]


WORDS = (
    "CREATE SYNOPSES|CREATE SYNOPSIS|DROP SYNOPSIS|REFRESH SYNOPSES|SET aqua.|EXPLAIN|ANALYZE|"
    "SELECT|ERROR WITHIN|AT CONFIDENCE|ON|USING|WITH|BUDGET|INSERT|"
    "t|(|)|,|.|=|;|%|-|5|1e999|MB|'|\""
)


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(WORDS.split("|")), max_size=8))
def test_any_words_give_statements_or_a_clear_error(words):
    try:
        outcome = parse(" ".join(words), DUCKDB)
    except (aqua.ProgrammingError, aqua.NotSupportedError) as error:
        outcome = str(error).splitlines()
        assert len(outcome) == 1
    assert bool(outcome) == bool(set(words) - {";"})
