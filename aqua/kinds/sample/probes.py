"""Quick looks at a sample that tell whether an attempt is worth making. No answer rests on them."""

import math

from sqlglot import exp

from aqua import trees
from aqua.kinds.sample.layout import LEVEL
from aqua.kinds.sample.source import SAMPLE, Source
from aqua.rewriter.block import SUBQUERY, as_ref, marked, refs
from aqua.rewriter.lookups import Lookup
from synopses.levels import Levels

_SKIPPING = (exp.Between, exp.EQ, exp.In, exp.GT, exp.GTE, exp.LT, exp.LTE)
_ROWS_FOR_GROUPS, _ROWS_FOR_SHARE = 200_000, 2_000


def largest_group(source: Source, levels: Levels) -> Lookup[float] | None:
    """About the most rows that a group has in the whole sample, whatever the filters."""
    known = source.known
    keys = [] if known.block.sets else list(filter(None, map(source.stored_form, known.block.keys)))
    if not keys:
        return None
    level = max(levels.holding(_ROWS_FOR_GROUPS), 0)
    sample = trees.source(known.warehouse.own(source.synopsis.storage), SAMPLE)
    sizes = trees.select(
        [trees.named(trees.count(), "n")],
        sample,
        where=[trees.column(LEVEL) >= level],
        group_by=keys,
    )
    largest = trees.select([exp.Max(this=trees.column("n"))], trees.source(sizes, "sizes"))
    scale = source.unit_rows * levels.rate(0) / levels.rate(level)
    return Lookup(known, largest, lambda rows: scale * (rows[0][0] or 0), math.inf)


def share_scanned(source: Source, levels: Levels) -> Lookup[float] | None:
    """The share of its table that the exact query would read, if its filters let it skip any."""
    known = source.known
    facts = known.facts(source.root)
    clustered = {(source.root, name) for name in (facts.clustered if facts else ())}
    tests = [
        one
        for one in known.block.conditions
        if refs(one) and refs(one) <= clustered and not marked(SUBQUERY, one)
    ]
    ranges = [
        one
        for one in tests
        if isinstance(one, _SKIPPING) and any(map(as_ref, one.iter_expressions()))
    ]
    if not ranges:
        return None
    sample = trees.source(known.warehouse.own(source.synopsis.storage), SAMPLE)
    passing = exp.case().when(source.rewrite(trees.all_of(ranges)), trees.integer(1))
    few = trees.column(LEVEL) >= max(levels.holding(_ROWS_FOR_SHARE), 0)
    query = trees.select([trees.count(passing), trees.count()], sample, where=[few])
    return Lookup(known, query, lambda rows: (rows[0][0] + 1) / (rows[0][1] + 1), 1.0)
