"""All that one estimate reads: a sample for each branch of its block.

Most blocks have one branch. One of a UNION ALL that has no sample is read whole.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from sqlglot import exp

from aqua.kinds.sample.source import Source
from aqua.rewriter.knowledge import Knowledge
from synopses.levels import Levels

_HIGHEST_RATE = 0.9


class Pool:
    def __init__(self, known: Knowledge, parts: Sequence[Source | Knowledge]) -> None:
        self.parts = parts
        self.sampled = sampled = [one for one in parts if isinstance(one, Source)]
        self.main = max(sampled, key=lambda one: one.rows)
        self.rows = sum(one.rows for one in sampled)
        self.name = self.main.synopsis.definition.name
        self.names = list(dict.fromkeys(name for one in sampled for name in one.names))

        populations = zip_longest(*(one.layout.population for one in sampled), fillvalue=0)
        self.levels = Levels(min(one.layout.rate for one in sampled), [*map(sum, populations)])
        partners = (partner.layout.rate for one in sampled for partner in one.partners.values())
        highest = 1.0 if self.main.counts_values else _HIGHEST_RATE
        self.first = max(self.levels.within_rate(min([highest, *partners])), 0)

        self.bands = sorted({band for one in sampled for band in one.bands})
        banded = filter(self._sets_weights, sampled)
        ranges = {one.root: [one.bands.get(band, {}) for band in self.bands] for one in banded}
        whole = {number for number, one in enumerate(parts) if not isinstance(one, Source)}
        self.known = known.within(ranges, self.main.unit_rows, whole)
        # The variance of a sum of so many terms is at most so many times the sum of theirs.
        self.overlap = max(Counter(map(self._draw, sampled)).values())

    def slots(self, level: int) -> dict[str, exp.Expr]:
        rate = self.levels.rate(level)
        return {name: value for one in self.sampled for name, value in one.slots(rate).items()}

    def _sets_weights(self, source: Source) -> bool:
        """Whether its bands go with the weights in every branch that reads its table."""
        readers = (one for one in self.sampled if source.root in one.known.block.tables)
        return all((one.root, one.synopsis) == (source.root, source.synopsis) for one in readers)

    def _draw(self, source: Source) -> object:
        """Equal for sources that may keep or drop their rows together."""
        if len(source.layout.key) != 1:
            return source.synopsis.storage
        others = (one for one in self.sampled if one is not source and len(one.layout.key) == 1)
        keys = source.known.range(source.key)
        is_apart = keys and all(
            (theirs := one.known.range(one.key))
            and (theirs.low > keys.high or theirs.high < keys.low)
            for one in others
        )
        return source if is_apart else source.synopsis.definition.seed
