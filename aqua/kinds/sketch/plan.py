"""What plans share that read a sketch in the place of its table."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from aqua import trees
from aqua.answer import Column, Row
from aqua.catalog.model import Synopsis
from aqua.errors import DataError
from aqua.kinds.base import Plan
from aqua.rewriter import costs, writing
from aqua.rewriter.assembly import Assembly
from aqua.rewriter.decline import Decline, NotWorthwhile
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.templates import Constants, Rendered, Text
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse


class SketchPlan(Plan):
    _query: Text
    _lists: int  # how many of its columns are lists

    def __init__(
        self, synopsis: Synopsis, known: Knowledge, root: str, columns: Sequence[Column]
    ) -> None:
        self._synopsis, self._known, self._root = synopsis, known, root
        self._name, self._assembly = synopsis.definition.name, Assembly(known, columns)
        self._exact_seconds = sum(costs.exact_seconds(known))
        others = [alias for alias in known.tables if alias != root]
        self.cost = (costs.fixed_seconds(known, 0, others, 0),)

    def _require_gain(self, settings: Settings, seconds: float = 0.0) -> None:
        if settings.min_gain * (self.cost[0] + seconds) > self._exact_seconds:
            raise NotWorthwhile(settings.min_gain)

    def _read(
        self, warehouse: Warehouse, constants: Constants, settings: Settings
    ) -> tuple[Rendered, list[Row]]:
        self._require_gain(settings)
        try:
            query = self._query.render(constants)
            return query, warehouse.fetch_arrays(*query, self._lists)
        except DataError:
            raise Decline("a filter fails on a value that the table may not have") from None

    def _rows(
        self, sketch: exp.Select, values: Iterable[exp.Expr], *, by: Sequence[exp.Expr] = ()
    ) -> exp.Select:
        """The block's rows with their keys. They are merged if `by` has more to group by."""
        known, block = self._known, self._known.block

        def relation(alias: str) -> exp.Table | exp.Select:
            return sketch if alias == self._root else known.table(alias)

        keys = writing.named_keys(block)
        tables = writing.joined(block, block.tables, relation)
        group_by = [*block.keys, *by] if by else []
        return trees.select([*keys, *values], *tables, where=block.conditions, group_by=group_by)

    def _text(
        self, rows: exp.Select, totals: Sequence[exp.Expr], lists: Sequence[exp.Expr]
    ) -> Text:
        """A query that gives each group's values, then its totals, then its lists."""
        known, block, assembly = self._known, self._known.block, self._assembly
        self._lists = len(lists)
        values = [*(writing.on_keys(block, one) for one in assembly.values), *totals]
        query = writing.by_keys(block, known.warehouse.with_arrays(values, lists), rows)
        if assembly.order:
            query = query.order_by(*(writing.on_keys(block, one) for one in assembly.order))
        return Text(known.warehouse.sql(writing.with_subqueries(query, block, known.table)))
