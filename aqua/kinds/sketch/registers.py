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

_POSITION = trees.column("aqua position")
# Shares of doubtful bits: too many for one cell, too many for all, and worth refilling then.
_MOST_IN_CELL, _MOST_IN_ALL, _LEAST_REFILLED = 0.2, 0.02, 0.005
_MOST_LOOSE = 0.3  # the share of rows that may repeat a word


def words(
    warehouse: Warehouse, definition: Definition, precision: int, rows: exp.Table | exp.Query
) -> exp.Select:
    return merged(warehouse, definition, placed(warehouse, definition, precision, rows))


def placed(
    warehouse: Warehouse,
    definition: Definition,
    precision: int,
    rows: exp.Table | exp.Query,
    *more: exp.Expr,
) -> exp.Select:
    """Each row with its `bit_keys`. NULL fills no register, but shows that its cell exists."""
    value, own = trees.column(definition.columns[0]), trees.column("aqua hash")
    present = exp.case().when(trees.is_null(value).not_(), hashed(warehouse, definition, value))
    hashes = trees.select([exp.Star(), trees.named(present, own.name)], trees.source(rows, "rows"))

    # The low bits choose the register, and the leading zeros give the rank.
    share = trees.double(own) * trees.real(2.0**-64) + trees.real(2.0**-MOST_RANK)
    rank = exp.cast(-exp.Floor(this=trees.call("log2", share)), "INT")
    width = 2**precision // 64
    slot = rank * width + exp.cast(trees.bits(own, 6, width), "INT")
    values = [
        *map(trees.column, definition.cells),
        slot,
        exp.cast(trees.bits(own, 0, 64), "TINYINT"),
    ]
    outputs = [
        trees.named(one, key.name) for one, key in zip(values, bit_keys(definition), strict=True)
    ]
    return trees.select([*outputs, *more], trees.source(hashes, "hashed"))


def bit_keys(definition: Definition) -> list[exp.Expr]:
    return [*_keys(definition), trees.column(SLOT), _POSITION]


def merged(warehouse: Warehouse, definition: Definition, bits: exp.Table | exp.Query) -> exp.Select:
    keys, word = bit_keys(definition)[:-1], trees.call("bit_or", warehouse.bit(_POSITION))
    none = exp.BitwiseXor(this=word, expression=word.copy())
    outputs = [*keys, trees.named(word, BITS), trees.named(none, DOUBT)]
    return trees.select(outputs, trees.source(bits, "bits"), group_by=keys).order_by(*keys)


def sure(table: str | None = None) -> exp.Expr:
    return exp.BitwiseXor(this=trees.column(BITS, table), expression=trees.column(DOUBT, table))


def tidy(warehouse: Warehouse, synopsis: Synopsis) -> Synopsis:
    """One row for each word."""
    keys = [*_keys(synopsis.definition), trees.column(SLOT)]
    bits, certain = (trees.call("bit_or", one) for one in (trees.column(BITS), sure()))
    doubt = trees.named(exp.BitwiseXor(this=bits, expression=certain), DOUBT)
    outputs = [*keys, trees.named(bits, BITS), doubt]
    once = trees.select(outputs, warehouse.own(synopsis.storage), group_by=keys)
    warehouse.create(storage := storage_name("hll"), once.order_by(*keys))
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

    def _refill(self) -> None:
        """So every cell that is stored has bits that are sure, and surely exists."""
        warehouse, keys = self._warehouse, _keys(self._definition)
        sums = [trees.named(_set_bits(name), name) for name in (BITS, DOUBT)]
        cells = warehouse.scratch(trees.select([*keys, *sums], self._storage, group_by=keys))
        bits, doubt = trees.column(BITS), trees.column(DOUBT)
        is_bad = trees.call("bool_or", doubt > trees.real(_MOST_IN_CELL) * bits)
        is_worse = trees.total(doubt) > trees.real(_MOST_IN_ALL) * trees.total(bits)
        [(is_due,)] = warehouse.query(trees.select([exp.or_(is_bad, is_worse)], cells))
        vague = trees.select(
            [exp.Star()], cells, where=[doubt > trees.real(_LEAST_REFILLED) * bits]
        )

        def in_vague(alias: str, names: list[str]) -> exp.Expr:
            same = (
                self._delta.equal(cell, trees.column(name, alias), trees.column(key.name, "vague"))
                for cell, name, key in zip(self._definition.cells, names, keys, strict=True)
            )
            return trees.exists(trees.source(vague, "vague"), *same)

        if is_due:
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
