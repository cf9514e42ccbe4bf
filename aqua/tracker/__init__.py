"""Notices when tables change, and tells what still holds of them."""

from aqua.tracker.basis import Basis
from aqua.tracker.freshness import Freshness, Tracker, first_taken

__all__ = ["Basis", "Freshness", "Tracker", "first_taken"]
