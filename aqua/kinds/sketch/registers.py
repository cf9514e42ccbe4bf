"""A HyperLogLog's table, and keeping it across changes.

A cell is stored as words of bits, one bit for each pair of a register and a rank that some value
had. So both filling and merging are a GROUP BY with BIT_OR, and a cell with few values is small.
Added values add rows. A removed value makes its bit *doubtful*, since another may have set it too.
The true sketch then lies between the one with the doubtful bits and the one without.
"""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.catalog.delta import NET, Delta
from aqua.catalog.domains import stored_value
from aqua.catalog.model import Definition, Synopsis
from aqua.catalog.store import storage_name
from aqua.kinds.sketch.design import hashed
from aqua.warehouse.base import Warehouse
from synopses.hyperloglog import MOST_RANK

SLOT, BITS, DOUBT = "aqua slot", "aqua bits", "aqua doubt"

_MOST_DOUBT = 0.01  # a cell with a larger share of doubtful bits is filled anew
_MOST_LOOSE = 0.2  # the share of rows that may repeat a word
_FIRST_LOOK = 15  # rows to read for each bit, in which a frequent value is all but sure to show


def words(
    warehouse: Warehouse, definition: Definition, precision: int, rows: exp.Table | exp.Query
) -> exp.Select:
    """Rows with NULL fill no register, but they show that their cell exists."""
    value, own = trees.column(definition.columns[0]), trees.column("hash")
    present = exp.case().when(trees.is_null(value).not_(), hashed(warehouse, definition, value))
    keys = _keys(definition)
    named = [trees.named(trees.column(name), stored_value(name)) for name in definition.cells]
    hashes = trees.select([*named, trees.named(present, own.name)], trees.source(rows, "rows"))

    # The low bits choose the register, and the leading zeros give the rank.
    share = trees.double(own) * trees.real(2.0**-64) + trees.real(2.0**-MOST_RANK)
    rank = exp.cast(-exp.Floor(this=trees.call("log2", share)), "INT")
    width = 2**precision // 64
    slot = rank * width + exp.cast(trees.bits(own, 6, width), "INT")
    bits = trees.call("bit_or", warehouse.bit(trees.bits(own, 0, 64)))
    none = exp.BitwiseXor(this=bits, expression=bits.copy())
    outputs = [*keys, trees.named(slot, SLOT), trees.named(bits, BITS), trees.named(none, DOUBT)]
    query = trees.select(outputs, trees.source(hashes, "hashed"), group_by=[*keys, slot])
    return query.order_by(*keys, trees.column(SLOT))


def sure(table: str | None = None) -> exp.Expr:
    return exp.BitwiseXor(this=trees.column(BITS, table), expression=trees.column(DOUBT, table))


def tidy(warehouse: Warehouse, synopsis: Synopsis) -> Synopsis:
    """One row for each word."""
    keys = [*_keys(synopsis.definition), trees.column(SLOT)]
    bits, certain = (trees.call("bit_or", one) for one in (trees.column(BITS), sure()))
    doubt = trees.named(exp.BitwiseXor(this=bits, expression=certain), DOUBT)
    outputs = [*keys, trees.named(bits, BITS), doubt]
    merged = trees.select(outputs, warehouse.own(synopsis.storage), group_by=keys)
    warehouse.create(storage := storage_name("hll"), merged.order_by(*keys))
    rows, layout = warehouse.count(warehouse.own(storage)), synopsis.layout | {"loose": 0}
    return replace(synopsis, storage=storage, rows=rows, layout=layout)


