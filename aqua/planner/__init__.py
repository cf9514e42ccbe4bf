"""From a query to an estimate, or to the reason that there is none."""

from aqua.planner.cache import Planner

__all__ = ["Planner"]
