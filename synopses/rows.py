"""What the samplers share."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from synopses.arrow import Table, pa
from synopses.base import require_share
from synopses.estimates import rows_for_count
from synopses.hashing import as_unit, hashes, of_words
from synopses.intervals import Array

NUMBER = "$number"  # a sampler's own column, beside the user's
MOST_ROWS = 2**40


def size_for(error: float, confidence: float, share: float) -> int:
    require_share(error=error, confidence=confidence)
    if not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share!r}")
    # With room for the guard against unseen rows, and for the sample's own size to vary.
    rows = rows_for_count(error, confidence)
    return math.ceil((rows + 8 * math.sqrt(rows) + 10) / share)


def row_numbers(rows: Table, first: int, salt: str) -> Array:
    """Each row's permanent number, from its contents and its place in the stream."""
    words = np.arange(first, first + len(rows))
    for column in rows.columns:
        with suppress(TypeError):
            words = words ^ hashes(column.combine_chunks(), salt)[0].view(np.int64)
        words = of_words(words, 0)[0].view(np.int64)
    return as_unit(hashes(pa.array(words), salt)[0])


def require_columns(rows: Table, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in rows.column_names]:
        raise ValueError(f"the rows have no column {missing[0]!r}")
