"""Reading and writing Spark's SQL."""

from functools import partial, reduce
from itertools import pairwise

from sqlglot import Dialect, TokenType, exp
from sqlglot.tokenizer_core import Token

from aqua import reading, trees

DIALECT = Dialect.get_or_raise("spark")

_TEXTS = (TokenType.STRING, TokenType.RAW_STRING)
_EPOCH = exp.cast(exp.convert("1970-01-01"), "TIMESTAMP_NTZ", dialect=DIALECT)


def quoted(*parts: str) -> str:
    return ".".join(trees.name(part).sql(DIALECT) for part in parts)


def read(tokens: list[Token], sql: str) -> exp.Expr | None:
    if any(_is_misread(token, sql) for token in tokens):
        return None
    if any(a.token_type in _TEXTS and b.token_type in _TEXTS for a, b in pairwise(tokens)):
        return None  # 'it''s' has a quote in it or not, by the version
    tree = reading.read(tokens, sql, DIALECT, casts_intervals=False)
    for query in tree.find_all(exp.Select) if tree else ():
        for output in query.expressions:  # a column that is cast keeps its name
            if isinstance(output, exp.Cast) and (column := _cast_column(output)):
                output.replace(exp.Alias(this=output.copy(), alias=column.this.copy()))
    return tree and reading.lowered(tree, _AS_READ)


def _is_misread(token: Token, sql: str) -> bool:
    """sqlglot knows only some of Spark's escapes, and takes 1.5BD for a decimal with no places."""
    text = sql[token.start : token.end + 1]
    if token.token_type is TokenType.NUMBER:
        return text.upper().endswith("BD")
    escapes = text.replace("\\\\", "").split("\\")[1:] * (token.token_type is TokenType.STRING)
    return any(rest[:1] not in "'nt%_" for rest in escapes)


def _cast_column(node: exp.Expr) -> exp.Column | None:
    if isinstance(node, exp.Cast | exp.Paren):
        return _cast_column(node.this)
    return node if isinstance(node, exp.Column) else None


def _cast(node: exp.Cast) -> exp.Expr:
    is_open = node.to.is_type(exp.DType.DECIMAL) and not node.to.expressions
    kind = exp.DataType.build("DECIMAL(10, 0)") if is_open else node.to
    safe = node.args.get("safe")
    cast = (exp.TryCast if safe else exp.Cast)(this=node.this, to=kind, safe=safe)
    cast.meta[reading.TRUNCATES] = kind.is_type(*exp.DataType.INTEGER_TYPES)
    return cast


def _to_places(node: exp.Floor | exp.Ceil) -> exp.Expr | None:
    places = node.args.get("decimals")
    return places and trees.call(node.key, node.this, places)


def _logarithm(node: exp.Anonymous) -> exp.Expr | None:
    is_natural = node.name.lower() == "log" and len(node.expressions) == 1
    return exp.Ln(this=node.expressions[0]) if is_natural else None


_AS_READ: reading.Rules = {
    exp.Cast: _cast,
    exp.TryCast: _cast,
    exp.Floor: _to_places,
    exp.Ceil: _to_places,
    exp.Anonymous: _logarithm,
}


def write(tree: exp.Expr, rules: reading.Rules) -> str:
    """With these rules beside the language's own."""
    return reading.write(reading.lowered(tree, {**_RULES, **rules}), DIALECT, copy=False)


def _epoch(node: exp.Extract) -> exp.Expr | None:
    """A date or a local time counts as if in UTC, whatever the session's zone."""
    if node.name != "EPOCH":
        return None
    value = node.expression
    instant = trees.call("unix_micros", exp.cast(value, "TIMESTAMP", dialect=DIALECT))
    local = trees.call("timestampdiff", exp.var("MICROSECOND"), _EPOCH, value)
    micros = exp.case().when(trees.call("typeof", value).eq("timestamp"), instant).else_(local)
    return exp.Paren(this=micros / trees.real(1e6))


def _call(node: exp.Anonymous) -> exp.Expr | None:
    if node.name == "unnest":
        return trees.call("explode", *node.expressions)
    if node.name.lower() == "grouping" and node.expressions[1:]:
        bits = (trees.call("grouping", key) for key in node.expressions)
        return exp.Paren(this=reduce(lambda high, low: high * 2 + low, bits))
    return None


def _numbering(node: exp.Window) -> exp.Expr | None:
    if isinstance(node.this, exp.RowNumber) and not node.args.get("order"):
        node.set("order", exp.Order(expressions=[exp.Null()]))
    return None


_RULES: reading.Rules = {
    exp.Extract: _epoch,
    exp.Anonymous: _call,
    exp.Window: _numbering,
    exp.Interval: partial(reading.interval_as_given, DIALECT),
}
