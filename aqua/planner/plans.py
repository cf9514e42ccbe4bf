"""Plans that are made of other plans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from sqlglot import exp

from aqua import trees
from aqua.answer import Answer, Bounds, Column, Row
from aqua.kinds.base import Plan, Result
from aqua.rewriter.block import Union
from aqua.rewriter.decline import Decline, NotWorthwhile, unsupported
from aqua.rewriter.templates import Constants, Rendered, Text, as_literal
from aqua.settings import Settings
from aqua.warehouse.base import Warehouse

# Rows of a part are written back into a query, to be sorted or looked up.
_MOST_ROWS = 10_000


class FirstOf(Plan):
    """If every plan declines, the reason is the first one's."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans, self.cost = plans, plans[0].cost

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        declines = []
        for plan in self._plans:
            try:
                return plan.answer(warehouse, constants, settings)
            except Decline as decline:
                declines.append(decline)
        raise declines[0]


class Shortcut(Plan):
    """Exact plans, and then an estimate or the reason that there is none."""

    def __init__(self, exact: Sequence[Plan], otherwise: Plan | str) -> None:
        self._exact, self._otherwise, self.cost = FirstOf(exact), otherwise, exact[0].cost

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        try:
            return self._exact.answer(warehouse, constants, settings)
        except Decline as decline:
            if isinstance(self._otherwise, str):
                raise Decline(f"{decline}, and {self._otherwise}") from None
        return self._otherwise.answer(warehouse, constants, settings)


class Exact(NamedTuple):
    text: Text
    seconds: float


class Branch(NamedTuple):
    """Part of a query, which may be run exactly if it cannot be estimated."""

    plan: Plan | None
    exact: Exact | None

    def estimate(
        self, warehouse: Warehouse, constants: Constants, settings: Settings
    ) -> Result | Decline:
        try:
            if self.plan:
                return self.plan.answer(warehouse, constants, settings)
        except Decline as decline:
            return decline
        return Decline("no part of the query has a synopsis that can answer it")

    def run(self, warehouse: Warehouse, constants: Constants, why: Decline) -> Result:
        if self.exact is None:
            raise why
        query = self.exact.text.render(constants)
        return Result(Answer(rows=iter(warehouse.fetch(*query))), query, "every row")


class Shortlisted(Plan):
    """A plan whose filters hold short lists, each from a subquery."""

    def __init__(self, lists: Mapping[str, Branch], plan: Plan) -> None:
        self._lists, self._plan, self.cost = lists, plan, plan.cost

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        parts = []
        for name, branch in self._lists.items():
            part = branch.estimate(warehouse, constants, settings)
            if isinstance(part, Decline):
                if settings.min_gain > 1:
                    raise Decline(
                        f"a sample cannot be sure which rows a subquery's LIMIT keeps: {part}"
                    )
                part = branch.run(warehouse, constants, part)
            constants.answered[name] = warehouse.sql(_as_list(list(part.answer.rows)))
            parts.append(part)
        result = self._plan.answer(warehouse, constants, settings)
        return together([*parts, result], result.answer)


