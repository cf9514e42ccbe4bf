"""Building synopses, and keeping them current."""

from aqua.upkeep.keeper import Keeper
from aqua.upkeep.listing import show
from aqua.upkeep.revision import Progress
from aqua.upkeep.statements import carry_out

__all__ = ["Keeper", "Progress", "carry_out", "show"]
