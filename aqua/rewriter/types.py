"""What the types of expressions mean for their values."""

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import EITHER, SUBQUERY, as_ref, function_name, is_aggregate
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import decimal_places, outcomes


def is_whole_division(node: exp.Expr, known: Knowledge) -> bool:
    """In some dialects 7 / 2 is 3. Which aggregates are whole numbers, only the engine knows."""
    if not (isinstance(node, exp.Div) and node.args.get("typed")):
        return False
    warehouse = known.warehouse
    query = trees.select([_without_tables(node, known)], where=[exp.false()])
    [column] = warehouse.describe(warehouse.sql(query))
    return warehouse.data_type(column.type).is_type(*exp.DataType.INTEGER_TYPES)


def _without_tables(tree: exp.Expr, known: Knowledge) -> exp.Expr:
    """An expression of the same type that can stand alone."""

    def substitute(node: exp.Expr) -> exp.Expr | None:
        name = function_name(node)
        if isinstance(node, exp.Column) and (ref := as_ref(node)):
            return exp.Cast(this=exp.Null(), to=known.warehouse.data_type(known.field(ref).type))
        if isinstance(node, exp.Var) and "kind" in node.meta:
            return exp.Null()
        if name == "grouping":
            return exp.cast(exp.Null(), "INT")
        if name == EITHER:
            return _without_tables(node.expressions[0], known)
        if name == SUBQUERY:
            return _without_tables(
                known.block.subqueries[node.expressions[0].name].outputs[0], known
            )
        if value := known.block.per_value(node):
            return _without_tables(value, known)
        if node is not root and (is_aggregate(node) or isinstance(node, exp.Window)):
            return trees.select([within(node)]).subquery()
        return None

    def within(node: exp.Expr) -> exp.Expr:
        own = node.copy()
        for part in list(own.iter_expressions()):
            is_call = part.arg_key == "this" and not isinstance(own, exp.Func)
            part.replace(within(part) if is_call else _without_tables(part, known))
        return own

    root = exp.Paren(this=tree.copy())
    return trees.bare(trees.rewritten(root, substitute))


def exact_places(node: exp.Expr, known: Knowledge) -> int | None:
    """The digits after the point of a decimal whose type does not fix them, if they are certain."""

    def of(parts: list[exp.Expr]) -> list[int] | None:
        found = [exact_places(part, known) for part in parts if not isinstance(part, exp.Null)]
        return None if None in found else [one or 0 for one in found]

    match node:
        case exp.Column():
            return known.field((node.table, node.name)).places
        case exp.Count():
            return 0
        case exp.Literal(is_string=False) if "e" not in node.name.lower():
            return len(node.name.partition(".")[2])
        case exp.Round() if (places := node.args.get("decimals")) is None or places.is_int:
            return max(int(places.to_py()), 0) if places else 0
        case exp.Cast() if (fixed := decimal_places(node.to)) is not None:
            return fixed
        case exp.Sum() | exp.Filter() | exp.Paren() | exp.Neg() | exp.Abs():
            return exact_places(node.this, known)
        case exp.Mul():
            return None if (each := of([node.this, node.expression])) is None else sum(each)
        case exp.Add() | exp.Sub() | exp.Coalesce():
            return max(of([*node.iter_expressions()]) or [], default=None)
        case exp.Case():
            return max(of(outcomes(node)) or [], default=None)
    return None
