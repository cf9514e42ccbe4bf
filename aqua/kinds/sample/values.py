"""Counting distinct values, from a sample whose unit is a value of that column.

    SELECT count(DISTINCT x) FROM t WHERE f
    SELECT w * count(DISTINCT x), w * (w - 1) * count(DISTINCT x) FROM sample WHERE f

Each value adds one or nothing, so these are totals like any other.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import CAPPED
from aqua.kinds.sample.pool import Pool
from aqua.kinds.sample.rows import UNIT, Rows, term
from aqua.kinds.sample.source import SAMPLE
from aqua.rewriter import writing
from aqua.rewriter.aggregates import Aggregates, Term
from aqua.rewriter.distinct import counted
from aqua.rewriter.frames import Evaluator
from aqua.rewriter.knowledge import Knowledge
from synopses.distinct import between
from synopses.intervals import Interval


class ValueCounts(Aggregates):
    """A term is the condition under which a row's value counts."""

    def __init__(self, known: Knowledge, *, has_doubt: bool) -> None:
        super().__init__(known)
        self.with_doubtful: dict[int, int] = {}  # terms that add the doubtful values to another
        self._has_doubt = has_doubt

    def compile(self, node: exp.Expr) -> Evaluator:
        found = counted(node)
        assert found is not None
        test = trees.all_of(found.conditions or [exp.true()])
        index = self._term(Term(test, Interval(0.0, 1.0)))
        sure = self._total(index)
        if not self._has_doubt:
            return sure
        upper = self._term(Term(trees.call("possible", test), Interval(0.0, 1.0)))
        self.with_doubtful[upper], possible = index, self._total(upper)
        return lambda frame: between(*(one(frame).bracket(frame.noise) for one in (sure, possible)))


class ValueRows(Rows):
    def __init__(self, known: Knowledge, pool: Pool, counts: ValueCounts) -> None:
        super().__init__(known, pool, counts)
        self._counts, self._weight = counts, pool.main.weight

    def units(self) -> exp.Expr:
        return trees.count_distinct(UNIT)

    def total(self, index: int) -> exp.Expr:
        return self._weight * self._count(index)

    def product(self, i: int, j: int) -> exp.Expr:
        if i == j:
            both = self._count(i)
        elif self._counts.with_doubtful:
            return trees.integer(0)  # intervals are combined then, not totals
        else:
            tests = self._tests(i), self._tests(j)
            either = [exp.or_(*tests[0], *tests[1])] if all(tests) else []
            both = self._count(i) + self._count(j) - _values(either)
        return self._weight * (self._weight - trees.real(1)) * both

    def grouped(self, outputs: list[exp.Expr], passed: Mapping[str, exp.Expr]) -> exp.Select:
        source, terms = self._pool.main, self._counts.terms
        assert source.unit is not None
        values = writing.named_keys(self._block)
        for index in sorted(set(range(1, len(terms))) - self._counts.with_doubtful.keys()):
            values += [trees.named(terms[index].value, one.name) for one in self._tests(index)]
        if self._counts.with_doubtful:
            values.append(trees.column(CAPPED, SAMPLE))
        return writing.by_keys(self._block, outputs, self._sampled(source, values))

    def _count(self, index: int) -> exp.Expr:
        if (sure := self._counts.with_doubtful.get(index)) is None:
            return _values(self._tests(index))
        seen = _values([*self._tests(sure), trees.column(CAPPED)])
        return self._count(sure) + self._pool.main.capped_values - seen

    def _tests(self, index: int) -> list[exp.Expr]:
        return [] if self._counts.terms[index].value == exp.true() else [term(index)]


def _values(tests: Sequence[exp.Expr]) -> exp.Expr:
    return trees.count_distinct(exp.case().when(trees.all_of(tests), UNIT) if tests else UNIT)
