"""Adding, removing and joining anew the rows of a stored sample."""

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import Delta
from aqua.kinds.base import Unfollowable
from aqua.kinds.sample import joins, placing
from aqua.kinds.sample.layout import BOOST, CAPPED, LEVEL, Layout, Role
from aqua.warehouse.base import Warehouse

ALIAS = "sample"


class Stored:
    """It keeps the layout's flags, and its count of loose rows, up to date."""

    def __init__(self, warehouse: Warehouse, storage: str, layout: Layout) -> None:
        self._warehouse, self._layout = warehouse, layout
        self._flags = [CAPPED] * bool(layout.cap)
        self.table = warehouse.own(storage)
        self.source = trees.source(self.table, ALIAS)
        self.drawn_names = [*layout.roles[0].columns.values(), BOOST, LEVEL, *self._flags]

    def add(self, drawn: exp.Table) -> None:
        warehouse, layout = self._warehouse, self._layout
        if not warehouse.count(drawn):
            return
        joined = warehouse.scratch(joins.joined(warehouse, drawn, layout.roles, self._flags))
        joins.find_flags(warehouse, joined, layout.roles)
        names = [*joins.stored_names(layout.roles, every_flag=True), BOOST, LEVEL, *self._flags]
        rows = trees.select(map(trees.column, names), joined)
        rows = rows.order_by(*placing.order(warehouse, joined, layout))
        layout.loose += placing.disorder(warehouse.change(trees.insert(self.table, rows)))

    def remove(self, delta: Delta, drawn: exp.Table) -> None:
        """Stored rows that are alike in all that was drawn can stand in for each other."""
        warehouse, own = self._warehouse, self._layout.roles[0].columns
        if not (expected := warehouse.count(drawn)):
            return
        contents = warehouse.fingerprint(
            (delta.fields[n], trees.column(at)) for n, at in own.items()
        )
        likeness, times = trees.column("likeness"), trees.column("times")
        whole = trees.named(warehouse.hash([contents, trees.column(LEVEL)]), likeness.name)
        gone = trees.select(
            [whole, trees.named(trees.count(), times.name)], drawn, group_by=[whole.this]
        )
        near = [
            trees.column(own[name]).isin(query=trees.select([trees.column(own[name])], drawn))
            for name in self._layout.locators
            if delta.is_filled(name)
        ]
        place = trees.named(warehouse.row_id(ALIAS), "place")
        candidates = trees.source(trees.select([place, whole], self.source, where=near), "near")
        number = exp.Window(this=exp.RowNumber(), partition_by=[likeness.copy()])
        join = exp.Join(this=trees.source(gone, "gone"), using=[trees.name(likeness.name)])
        chosen = trees.passing(
            trees.select([trees.column("place")], candidates, join), number <= times
        )
        places = chosen.select(trees.column("place"), append=False)
        removed = warehouse.change(trees.delete(self.source, place.this.isin(query=places)))
        if removed != expected:
            raise Unfollowable
        self._layout.loose += removed

    def is_rejoined(self, role: Role, delta: Delta) -> exp.Expr | None:
        """The test for the sampled rows whose partner in this role may have changed."""
        assert role.link is not None
        if not (delta.change.removed or role.flag):
            return None  # each has its partner already, and the key is still unique
        columns = [(delta.fields[name], trees.column(name)) for name in role.columns]
        net = delta.net(role.link.key, self._warehouse.fingerprint(columns))
        if not self._warehouse.count(keys := self._warehouse.scratch(net)):
            return None
        [parent] = (one for one in self._layout.roles if one.number == role.parent)
        pairs = zip(role.link.columns, role.link.key, strict=True)
        same = (
            trees.column(parent.columns[c], ALIAS).eq(trees.column(k, "keys")) for c, k in pairs
        )
        return trees.exists(trees.source(keys, "keys"), *same)

    def rejoin(self, is_affected: exp.Expr) -> None:
        warehouse = self._warehouse
        if warehouse.count(trees.select([exp.true()], self.source, where=[is_affected])):
            names = map(trees.column, self.drawn_names)
            drawn = warehouse.scratch(trees.select(names, self.source, where=[is_affected]))
            self._layout.loose += warehouse.change(trees.delete(self.source, is_affected))
            self.add(drawn)
