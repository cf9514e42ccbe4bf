"""What every sampler and sketch offers."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from synopses.arrow import pa

FORMAT = 1
_MAGIC = b"AQSY"


class Bounded(NamedTuple):
    """An estimate, and the ends of its interval."""

    value: float
    low: float
    high: float


@dataclass(eq=False)
class Synopsis(ABC):
    """Its parameters are the fields that it is made with, and its state is the others."""

    seed: int = field(default=0, kw_only=True)
    family: str = field(default="mmh3", kw_only=True)  # of hash functions

    @classmethod
    @abstractmethod
    def for_error(cls, error: float, **options: Any) -> Self:
        """An empty one that is large enough for this error."""

    @abstractmethod
    def update(self, batch: Any) -> None:
        """Take in more of the stream."""

    @abstractmethod
    def estimate(self, *arguments: Any, **options: Any) -> Bounded: ...

    def merge(self, other: Self) -> None:
        """Take in all that another has, which must have been made with the same parameters."""
        if type(other) is not type(self):
            raise TypeError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        for name, value in self._parameters().items():
            if value != (theirs := getattr(other, name)):
                raise ValueError(f"cannot merge: the {name} is {value!r} here, {theirs!r} there")
        self._absorb(other)

    def to_bytes(self) -> bytes:
        parts = {"about": _packed(json.dumps([type(self).__name__, self._parameters()]).encode())}
        for name in (one.name for one in fields(self) if not one.init):
            if isinstance(state := getattr(self, name), np.ndarray):
                parts[name] = state
            elif state is not None:
                with pa.ipc.new_stream(sink := io.BytesIO(), state.schema) as stream:
                    stream.write_table(state)
                parts[f"{name}.arrow"] = _packed(sink.getvalue())
        np.savez_compressed(body := io.BytesIO(), allow_pickle=False, **parts)
        return _MAGIC + bytes([FORMAT]) + body.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) <= len(_MAGIC) or not data.startswith(_MAGIC):
            raise ValueError("these bytes are not a synopsis")
        if (version := data[len(_MAGIC)]) != FORMAT:
            raise ValueError(f"the synopsis is in format {version}, and this reads {FORMAT}")
        try:
            parts = dict(np.load(io.BytesIO(data[len(_MAGIC) + 1 :])))
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
            raise ValueError("the synopsis is cut short or damaged") from None
        kind, parameters = json.loads(parts.pop("about").tobytes())
        if kind != cls.__name__:
            raise ValueError(f"these bytes are a {kind}, not a {cls.__name__}")
        synopsis = cls(**parameters)
        for name, part in parts.items():
            state = pa.ipc.open_stream(part.tobytes()).read_all() if "." in name else part
            setattr(synopsis, name.removesuffix(".arrow"), state)
        return synopsis

    @abstractmethod
    def _absorb(self, other: Self) -> None: ...

    def _parameters(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.init}

    def _salt(self) -> str:
        """Differs by class, since a sketch over a sample that shares its hash is badly biased."""
        if self.family != "mmh3":
            raise ValueError(f"this synopsis was hashed by {self.family}, so it takes no values")
        return f"{type(self).__name__} {self.seed}"


def require_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < 1:
            raise ValueError(f"{name} must be between 0 and 1, not {value!r}")


def require_within(low: int, high: float, **values: int) -> None:
    for name, value in values.items():
        if not (isinstance(value, int) and low <= value <= high):
            raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _packed(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8)
