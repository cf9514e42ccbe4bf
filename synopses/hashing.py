"""MurmurHash3 for batches. Values that SQL holds equal, such as 1 and 1.0, hash alike."""

from collections import defaultdict
from decimal import Decimal
from itertools import repeat

import mmh3
import numpy as np
from numpy.typing import NDArray

from synopses.arrow import Column, pa, pc
from synopses.intervals import Array

Words = NDArray[np.uint64]

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PART = 1 << 14  # so many words at a time stay in the processor's cache


def hashes(column: Column, salt: str) -> Words:
    """Two rows of 64 bits, with a column for each value. A null gives zeros."""

    def seed(kind: str) -> int:
        return mmh3.hash(f"{salt} {kind}", signed=False)

    kind, types = column.type, pa.types
    if column.null_count or not len(column):
        found = np.zeros((2, len(column)), np.uint64)
        if (present := column.is_valid().to_numpy(zero_copy_only=False)).any():
            found[:, present] = hashes(column.drop_null(), salt)
        return found
    if isinstance(kind, pa.BaseExtensionType):  # such as UUID
        return hashes(column.storage, salt)
    if types.is_decimal(kind):
        return _of_decimals(column.to_pylist(), salt)
    if types.is_integer(kind) or types.is_boolean(kind):
        whole = column.to_numpy(zero_copy_only=False)
        found = of_words(words := whole.astype(np.int64), seed("whole"))
        if kind == pa.uint64():
            found[:, words < 0] = of_words(words[words < 0], seed("high"))
        return found
    if types.is_floating(kind):
        return _of_floats(column.to_numpy().astype(float), salt, seed("fraction"))
    if types.is_date(kind) or types.is_timestamp(kind):
        moments = column if types.is_timestamp(kind) else column.cast(pa.timestamp("s"))
        ticks = moments.cast(pa.int64()).to_numpy()
        return of_words(ticks * (10**9 // _PER_SECOND[moments.type.unit]), seed("time"))
    if not any(name in str(kind).partition("<")[0] for name in ("string", "binary")):
        raise TypeError(f"values of type {kind} cannot be hashed")
    texts = pc.cast(column, pa.large_binary()).to_numpy(zero_copy_only=False)
    digests = b"".join(map(mmh3.mmh3_x64_128_digest, texts, repeat(seed("text"))))
    return np.frombuffer(digests, "<u8").reshape(-1, 2).T


def of_words(words: NDArray[np.int64], seed: int) -> Words:
    """What mmh3 gives for each one's eight bytes. It has no call for a batch."""
    found = np.empty((2, len(words)), np.uint64)
    for start in range(0, len(words), _PART):
        key = words[start : start + _PART].view(np.uint64) * 0x87C37B91114253D5
        key = ((key << 31) | (key >> 33)) * 0x4CF5AD432745937F
        first = (key ^ (seed ^ 8)) + (seed ^ 8)
        first, second = _mixed(first), _mixed(first + (seed ^ 8))
        found[:, start : start + _PART] = first + second, first + second + second
    return found


def as_unit(words: Words) -> Array:
    """Spread evenly over [0, 1)."""
    return np.asarray((words >> 11) * 2.0**-53)


def _mixed(words: Words) -> Words:
    words = (words ^ (words >> 33)) * 0xFF51AFD7ED558CCD
    words = (words ^ (words >> 33)) * 0xC4CEB9FE1A85EC53
    return np.asarray(words ^ (words >> 33))


def _of_floats(numbers: Array, salt: str, seed: int) -> Words:
    numbers[np.isnan(numbers)] = np.nan  # of which there are many spellings
    found = of_words(numbers.view(np.int64), seed)
    for kind, low, high in ((np.int64, -(2.0**63), 2.0**63), (np.uint64, 2.0**63, 2.0**64)):
        fits = (numbers == np.floor(numbers)) & (numbers >= low) & (numbers < high)
        found[:, fits] = hashes(pa.array(numbers[fits].astype(kind)), salt)
    return found


def _of_decimals(numbers: list[Decimal], salt: str) -> Words:
    """Each as the integer or the double that it equals, or else by its digits."""
    by_type: dict[str, dict[int, object]] = defaultdict(dict)
    for place, number in enumerate(numbers):
        top, bottom = number.as_integer_ratio()
        if bottom == 1 and -(2**63) <= top < 2**64:
            by_type["int64" if top < 0 else "uint64"][place] = top
        elif number in (float(number), Decimal(str(float(number)))):
            by_type["double"][place] = float(number)
        else:
            by_type["string"][place] = f"\0{top}/{bottom}"
    found = np.empty((2, len(numbers)), np.uint64)
    for kind, values in by_type.items():
        found[:, list(values)] = hashes(pa.array(list(values.values()), kind), salt)
    return found