class Follower:
    def __init__(self, synopsis: Synopsis, delta: Delta) -> None:
        self._synopsis, self._delta, self._warehouse = synopsis, delta, delta.warehouse
        self._definition, self._layout = synopsis.definition, dict(synopsis.layout)
        self._storage = delta.warehouse.own(synopsis.storage)
        self._columns = [*self._definition.cells, *self._definition.columns]

    def follow(self) -> Synopsis:
        warehouse, delta = self._warehouse, self._delta
        if not delta.change.removed:
            self._add(delta.change.rows)
        else:
            net = warehouse.scratch(delta.net(self._columns))
            gained, lost = (trees.select([exp.Star()], net, where=[t]) for t in (NET > 0, NET < 0))
            has_doubt = self._doubt(lost)
            self._add(gained)
            if has_doubt:
                self._refill()
        rows = warehouse.count(self._storage)
        is_untidy = (
            self._layout["loose"] > _MOST_LOOSE * rows or 0 < self._definition.most_rows < rows
        )
        return replace(self._synopsis, rows=rows, layout=self._layout, is_untidy=is_untidy)

    def _words(self, rows: exp.Query) -> exp.Select:
        return words(self._warehouse, self._definition, self._layout["precision"], rows)

    def _add(self, rows: exp.Query) -> None:
        added = trees.insert(self._storage, self._words(rows))
        self._layout["loose"] += self._warehouse.change(added)

    def _doubt(self, lost: exp.Query) -> bool:
        """Mark the bits of values that lost rows. Returns whether there were any."""
        warehouse = self._warehouse
        if not (count := warehouse.count(lost)):
            return False
        total = trees.select([_set_bits(BITS)], self._storage)
        if count > _MOST_DOUBT * (bits := warehouse.query(total)[0][0]):
            # It is quicker to see which values are still there than to fill the cells anew.
            whole = trees.select([exp.Star()], warehouse.table(self._delta.table))
            for rows in (whole.limit(_FIRST_LOOK * bits), whole):
                lost = trees.select([exp.Star()], warehouse.scratch(self._absent(lost, rows)))
                if not warehouse.count(lost):
                    return False
        old, new = (
            [trees.column(one.name, side) for one in (*_keys(self._definition), trees.column(SLOT))]
            for side in ("old", "new")
        )
        shared = exp.BitwiseAnd(
            this=trees.column(BITS, "old"), expression=trees.column(BITS, "new")
        )
        hit = trees.call("coalesce", shared, warehouse.bit(trees.integer(0)))  # for a NULL
        doubt = trees.call("coalesce", trees.bit_or(trees.column(DOUBT, "old"), hit), hit)
        target, masks = trees.source(self._storage, "old"), trees.source(self._words(lost), "new")
        warehouse.change(
            trees.update(target, {DOUBT: doubt}, *map(trees.same, old, new), using=masks)
        )
        return True

    def _absent(self, lost: exp.Query, rows: exp.Query) -> exp.Select:
        same = self._delta.matching(self._columns, "lost", "whole")
        is_present = trees.exists(trees.source(rows, "whole"), *same)
        return trees.select([exp.Star()], trees.source(lost, "lost"), where=[is_present.not_()])

    def _refill(self) -> None:
        """So every cell that is stored has bits that are sure, and surely exists."""
        warehouse, keys = self._warehouse, _keys(self._definition)
        worst = trees.select([*keys, trees.named(exp.true(), "any")], self._storage, group_by=keys)
        is_vague = _set_bits(DOUBT) > trees.real(_MOST_DOUBT) * _set_bits(BITS)
        vague = warehouse.scratch(worst.having(is_vague))

        def in_vague(alias: str, names: list[str]) -> exp.Expr:
            same = (
                self._delta.equal(cell, trees.column(name, alias), trees.column(key.name, "vague"))
                for cell, name, key in zip(self._definition.cells, names, keys, strict=True)
            )
            return trees.exists(trees.source(vague, "vague"), *same)

        if warehouse.count(vague):
            stored = in_vague("old", [key.name for key in keys])
            old = trees.delete(trees.source(self._storage, "old"), stored)
            self._layout["loose"] += warehouse.change(old)
            whole = trees.source(warehouse.table(self._delta.table), "whole")
            self._add(
                trees.select([exp.Star()], whole, where=[in_vague("whole", self._definition.cells)])
            )
        [(doubtful,)] = warehouse.query(trees.select([_set_bits(DOUBT)], self._storage))
        self._layout["has_doubt"] = bool(doubtful)


def _keys(definition: Definition) -> list[exp.Expr]:
    return [trees.column(stored_value(name)) for name in definition.cells]


def _set_bits(column: str) -> exp.Expr:
    counted = trees.total(trees.call("bit_count", trees.column(column)))
    return trees.call("coalesce", counted, trees.integer(0))
