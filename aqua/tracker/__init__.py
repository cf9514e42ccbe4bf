"""Notices when tables change, so that nothing learnt from them is used afterwards."""

from aqua.tracker.freshness import Freshness, Tracker

__all__ = ["Freshness", "Tracker"]
