"""Count-Min's two tables, and keeping them across changes.

Values with more rows than `rest` are listed with exact counts, as is NULL. They are left out of the
counters, which makes those far less noisy. A value moves between the two as its count changes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import NET, NOW, Delta
from aqua.catalog.model import Definition, Synopsis
from aqua.kinds.base import Unfollowable
from aqua.kinds.sketch.design import add_counts, hashed
from aqua.warehouse.base import Warehouse

VALUE, ROWS, PLACE = map(trees.column, ("value", "aqua rows", "place"))

_HASH, _ROW = trees.column("aqua hash"), trees.column("row")


def counts(warehouse: Warehouse, definition: Definition) -> exp.Table:
    value = trees.column(definition.columns[0])
    outputs = [trees.named(value, VALUE.name), trees.named(trees.count(), ROWS.name)]
    whole = warehouse.table(definition.table)
    return warehouse.scratch(trees.select(outputs, whole, group_by=[value]))


def rest_of(warehouse: Warehouse, counted: exp.Table, heavy: int) -> int:
    """The most rows of a value that is not among the most frequent."""
    ranked = trees.select([ROWS], counted).order_by(ROWS.desc()).limit(1).offset(heavy)
    [(rest,)] = warehouse.query(ranked) or [(0,)]
    return int(rest)


def divided(
    warehouse: Warehouse, definition: Definition, layout: Mapping[str, Any], counted: exp.Table
) -> list[exp.Select]:
    """The list, and the counters."""
    listed, others = (
        trees.select([VALUE, ROWS], counted, where=[test])
        for test in (_is_listed(layout["rest"]), _is_listed(layout["rest"]).not_())
    )
    counters = _counters(warehouse, definition, layout, others)
    return [listed.order_by(ROWS.desc()), counters.order_by(PLACE)]


def _is_listed(rest: int) -> exp.Expr:
    return exp.or_(rest < ROWS, trees.is_null(VALUE))


def _places(
    warehouse: Warehouse, definition: Definition, layout: Mapping[str, Any], values: exp.Query
) -> exp.Expr:
    """Each value once for each of its counters, which are placed as in CountMin."""
    own = trees.named(hashed(warehouse, definition, VALUE), _HASH.name)
    hashes = trees.source(trees.select([exp.Star(), own], trees.source(values, "values")), "hashes")
    start, step = (exp.cast(trees.bits(_HASH, at, 2**32), "BIGINT") for at in (0, 32))
    place = _ROW * layout["width"] + (start + _ROW * step) % layout["width"]
    rows = exp.values([(number,) for number in range(layout["depth"])], "sketch", [_ROW.name])
    return trees.source(
        trees.select([VALUE, ROWS, trees.named(place, PLACE.name)], hashes, rows), "placed"
    )


def _counters(
    warehouse: Warehouse, definition: Definition, layout: Mapping[str, Any], values: exp.Query
) -> exp.Select:
    outputs = [PLACE, trees.named(trees.total(ROWS), ROWS.name)]
    return trees.select(outputs, _places(warehouse, definition, layout, values), group_by=[PLACE])


class Follower:
    def __init__(self, synopsis: Synopsis, delta: Delta) -> None:
        self._synopsis, self._delta, self._warehouse = synopsis, delta, delta.warehouse
        self._definition, self._layout = synopsis.definition, dict(synopsis.layout)
        self._listed, self._counters = map(delta.warehouse.own, synopsis.tables)
        [self._name] = self._definition.columns

    def follow(self) -> Synopsis:
        warehouse, delta, layout = self._warehouse, self._delta, self._layout
        field, value = delta.fields[self._name], trees.column(self._name)
        if field.has_spellings and delta.change.removed:
            spelt = delta.net([self._name], warehouse.fingerprint([(field, value)]))
            if warehouse.count(spelt.having(NET < 0)):
                raise Unfollowable  # the spelling that stands for a value may be gone
        renamed = [trees.named(value, VALUE.name), trees.named(NET, ROWS.name)]
        net = trees.source(trees.select(renamed, trees.source(delta.net([self._name]), "n")), "net")
        is_known = trees.column(VALUE.name, "net").isin(query=trees.select([VALUE], self._listed))
        is_listed = exp.or_(trees.is_null(VALUE), trees.call("coalesce", is_known, exp.false()))
        flagged = warehouse.scratch(trees.select([VALUE, ROWS, trees.named(is_listed, "is")], net))
        listed, others = (
            trees.select([VALUE, ROWS], flagged, where=[test])
            for test in (trees.column("is"), trees.column("is").not_())
        )
        add_counts(warehouse, self._listed, listed)
        self._count(others)
        if rising := self._rising(others.where(ROWS > 0)):
            self._promote(rising)
        if not delta.change.is_remote or layout["rest"] == 0:
            self._demote()

        sure = warehouse.count(trees.select([ROWS], self._listed, where=[layout["rest"] < ROWS]))
        is_worn = bool(layout["rest"]) and sure < layout["listed"] / 2
        rows = warehouse.count(self._listed) + warehouse.count(self._counters)
        return replace(self._synopsis, rows=rows, layout=layout, is_worn=is_worn)

    def _rising(self, gains: exp.Select) -> exp.Table | None:
        """The unlisted values that may now have more rows than `rest`, each with the most."""
        warehouse, rest = self._warehouse, self._layout["rest"]
        placed = _places(warehouse, self._definition, self._layout, gains)
        join = exp.Join(this=trees.source(self._counters, "counters"), using=[PLACE.this.copy()])
        gain, counter = trees.column(ROWS.name, "placed"), trees.column(ROWS.name, "counters")
        most = trees.call("least", exp.Min(this=counter), gain + rest)
        outputs = [
            trees.named(VALUE, self._name),
            trees.named(gain, NET.name),
            trees.named(most, ROWS.name),
        ]
        query = trees.select(outputs, placed, join, group_by=[VALUE, gain]).having(most > rest)
        return rising if warehouse.count(rising := warehouse.scratch(query)) else None

    def _promote(self, rising: exp.Table) -> None:
        warehouse, layout, value = self._warehouse, self._layout, trees.column(self._name)
        counted = trees.select([value, NET], rising)
        if not layout["rest"]:  # every earlier value was listed
            counted = counted.select(trees.named(NET, NOW.name))
        elif self._delta.change.is_remote:
            [(layout["rest"],)] = warehouse.query(trees.select([exp.Max(this=ROWS.copy())], rising))
            return
        else:
            counted = self._delta.counted([self._name], counted)
        outputs = [trees.named(value, VALUE.name), trees.named(NOW, ROWS.name)]
        above = trees.select(
            outputs, trees.source(counted, "counted"), where=[layout["rest"] < NOW]
        )
        moved = warehouse.scratch(above)
        self._count(trees.select([VALUE, trees.named(-ROWS, ROWS.name)], moved))
        warehouse.change(trees.insert(self._listed, trees.select([VALUE, ROWS], moved)))

    def _demote(self) -> None:
        warehouse, layout = self._warehouse, self._layout
        layout["rest"] = max(layout["rest"], rest_of(warehouse, self._listed, layout["heavy"]))
        is_low = _is_listed(layout["rest"]).not_()
        if warehouse.count(low := trees.select([VALUE, ROWS], self._listed, where=[is_low])):
            self._count(low)
            warehouse.change(trees.delete(self._listed, is_low))

    def _count(self, values: exp.Query) -> None:
        counters = _counters(self._warehouse, self._definition, self._layout, values)
        add_counts(self._warehouse, self._counters, counters)
