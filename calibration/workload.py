"""Seeded dashboard queries, made from whatever a warehouse holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any, NamedTuple

from sqlglot import exp

from aqua import ProgrammingError, trees
from aqua.catalog.links import LinkFinder, join_condition
from aqua.catalog.model import SMALL_TABLE_ROWS
from aqua.catalog.survey import Impression, Survey
from aqua.warehouse.base import Warehouse
from aqua.warehouse.model import Family, TableName

_EXAMPLES = 200
_MOST_GROUPS, _MOST_LABELS = 60, 2_000
_TIMES = (Family.DATE, Family.TIMESTAMP)

AGGREGATES: dict[str, Callable[[exp.Expr, exp.Expr], exp.Expr]] = {
    "count": lambda x, y: trees.count(),
    "sum": lambda x, y: exp.Sum(this=x),
    "avg": lambda x, y: exp.Avg(this=x),
    "ratio": lambda x, y: exp.Sum(this=x) / trees.call("nullif", trees.count(y), trees.integer(0)),
    "median": lambda x, y: exp.Median(this=x.copy()),
    "stddev": lambda x, y: trees.call("stddev_samp", x),
    "corr": lambda x, y: trees.call("corr", x, y),
}
PLAIN_SHAPES = ("total", "grouped", "by time", "joined")
SHAPES = (*PLAIN_SHAPES, "left join", "having", "top-k", "rollup", "share", "running", "per key")


class Case(NamedTuple):
    aggregate: str
    shape: str
    query: exp.Select
    measure: exp.Expr  # what is aggregated


@dataclass
class _Column:
    node: exp.Expr
    seen: Impression
    examples: list[Any]  # as often as they occur


class Workload:
    def __init__(self, warehouse: Warehouse, seed: int) -> None:
        self._warehouse, self._random = warehouse, Random(seed)
        self._survey = survey = Survey(warehouse)
        self._links = LinkFinder(survey)
        self._tables = [table for table in survey.tables if survey.rows(table) > SMALL_TABLE_ROWS]
        self._columns = cache(self._describe)
        if not self._tables:
            raise ProgrammingError(f"no table has over {SMALL_TABLE_ROWS:,} rows")

    def draw(self, aggregates: list[str], shapes: list[str]) -> Case:
        for _ in range(1000):
            if case := self._try(self._random.choice(aggregates), self._random.choice(shapes)):
                return case
        raise ProgrammingError("the warehouse has no columns for such queries")

    def _try(self, aggregate: str, shape: str) -> Case | None:
        random, warehouse = self._random, self._warehouse
        table = random.choice(self._tables)
        own, links = self._columns(table, "f"), self._links.links(table)
        joining = {name for link in links for name in link.columns}
        measures = [
            c.node for c in own if c.seen.field.family.numeric and c.seen.field.name not in joining
        ]
        sources, groupable = [trees.source(warehouse.table(table), "f")], own
        if shape in ("joined", "left join"):
            if not links:
                return None
            link = random.choice(links)
            other = trees.source(warehouse.table(link.target), "d")
            side = "LEFT" if shape == "left join" else None
            sources.append(exp.Join(this=other, side=side, on=join_condition(link, "f", "d")))
            groupable = self._columns(link.target, "d")
        keys = self._keys(shape, groupable)
        if not measures or keys is None:
            return None

        x, y = (random.choice(measures).copy() for _ in range(2))
        value = AGGREGATES[aggregate](x, y)
        filtered = [random.choice(own) for _ in range(random.choice([0, 1, 1, 2]))]
        if len(sources) > 1 and not keys:
            filtered.append(random.choice(groupable))
        conditions = filter(None, map(self._condition, filtered))
        query = trees.select([*keys, value], *sources, where=conditions, group_by=keys)
        return Case(aggregate, shape, self._shaped(query, shape, keys, value), x)

    def _keys(self, shape: str, columns: list[_Column]) -> list[exp.Expr] | None:
        random = self._random
        if shape == "total" or (shape in ("joined", "left join") and random.random() < 0.5):
            return []
        if shape in ("by time", "running"):
            unit = exp.convert(random.choice(["year", "quarter", "month", "week"]))
            times = (one.node for one in columns if one.seen.field.family in _TIMES)
            options = [trees.call("date_trunc", unit, node) for node in times]
        else:
            most = _MOST_GROUPS if shape not in ("top-k", "per key") else float("inf")
            options = [
                one.node for one in columns if _is_label(one.seen) and one.seen.distinct <= most
            ]
        return [random.choice(options)] if options else None

    def _condition(self, column: _Column) -> exp.Expr | None:
        if not column.examples:
            return None
        one, other = sorted(self._random.choice(column.examples) for _ in range(2))
        if column.seen.field.family in (Family.TEXT, Family.LABEL):
            chosen = map(
                exp.convert, dict.fromkeys([str(one), str(other)][: self._random.choice([1, 2])])
            )
            return column.node.isin(*chosen) if column.seen.distinct <= _MOST_LABELS else None
        low, high = (
            exp.convert(v if column.seen.field.family.numeric else str(v)) for v in (one, other)
        )
        return self._random.choice(
            [column.node >= low, column.node <= high, column.node.between(low, high)]
        )

    def _shaped(
        self, query: exp.Select, shape: str, keys: list[exp.Expr], value: exp.Expr
    ) -> exp.Select:
        total = exp.Sum(this=value.copy())
        match shape:
            case "having":
                typical = trees.select(
                    [exp.Median(this=trees.column("v"))], _named(query, keys, value)
                )
                [(cut_off,)] = self._warehouse.query(typical)
                return query.having(value > exp.convert(cut_off if cut_off == cut_off else None))
            case "top-k":
                return query.order_by(value.desc(), *keys).limit(self._random.choice([1, 3, 10]))
            case "rollup":
                query.set(
                    "group", exp.Group(expressions=[exp.Rollup(expressions=[keys[0].copy()])])
                )
                return query.select(trees.call("grouping", *keys), value, append=False).select(
                    *keys
                )
            case "share":
                return query.select(*keys, value / exp.Window(this=total), append=False)
            case "running":
                order = exp.Order(expressions=[keys[0].asc()])
                return query.select(*keys, exp.Window(this=total, order=order), append=False)
            case "per key":
                return trees.select([exp.Avg(this=trees.column("v"))], _named(query, keys, value))
        return query

    def _describe(self, table: TableName, alias: str) -> list[_Column]:
        glimpse = self._survey.glimpse(table)
        usable = [
            seen for seen in glimpse.columns.values() if seen.field.family is not Family.OTHER
        ]
        names = [trees.column(seen.field.name) for seen in usable]
        mark = self._warehouse.fingerprint(zip((seen.field for seen in usable), names, strict=True))
        shuffled = trees.select(names, glimpse.source).order_by(mark)
        rows = self._warehouse.query(shuffled.limit(_EXAMPLES)) if names else []
        return [
            _Column(
                trees.column(seen.field.name, alias),
                seen,
                [v for v in values if v is not None and v == v],
            )
            for seen, values in zip(usable, zip(*rows, strict=True), strict=False)
        ]


def _is_label(seen: Impression) -> bool:
    return seen.field.family in (Family.TEXT, Family.LABEL, Family.INTEGER)


def _named(query: exp.Select, keys: list[exp.Expr], value: exp.Expr) -> exp.Expr:
    return trees.source(query.select(*keys, trees.named(value, "v"), append=False), "grouped")
