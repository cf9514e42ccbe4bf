"""The kinds of synopsis. Each knows how it is built and what it can answer."""

from aqua.kinds.base import Kind
from aqua.kinds.sample import Sample, partners

KINDS: dict[str, Kind] = dict.fromkeys(partners.KINDS, Sample())
