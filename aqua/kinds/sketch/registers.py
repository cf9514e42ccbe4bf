"""A HyperLogLog's table, and keeping it across changes.

A cell is stored as words of bits, one bit for each pair of a register and a rank that some value
had. So both filling and merging are a GROUP BY with BIT_OR, and a cell with few values is small.
Added values add rows. A removed value makes its bit *doubtful*, since another may have set it too.
The true sketch then lies between the one with the doubtful bits and the one without.
"""

from collections.abc import Iterable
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
    share = trees.double(own) * trees.real(2.0**-warehouse.traits.hash_bits) + trees.real(
        2.0**-MOST_RANK
    )
    rank = exp.cast(-exp.Floor(this=trees.log2(share)), "INT")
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
    return trees.select([*outputs, *more], trees.source(trees.once(hashes), "hashed"))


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
    """Refill the cells if they are too vague, and leave one row for each word."""
    if synopsis.layout["is_vague"]:
        _refill(
            warehouse, synopsis, _set_bits(DOUBT) > trees.real(_LEAST_REFILLED) * _set_bits(BITS)
        )
    keys = [*_keys(synopsis.definition), trees.column(SLOT)]
    bits, certain, of_nulls = (
        trees.call("bit_or", one) for one in (trees.column(BITS), sure(), trees.column(DOUBT))
    )
    doubt = trees.call("coalesce", exp.BitwiseXor(this=bits, expression=certain), of_nulls)
    outputs = [*keys, trees.named(bits, BITS), trees.named(doubt, DOUBT)]
    once = trees.select(outputs, warehouse.own(synopsis.storage), group_by=keys)
    warehouse.create(storage := storage_name("hll"), once.order_by(*keys))
    return _assessed(warehouse, replace(synopsis, storage=storage), loose=0)


def follow(synopsis: Synopsis, delta: Delta) -> Synopsis:
    warehouse, definition, loose = delta.warehouse, synopsis.definition, synopsis.layout["loose"]
    if not delta.change.removed:
        loose += _add(warehouse, synopsis, delta.change.rows)
        return _resized(warehouse, synopsis, loose)
    net = warehouse.scratch(delta.net([*definition.cells, *definition.columns]))
    gained, lost = (trees.select([exp.Star()], net, where=[test]) for test in (NET > 0, NET < 0))
    has_lost = warehouse.count(lost) and _doubt(warehouse, synopsis, lost)
    loose += _add(warehouse, synopsis, gained)
    if not has_lost:
        return _resized(warehouse, synopsis, loose)
    # So every cell that is stored surely exists.
    loose += _refill(
        warehouse, synopsis, exp.and_(_set_bits(DOUBT) > 0, _set_bits(DOUBT) >= _set_bits(BITS))
    )
    return _assessed(warehouse, synopsis, loose)


def _add(warehouse: Warehouse, synopsis: Synopsis, rows: exp.Query) -> int:
    added = words(warehouse, synopsis.definition, synopsis.layout["precision"], rows)
    return warehouse.change(trees.insert(warehouse.own(synopsis.storage), added))


def _doubt(warehouse: Warehouse, synopsis: Synopsis, lost: exp.Query) -> int:
    """Mark the bits of values that lost rows. A row for NULL has no bits, and is marked by a 1."""
    keys = [*_keys(synopsis.definition), trees.column(SLOT)]
    old, new = ([trees.column(key.name, side) for key in keys] for side in ("old", "new"))
    shared = exp.BitwiseAnd(this=trees.column(BITS, "old"), expression=trees.column(BITS, "new"))
    doubt = trees.call(
        "coalesce", trees.bit_or(trees.column(DOUBT, "old"), shared), trees.integer(1)
    )
    target = trees.source(warehouse.own(synopsis.storage), "old")
    masks = trees.source(
        words(warehouse, synopsis.definition, synopsis.layout["precision"], lost), "new"
    )
    return warehouse.change(
        trees.update(target, {DOUBT: doubt}, *map(trees.same, old, new), using=masks)
    )


def _refill(warehouse: Warehouse, synopsis: Synopsis, test: exp.Expr) -> int:
    """The cells that pass a test, from the table. Returns how many rows it removed and added."""
    definition, storage = synopsis.definition, warehouse.own(synopsis.storage)
    keys = _keys(definition)
    cells = trees.select([*keys, trees.named(trees.count(), "words")], storage, group_by=keys)
    if not warehouse.count(chosen := warehouse.scratch(cells.having(test))):
        return 0

    def is_chosen(alias: str, names: Iterable[str]) -> exp.Expr:
        pairs = zip(names, keys, strict=True)
        same = (
            trees.same(trees.column(n, alias), trees.column(k.name, "chosen")) for n, k in pairs
        )
        return trees.exists(trees.source(chosen, "chosen"), *same)

    old = trees.delete(trees.source(storage, "old"), is_chosen("old", (key.name for key in keys)))
    whole = trees.source(warehouse.table(definition.table), "whole")
    rows = trees.select([exp.Star()], whole, where=[is_chosen("whole", definition.cells)])
    return warehouse.change(old) + _add(warehouse, synopsis, rows)


def _assessed(warehouse: Warehouse, synopsis: Synopsis, loose: int) -> Synopsis:
    sums = [trees.named(_set_bits(name), name) for name in (BITS, DOUBT)]
    cells = trees.select(sums, warehouse.own(synopsis.storage), group_by=_keys(synopsis.definition))
    bits, doubts = warehouse.arrays(cells)
    is_vague = (doubts > _MOST_IN_CELL * bits).any() or doubts.sum() > _MOST_IN_ALL * bits.sum()
    layout = synopsis.layout | {"has_doubt": bool(doubts.any()), "is_vague": bool(is_vague)}
    return _resized(warehouse, replace(synopsis, layout=layout), loose)


def _resized(warehouse: Warehouse, synopsis: Synopsis, loose: int) -> Synopsis:
    rows, layout = (
        warehouse.count(warehouse.own(synopsis.storage)),
        synopsis.layout | {"loose": loose},
    )
    is_large = loose > _MOST_LOOSE * rows or 0 < synopsis.definition.most_rows < rows
    return replace(synopsis, rows=rows, layout=layout, is_untidy=is_large or layout["is_vague"])


def _keys(definition: Definition) -> list[exp.Expr]:
    return [trees.column(stored_value(name)) for name in definition.cells]


def _set_bits(column: str) -> exp.Expr:
    counted = trees.total(exp.BitwiseCount(this=trees.column(column)))
    return trees.call("coalesce", counted, trees.integer(0))
