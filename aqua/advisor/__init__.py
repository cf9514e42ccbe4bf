"""Chooses synopses within a budget."""

from aqua.advisor.budget import Choice, choose

__all__ = ["Choice", "choose"]
