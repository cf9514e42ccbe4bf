"""The kinds of synopsis. Each knows how it is built and what it can answer."""

from aqua.kinds.base import Kind
from aqua.kinds.sample import Sample, partners
from aqua.kinds.sketch.bloom import BloomFilters
from aqua.kinds.sketch.count_min import CountMins
from aqua.kinds.sketch.hll import HyperLogLogs

KINDS: dict[str, Kind] = {
    **dict.fromkeys(partners.KINDS, Sample()),
    "hll": HyperLogLogs(),
    "count_min": CountMins(),
    "bloom": BloomFilters(),
}
