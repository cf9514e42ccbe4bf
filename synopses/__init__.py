"""Samplers and sketches for streams of values, and the mathematics of Aqua's synopses. No SQL."""

from synopses.base import Bounded, Synopsis
from synopses.bloom import BloomFilter
from synopses.countmin import CountMin
from synopses.distinct import DistinctSampler
from synopses.hyperloglog import HyperLogLog
from synopses.samplers import CongressionalSampler, UniformSampler

__all__ = [
    "BloomFilter",
    "Bounded",
    "CongressionalSampler",
    "CountMin",
    "DistinctSampler",
    "HyperLogLog",
    "Synopsis",
    "UniformSampler",
]
