"""A connection's settings, and the values each one accepts."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from aqua.errors import ProgrammingError


@dataclasses.dataclass(frozen=True)
class Settings:
    error: float = 0.05
    confidence: float = 0.95
    min_gain: float = 2.0
    seed: int = 0
    groups: str = "all"
    staleness: float = 0.0
    cache: bool = True  # permits remembered answers, of which Aqua keeps none

    def changed(self, /, **values: Any) -> Settings:
        """A copy with some settings replaced. None stands for the default."""
        if not values:
            return self
        return dataclasses.replace(self, **{name: _read(name, v) for name, v in values.items()})


def number(value: Any) -> float:
    """A finite number, given as one or as text such as "0.05" or "5%"."""
    text = str(value).strip()
    try:
        result = float(Decimal(text[:-1]) / 100 if text.endswith("%") else Decimal(text))
    except ArithmeticError:
        raise ValueError(text) from None
    if not math.isfinite(result):
        raise ValueError(text)
    return result


def _text(value: Any) -> str:
    return str(value).lower()


def _switch(value: Any) -> bool | None:
    return {"true": True, "on": True, "false": False, "off": False}.get(_text(value))


_SHARE = "at least 0 and below 1, such as 0.05 or 5%"
_RULES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], bool], str]] = {
    "error": (number, lambda v: 0 <= v < 1, _SHARE),
    "confidence": (number, lambda v: 0 < v <= 1 - 1e-12, "between 0 and 1, such as 0.99 or 99%"),
    "min_gain": (number, lambda v: v >= 0, "a number, 0 or more"),
    "seed": (lambda v: int(str(v)), lambda v: abs(v) < 2**63, "a whole number of up to 63 bits"),
    "groups": (_text, lambda v: v in ("all", "likely"), "'all' or 'likely'"),
    "staleness": (number, lambda v: 0 <= v <= 1, "from 0 to 1"),
    "cache": (_switch, lambda v: v is not None, "true or false"),
}


def _read(name: str, value: Any) -> Any:
    if name not in _RULES:
        raise ProgrammingError(f"there is no setting {name!r}; there are {', '.join(_RULES)}")
    if value is None:
        return getattr(Settings, name)
    convert, allowed, expected = _RULES[name]
    try:
        if allowed(result := convert(value)):
            return result
    except ValueError:
        pass
    raise ProgrammingError(f"{name} must be {expected}, not {value}")