class UnionPlan(Plan):
    def __init__(self, branches: list[Branch], union: Union, columns: Sequence[Column]) -> None:
        self._branches, self._union, self._columns, self.cost = branches, union, columns, (0.0,)

    def answer(self, warehouse: Warehouse, constants: Constants, settings: Settings) -> Result:
        tried = [(one, one.estimate(warehouse, constants, settings)) for one in self._branches]
        declined = [(one, part) for one, part in tried if isinstance(part, Decline)]
        if len(declined) == len(tried):
            raise declined[0][1]
        whole = sum(one.exact.seconds for one in self._branches if one.exact)
        if settings.min_gain * sum(one.exact.seconds for one, _ in declined if one.exact) > whole:
            raise NotWorthwhile(settings.min_gain)
        parts = [
            one.run(warehouse, constants, p) if isinstance(p, Decline) else p for one, p in tried
        ]

        rows: list[Row] = []
        bounds: list[Bounds] = []
        uncertain: set[int] = set()
        estimated = [any(c) for c in zip(*(b for p in parts for b in p.answer.bounds), strict=True)]
        estimated = estimated or [False] * len(self._columns)
        for part in parts:
            uncertain |= {len(rows) + row for row in part.answer.uncertain_rows}
            rows += part.answer.rows
            bounds += part.answer.bounds or [(None,) * len(self._columns)] * (
                len(rows) - len(bounds)
            )
        bounds = [
            tuple(map(_bounds, row, ends, estimated))
            for row, ends in zip(rows, bounds, strict=True)
        ]
        kept = self._chosen(warehouse, rows, estimated, is_sure=not uncertain)
        answer = Answer(
            self._columns,
            (rows[at] for at in kept),
            bounds=[bounds[at] for at in kept],
            exact=False,
            confidence=settings.confidence,
            uncertain_rows=[row for row, at in enumerate(kept) if at in uncertain],
            max_missing_group=max(part.answer.max_missing_group for part in parts),
        )
        return together(parts, answer)

    def _chosen(
        self, warehouse: Warehouse, rows: list[Row], estimated: list[bool], *, is_sure: bool
    ) -> list[int]:
        union = self._union
        order, places = list(range(len(rows))), [int(item.this.name) for item in union.order]
        if places and len(rows) > _MOST_ROWS:
            raise unsupported(f"a sorted UNION ALL of over {_MOST_ROWS:,} rows")
        if places and rows:
            order = [at for (at,) in warehouse.fetch(*self._sorting(warehouse, rows, places))]
        kept = order[union.offset : None if union.limit is None else union.offset + union.limit]
        if len(kept) < len(rows) and (not is_sure or any(estimated[at] for at in places)):
            raise unsupported("a LIMIT that cuts a UNION ALL by its estimates")
        return kept

    def _sorting(self, warehouse: Warehouse, rows: list[Row], places: list[int]) -> Rendered:
        """A query that gives the rows' positions in order, by the warehouse's rules."""
        values = {f"p{n}_{at}": row[at] for n, row in enumerate(rows) for at in places}
        kinds = {at: warehouse.data_type(self._columns[at].type) for at in places}
        typed = [
            (
                n,
                *(
                    exp.Cast(this=exp.Placeholder(this=f"p{n}_{at}"), to=kinds[at].copy())
                    for at in kinds
                ),
            )
            for n in range(len(rows))
        ]
        names = ["position", *(f"p{at}" for at in kinds)]
        listed = exp.values(typed, "listed", names)
        order = [
            exp.Ordered(**item.args | {"this": trees.column(f"p{at}")})
            for item, at in zip(self._union.order, places, strict=True)
        ]
        query = trees.select([trees.column("position")], listed)
        return Rendered(warehouse.sql(query.order_by(*order, trees.column("position"))), values)


def _bounds(
    value: object, ends: tuple[object, object] | None, is_estimated: bool
) -> tuple[object, object] | None:
    return (value, value) if is_estimated and ends is None and value is not None else ends


def _as_list(rows: list[Row]) -> exp.Expr:
    if len(rows) > _MOST_ROWS:
        raise unsupported(f"a list of over {_MOST_ROWS:,} values from a subquery")
    if any(value in (date.min, date.max) for (value,) in rows):
        raise unsupported("a list with an infinite date")
    if not rows:
        return trees.select([exp.Null()], where=[exp.false()]).subquery()
    return exp.Tuple(expressions=[as_literal(value) for (value,) in rows])


def together(parts: list[Result], answer: Answer) -> Result:
    names = dict.fromkeys(name for part in parts for name in part.answer.synopses)
    query = Rendered(";\n".join(part.query.sql for part in parts), {})
    return Result(replace(answer, synopses=list(names)), query, "; ".join(p.detail for p in parts))
