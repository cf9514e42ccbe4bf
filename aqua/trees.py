"""Short ways to build sqlglot trees. Names are always quoted, and arguments are never mutated."""

from collections.abc import Callable, Iterable, Mapping

from sqlglot import exp

# Marks on Aqua's own nodes, for an adapter that must write them otherwise than a user's.
REAL, SAME, ONCE = "aqua real", "aqua same", "aqua once"


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=name(text), table=name(table) if table else None)


def star(table: str) -> exp.Column:
    return exp.Column(this=exp.Star(), table=name(table))


def named(value: exp.Expr, alias: str) -> exp.Alias:
    return exp.Alias(this=value.copy(), alias=name(alias))


def source(relation: exp.Table | exp.Query, alias: str) -> exp.Expr:
    """A table or a query as an item of a FROM clause."""
    item = (
        relation.copy() if isinstance(relation, exp.Table) else exp.Subquery(this=relation.copy())
    )
    item.set("alias", exp.TableAlias(this=name(alias)))
    return item


def call(function: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=function, expressions=[item.copy() for item in arguments])


def integer(value: int) -> exp.Expr:
    return exp.convert(value)


def real(value: float) -> exp.Expr:
    """A double. Without the exponent, engines would read a decimal."""
    literal = exp.Literal(this=f"{abs(value):.17e}", is_string=False)
    literal.meta[REAL] = True
    return exp.Neg(this=literal) if value < 0 else literal


def double(value: exp.Expr) -> exp.Expr:
    return exp.Cast(this=value.copy(), to=exp.DataType(this=exp.DType.DOUBLE))


def epoch(value: exp.Expr) -> exp.Expr:
    """Seconds since 1970."""
    return exp.Extract(this=exp.var("EPOCH"), expression=value.copy())


def log2(value: exp.Expr) -> exp.Expr:
    return exp.Log(this=integer(2), expression=value.copy())


def count(value: exp.Expr | None = None) -> exp.Expr:
    return exp.Count(this=exp.Star() if value is None else value.copy())


def count_distinct(value: exp.Expr) -> exp.Expr:
    return exp.Count(this=exp.Distinct(expressions=[value.copy()]))


def total(value: exp.Expr) -> exp.Expr:
    """A sum of counts."""
    return exp.cast(exp.Sum(this=value.copy()), "BIGINT")


def listed(value: exp.Expr, present: exp.Expr) -> exp.Expr:
    """A group's values on the rows where `present` is not NULL."""
    test = exp.Where(this=is_null(present).not_())
    return exp.Filter(this=call("array_agg", value), expression=test)


def bits(word: exp.Expr, lowest: int, values: int) -> exp.Expr:
    """A run of a word's bits, which can take so many values."""
    moved = exp.BitwiseRightShift(this=enclosed(word.copy()), expression=integer(lowest))
    return exp.BitwiseAnd(
        this=enclosed(moved if lowest else word.copy()), expression=integer(values - 1)
    )


def bit_or(one: exp.Expr, other: exp.Expr) -> exp.Expr:
    return exp.BitwiseOr(this=enclosed(one.copy()), expression=enclosed(other.copy()))


def rank(items: Iterable[exp.Expr]) -> exp.Expr:
    """Numbers from 1 that sort as the items do."""
    order = [
        one.copy() if isinstance(one, exp.Ordered) else exp.Ordered(this=one.copy())
        for one in items
    ]
    return exp.Window(this=call("dense_rank"), order=exp.Order(expressions=order))


def is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=enclosed(value.copy()), expression=exp.Null())


def enclosed(value: exp.Expr) -> exp.Expr:
    """The node itself, in parentheses if it could bind differently inside another operator."""
    loose = isinstance(
        value, exp.Binary | exp.Unary | exp.Predicate | exp.Interval | exp.AtTimeZone
    )
    return exp.Paren(this=value) if loose and not isinstance(value, exp.Paren) else value


def bare(value: exp.Expr) -> exp.Expr:
    """The node inside any parentheses."""
    while isinstance(value, exp.Paren):
        value = value.this
    return value


def select(
    outputs: Iterable[exp.Expr],
    *sources: exp.Expr,
    where: Iterable[exp.Expr] = (),
    group_by: Iterable[exp.Expr] = (),
    distinct: bool = False,
) -> exp.Select:
    """SELECT outputs FROM sources. A source after the first is a Join, or is cross joined."""
    query = exp.Select(expressions=[output.copy() for output in outputs])
    if distinct:
        query.set("distinct", exp.Distinct())
    if sources:
        query.set("from_", exp.From(this=sources[0].copy()))
        for item in sources[1:]:
            joined = item if isinstance(item, exp.Join) else exp.Join(this=item, kind="CROSS")
            query.append("joins", joined.copy())
    if conditions := list(where):
        query.set("where", exp.Where(this=all_of(conditions)))
    if keys := [key.copy() for key in group_by]:
        query.set("group", exp.Group(expressions=keys))
    return query


