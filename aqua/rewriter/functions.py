"""Telling which of a query's functions aggregate, and which a sample would change."""

from itertools import pairwise

from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua import trees
from aqua.rewriter.block import BOUND_FUNCTIONS, function_name
from aqua.rewriter.decline import unsupported
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Nature

APPROXIMATE_COUNT = "approx_count_distinct"  # is answered as COUNT(DISTINCT ...) is
_CLOCK = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


def is_repeatable(tokens: list[Token], warehouse: Warehouse) -> bool:
    """Whether no function reads the clock. Declines those that are volatile or the user's own."""
    natures = warehouse.function_natures()
    called = {a.text.lower() for a, b in pairwise(tokens) if b.token_type is TokenType.L_PAREN}
    found = {natures.get(name): name for name in sorted(called.difference(BOUND_FUNCTIONS))}
    for nature in (Nature.USER_DEFINED, Nature.VOLATILE):
        if nature in found:
            raise unsupported(f"a query with the {nature.value} function {found[nature]}")
    return Nature.STABLE not in found and _CLOCK.isdisjoint(token.text.lower() for token in tokens)


def mark_aggregates(tree: exp.Expr, warehouse: Warehouse) -> None:
    """Make just those calls aggregates that are, by the warehouse's word, and have no window."""
    natures = warehouse.function_natures()
    for node in reversed(list(tree.find_all(exp.Func))):
        name = str(function_name(node))
        is_window = isinstance(node.parent, exp.Window) and node.arg_key == "this"
        if is_window or isinstance(node, exp.Grouping):
            node.replace(trees.call(name, *(a for a in node.iter_expressions() if not a.is_star)))
        elif name == APPROXIMATE_COUNT:
            node.replace(exp.Count(this=exp.Distinct(expressions=node.expressions)))
        elif isinstance(node, exp.Anonymous) and natures.get(name) is Nature.AGGREGATE:
            node.replace(exp.AnonymousAggFunc(this=name, expressions=node.expressions))
