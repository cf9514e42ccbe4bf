"""Finding the top groups first, so that only they need all their aggregates estimated.

SELECT k, count(DISTINCT u) FROM t GROUP BY k ORDER BY count(*) DESC LIMIT 5
SELECT k, count(DISTINCT u) FROM t
WHERE k IN (SELECT k FROM t GROUP BY k ORDER BY count(*) DESC LIMIT 5) GROUP BY k ORDER BY ...
"""

from dataclasses import replace

from sqlglot import exp

from aqua import trees
from aqua.rewriter.block import Block, has_aggregate
from aqua.rewriter.distinct import counted_columns
from aqua.rewriter.knowledge import Knowledge
from aqua.rewriter.ranges import never_null
from aqua.rewriter.templates import slot


def leaders_first(known: Knowledge, name: str) -> tuple[Block, Block] | None:
    """A block that lists the keys, and one that has a slot of this name for them."""
    block = known.block
    if block.limit is None or len(block.keys) != 1 or not any(map(has_aggregate, block.order[:1])):
        return None
    [key] = block.keys
    is_plain = not (block.sets or block.has_windows or block.per or block.ceiling)
    if not (is_plain and never_null(key, known)) or known.may_be_collated(key):
        return None
    leaders = replace(block, outputs=[key], limit=block.limit + block.offset, offset=0)
    if len(counted_columns(known.of(leaders))) > 1:
        return None
    listed = exp.In(this=trees.enclosed(key.copy()), query=slot(name))
    return replace(leaders, must_be_sure=True), replace(
        block, conditions=[*block.conditions, listed]
    )