def once(query: exp.Select) -> exp.Select:
    """For a subquery whose outputs are dear to compute, and are read several times."""
    query.meta[ONCE] = True
    return query


def passing(query: exp.Select, test: exp.Expr) -> exp.Select:
    """The rows that pass a test on windows over them, with a column for its result."""
    tested = source(query.select(named(test, "aqua passes")), "tested")
    return select([exp.Star()], tested, where=[column("aqua passes")])


def temporary(table: exp.Table, query: exp.Query, kind: str = "TABLE") -> exp.Create:
    properties = exp.Properties(expressions=[exp.TemporaryProperty()])
    return exp.Create(this=table.copy(), kind=kind, expression=query.copy(), properties=properties)


def insert(table: exp.Table, query: exp.Query) -> exp.Insert:
    """Into the columns that the query names."""
    target = exp.Schema(this=table.copy(), expressions=[*map(name, query.named_selects)])
    return exp.Insert(this=target, expression=query.copy())


def delete(table: exp.Expr, *conditions: exp.Expr, using: exp.Expr | None = None) -> exp.Delete:
    where = exp.Where(this=all_of(conditions)) if conditions else None
    return exp.Delete(this=table.copy(), using=using and [using.copy()], where=where)


def update(
    table: exp.Expr,
    values: Mapping[str, exp.Expr],
    *conditions: exp.Expr,
    using: exp.Expr | None = None,
) -> exp.Update:
    return exp.Update(
        this=table.copy(),
        expressions=_assignments(values),
        from_=using and exp.From(this=using.copy()),
        where=exp.Where(this=all_of(conditions)),
    )


def sides(names: Iterable[str]) -> tuple[dict[str, exp.Expr], dict[str, exp.Expr]]:
    """Some columns by name, in the table "old" and in the table "new"."""
    old: dict[str, exp.Expr] = {text: column(text, "old") for text in names}
    return old, {text: column(text, "new") for text in old}


def merge(
    table: exp.Expr,
    other: exp.Expr,
    on: Iterable[exp.Expr],
    *,
    updated: Mapping[str, exp.Expr],
    inserted: Mapping[str, exp.Expr],
    deleted: exp.Expr | None = None,
) -> exp.Merge:
    """A matched row is deleted if it meets that condition, and otherwise updated."""
    names = exp.Tuple(expressions=[*map(column, inserted)])
    values = exp.Tuple(expressions=[value.copy() for value in inserted.values()])
    actions = [
        exp.When(matched=True, then=exp.Update(expressions=_assignments(updated))),
        exp.When(matched=False, then=exp.Insert(this=names, expression=values)),
    ]
    if deleted:
        actions.insert(0, exp.When(matched=True, condition=deleted.copy(), then=exp.var("DELETE")))
    whens = exp.Whens(expressions=actions)
    return exp.Merge(this=table.copy(), using=other.copy(), on=all_of(on), whens=whens)


def _assignments(values: Mapping[str, exp.Expr]) -> list[exp.Expr]:
    return [exp.EQ(this=column(text), expression=value.copy()) for text, value in values.items()]


def same(one: exp.Expr, other: exp.Expr) -> exp.Expr:
    """Equal, or both NULL. For values of one type."""
    test = exp.NullSafeEQ(this=enclosed(one.copy()), expression=enclosed(other.copy()))
    test.meta[SAME] = True
    return test


def exists(relation: exp.Expr, *conditions: exp.Expr) -> exp.Expr:
    return exp.Exists(this=select([integer(1)], relation, where=conditions))


def all_of(conditions: Iterable[exp.Expr]) -> exp.Expr:
    return exp.and_(*conditions)


def rewritten(tree: exp.Expr, replace: Callable[[exp.Expr], exp.Expr | None]) -> exp.Expr:
    """A copy in which each outermost node that `replace` has a substitute for is replaced."""

    def substitute(node: exp.Expr) -> exp.Expr:
        new = replace(node)
        if new is None:
            return node
        return new.copy() if node.parent is None else enclosed(new.copy())

    result: exp.Expr = tree.transform(substitute)
    return result
