"""Holding each synopsis, and each table's facts, against the tables as they are."""

from contextlib import closing

from sqlglot import exp

from aqua import trees
from aqua.catalog import store
from aqua.catalog.domains import read, stored_value
from aqua.catalog.profile import extremes, most_rows
from aqua.kinds.sample import joins
from aqua.kinds.sample.bands import band
from aqua.kinds.sample.design import drawn_from
from aqua.kinds.sample.drawing import draw_unkeyed
from aqua.kinds.sample.layout import BOOST, BY_KEY, CAPPED, LEVEL, Layout
from aqua.kinds.sketch import counters, registers
from aqua.kinds.sketch.bloom import might_contain
from aqua.tracker import Tracker
from aqua.warehouse.duckdb import DuckDB


def audit(connection):
    """Returns the names of the synopses that are current, and so were checked."""
    with closing(connection._backend.warehouse.clone()) as warehouse:
        catalog = store.load(warehouse)
        tracker = Tracker(warehouse, catalog, patient=True)
        for table, facts in catalog.facts.items():
            if tracker.lag(table).rows == 0:
                audit_facts(warehouse, facts)
        current = [one for one in catalog.synopses.values() if not tracker.check(one).staleness]
        for one in current:
            assert one.rows == sum(warehouse.count(warehouse.own(name)) for name in held(one))
            AUDITS.get(one.definition.kind, audit_sample)(warehouse, one)
        return {one.definition.name for one in current}


def held(synopsis):
    return synopsis.tables if synopsis.definition.kind == "count_min" else [synopsis.storage]


def lacking(warehouse, one, other):
    return warehouse.count(exp.except_(one.subquery(), other.subquery(), distinct=False))


def assert_same(warehouse, one, other, name):
    assert (lacking(warehouse, one, other), lacking(warehouse, other, one)) == (0, 0), name


def everything(relation, names=None):
    outputs = map(trees.column, names) if names else [exp.Star()]
    return trees.select(outputs, trees.source(relation, "r"))


def audit_facts(warehouse, facts):
    table = warehouse.table(facts.table)
    assert facts.version.rows == warehouse.count(table)
    if isinstance(warehouse, DuckDB) and not warehouse.definition(facts.table):
        assert facts.version == warehouse.log(facts.table).version()
    ranges, never_null = extremes(warehouse, facts.table)
    assert {*facts.never_null} <= {*never_null}
    for name, (low, high) in ranges.items():
        assert facts.ranges[name].low <= low <= high <= facts.ranges[name].high
    assert all(most_rows(warehouse, facts.table, key) <= 1 for key in facts.keys)
    assert all(most_rows(warehouse, facts.table, key) > 1 for key, _ in facts.repeats)
    for domain in facts.domains:
        listed = everything(
            read(warehouse.own(facts.storage), domain), [*map(stored_value, domain.columns)]
        )
        values = everything(table, domain.columns)
        for query in (listed, values) if domain.grain else ():
            stretch = trees.epoch(query.expressions[0]) / domain.grain
            query.set("expressions", [exp.Floor(this=stretch)])
        assert_same(warehouse, listed.distinct(), values.distinct(), domain)


def audit_sample(warehouse, synopsis):
    layout, name = Layout.from_json(synopsis.layout), synopsis.definition.name
    flags, table = [CAPPED] * bool(layout.cap), layout.roles[0].table
    is_keyed = layout.key and synopsis.definition.kind not in BY_KEY
    drawn = warehouse.scratch(
        draw_unkeyed(warehouse, warehouse.table(table), layout)
        if is_keyed
        else drawn_from(warehouse, layout)
    )
    names = [*joins.stored_names(layout.roles, every_flag=True), BOOST, LEVEL, *flags]
    rebuilt = everything(joins.joined(warehouse, drawn, layout.roles, flags), names)
    stored = everything(warehouse.own(synopsis.storage), names)
    assert_same(warehouse, stored, rebuilt, name)
    for role in layout.roles[1:]:
        assert role.flag or not warehouse.count(stored.where(trees.column(joins.flag(role)).not_()))
    if layout.unit:
        assert layout.unit_rows >= most_rows(warehouse, table, layout.key, nulls=True), name
    if layout.strata:
        known = everything(
            warehouse.own(layout.strata.storage), [*map(stored_value, layout.strata.columns)]
        )
        assert not lacking(
            warehouse, everything(warehouse.table(table), layout.strata.columns).distinct(), known
        )
    for column in layout.thresholds:
        ends = [
            band(layout.thresholds),
            *(trees.double(end(this=trees.column(column))) for end in (exp.Min, exp.Max)),
        ]
        for number, low, high in warehouse.query(
            trees.select(ends, warehouse.table(table), group_by=ends[:1])
        ):
            if low is not None:
                recorded = dict(layout.bands)[number][column]
                assert recorded.low <= low <= high <= recorded.high, name


def audit_count_min(warehouse, synopsis):
    counts = counters.counts(warehouse, synopsis.definition)
    rebuilt = counters.divided(warehouse, synopsis.definition, synopsis.layout, counts)
    for name, query in zip(synopsis.tables, rebuilt, strict=True):
        assert_same(warehouse, everything(warehouse.own(name)), query, synopsis.definition.name)


def audit_hll(warehouse, synopsis):
    """The true bits lie between the sure ones and all, and no cell is there by mistake."""
    definition = synopsis.definition
    words = registers.words(
        warehouse, definition, synopsis.layout["precision"], warehouse.table(definition.table)
    )
    keys = [*map(stored_value, definition.cells), registers.SLOT]
    bits, none = trees.column(registers.BITS), warehouse.bit(exp.Null())
    sides = [
        trees.select([*map(trees.column, keys), *map(trees.named, values, "tms")], source)
        for values, source in [
            ((bits, none, none), trees.source(words, "w")),
            ((none, bits, registers.sure()), warehouse.own(synopsis.storage)),
        ]
    ]
    truth, most, sure = (
        trees.call("coalesce", trees.call("bit_or", trees.column(name)), trees.integer(0))
        for name in "tms"
    )
    parts = trees.source(exp.union(*sides, distinct=False), "parts")
    merged = trees.select([trees.count()], parts, group_by=map(trees.column, keys))

    def exceeds(one, other):
        return trees.enclosed(trees.bit_or(one, other)).neq(other)

    wrong = warehouse.count(merged.having(exp.or_(exceeds(truth, most), exceeds(sure, truth))))
    vague = warehouse.count(merged.having(sure.neq(most)))
    assert not wrong, definition.name
    assert synopsis.layout["has_doubt"] or not vague, definition.name
    if definition.cells:
        stored = everything(warehouse.own(synopsis.storage), [*map(stored_value, definition.cells)])
        present = everything(warehouse.table(definition.table), definition.cells)
        assert_same(warehouse, stored.distinct(), present.distinct(), definition.name)


def audit_bloom(warehouse, synopsis):
    key, table = trees.column(synopsis.definition.columns[0]), synopsis.definition.table
    denied = [trees.is_null(key).not_(), might_contain(warehouse, synopsis, key).not_()]
    assert not warehouse.count(trees.select([key], warehouse.table(table), where=denied))


AUDITS = {"count_min": audit_count_min, "hll": audit_hll, "bloom": audit_bloom}
