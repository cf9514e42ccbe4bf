"""The sampled rows of one level, each with its keys, its terms and its weight.

Where a sampled unit can give a group several rows, those are summed into one.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.pool import Pool
from aqua.kinds.sample.source import Source
from aqua.rewriter import writing
from aqua.rewriter.aggregates import ROWS, Aggregates
from aqua.rewriter.block import SUBQUERY, function_name, refs
from aqua.rewriter.branches import picked
from aqua.rewriter.decline import unsupported
from aqua.rewriter.knowledge import Knowledge

WEIGHT, SPREAD, UNIT = trees.column("w"), trees.column("v"), trees.column("unit")


def term(index: int) -> exp.Column:
    return trees.column(f"y{index}")


def ordered(index: int) -> exp.Column:
    return trees.column(f"x{index}")


class Rows:
    def __init__(self, known: Knowledge, pool: Pool, aggregates: Aggregates) -> None:
        self._known, self._block, self._pool = known, known.block, pool
        self._aggregates = aggregates
        # Grouped by nothing but the unit, a first grouping leaves one row for each.
        self.by_unit = pool.main.unit is not None and len(self._block.per) != 1
        if (
            self.by_unit
            and not pool.main.counts_values
            and (aggregates.ordered or self._block.sets)
        ):
            raise unsupported("a quantile or grouping sets over a join that fans out")

    def over_groups(self, tree: exp.Expr, passed: dict[str, exp.Expr]) -> exp.Expr:
        """An expression of the block as one on these rows. Columns it needs go into `passed`."""

        def column(node: exp.Expr) -> exp.Expr | None:
            if not isinstance(node, exp.Column):
                return None
            passed[name := f"{node.table}_{node.name}"] = node
            return trees.column(name)

        def aggregate(node: exp.Expr) -> exp.Expr:
            if any(function_name(one) == SUBQUERY and refs(one) for one in node.walk()):
                raise unsupported("a subquery within an aggregate")
            return trees.rewritten(node, column)

        return writing.on_keys(self._block, tree, aggregate)

    def units(self) -> exp.Expr:
        """How many sampled units a group has."""
        return trees.count()

    def total(self, index: int) -> exp.Expr:
        return exp.Sum(this=self._times(WEIGHT, index))

    def product(self, i: int, j: int) -> exp.Expr:
        """The covariance of two totals."""
        is_own_square = i == j and self._aggregates.terms[i].is_indicator and not self.by_unit
        return exp.Sum(this=self._times(self._times(SPREAD, ROWS if is_own_square else i), j))

    def _times(self, factor: exp.Expr, index: int) -> exp.Expr:
        return factor.copy() if index == ROWS and not self.by_unit else factor * term(index)

    def grouped(self, outputs: list[exp.Expr], passed: Mapping[str, exp.Expr]) -> exp.Select:
        block = self._block
        keys = [*map(writing.key, range(len(block.keys)))]
        rows = self._rows(passed)
        if self.by_unit:
            terms = [term(index) for index in range(1, len(self._aggregates.terms))]
            summed = [trees.named(exp.Sum(this=one), one.name) for one in terms]
            summed.append(trees.named(trees.count(), term(ROWS).name))
            by = [*keys, WEIGHT]
            rows = trees.select([*by, *summed], trees.source(rows, "units"), group_by=[UNIT, *by])
        spread = trees.named(WEIGHT * (WEIGHT - trees.real(1)), SPREAD.name)
        weighted = trees.select([exp.Star(), spread], trees.source(rows, "weighted"))
        return writing.by_keys(block, outputs, weighted)

    def finished(self, query: exp.Select) -> exp.Select:
        """With the subqueries that stand outside its rows written out."""
        return writing.with_subqueries(query, self._block, self._known.table)

    def _rows(self, passed: Mapping[str, exp.Expr]) -> exp.Query:
        values = {writing.key(i).name: key for i, key in enumerate(self._block.keys)} | dict(passed)
        for index, one in enumerate(self._aggregates.terms[1:], 1):
            values[term(index).name] = trees.double(one.value)
        for index, value in enumerate(self._aggregates.ordered):
            values[ordered(index).name] = trees.double(value)
        queries = []
        for number, part in enumerate(self._pool.parts):
            outputs = [trees.named(picked(value, number), name) for name, value in values.items()]
            queries.append(
                self._sampled(part, outputs) if isinstance(part, Source) else _whole(part, outputs)
            )
        return exp.union(*queries, distinct=False) if queries[1:] else queries[0]

    def _sampled(self, source: Source, values: Sequence[exp.Expr]) -> exp.Select:
        block = self._block

        def on_sample(tree: exp.Expr) -> exp.Expr:
            return source.rewrite(trees.rewritten(tree, block.per_value))

        outputs = [*map(on_sample, values), trees.named(source.weight, WEIGHT.name)]
        if source.unit and self.by_unit:
            outputs.append(trees.named(source.unit, UNIT.name))
        per = [*map(on_sample, block.per), *[source.weight] * bool(block.per and source.is_boosted)]
        rows = trees.select(outputs, *source.tables, where=source.conditions, group_by=per)
        if block.per_conditions:
            rows.set("having", exp.Having(this=on_sample(trees.all_of(block.per_conditions))))
        return writing.with_subqueries(trees.once(rows), block, source.relation, source.rewrite)


def _whole(known: Knowledge, values: Sequence[exp.Expr]) -> exp.Select:
    block, outputs = known.block, [*values, trees.named(trees.real(1), WEIGHT.name)]
    tables = writing.joined(block, block.tables, known.table)
    if block.tables.keys() == block.optional.keys():  # a branch of constants
        tables.insert(0, trees.source(trees.select([trees.integer(1)]), "one"))
    rows = trees.select(outputs, *tables, where=block.conditions)
    return writing.with_subqueries(rows, block, known.table)
