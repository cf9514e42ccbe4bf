from operator import add, mul, sub, truediv

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from synopses.intervals import Interval

TRIPLES = st.lists(st.integers(-1000, 1000).map(float), min_size=3, max_size=3).map(sorted)


@given(TRIPLES, TRIPLES, st.sampled_from([add, sub, mul, truediv]))
def test_a_result_lies_in_the_result_of_the_intervals(a, b, operation):
    with np.errstate(all="ignore"):
        ends = operation(Interval(a[0], a[2]), Interval(b[0], b[2]))
    if operation is truediv and b[0] <= 0 <= b[2]:
        assert not ends.bounded
    else:
        assert ends.low - 1e-9 <= operation(a[1], b[1]) <= ends.high + 1e-9


@given(TRIPLES)
def test_abs(a):
    ends = abs(Interval(a[0], a[2]))
    assert 0 <= ends.low <= abs(a[1]) <= ends.high
