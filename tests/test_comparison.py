from aqua.comparison import Comparison, compare

ROWS = [("a", 100), ("b", 200)]
BOUNDS = [(None, (90, 110)), (None, (196, 204))]


def test_rows_are_paired_by_their_keys():
    assert compare(ROWS, BOUNDS, [("b", 210), ("a", 101)]) == Comparison(True, 2, 1, 0.1, 0.05)


def test_other_groups_are_noticed():
    assert not compare(ROWS, BOUNDS, [("a", 100), ("c", 200)]).same_rows
    assert not compare(ROWS, BOUNDS, [*ROWS, ("c", 1)]).same_rows


def test_a_cell_claimed_to_be_exact_must_be():
    assert not compare([(5,)], [((5, 5),)], [(6,)]).same_rows
    assert not compare([(5.0,)], [], [(5.001,)]).same_rows
    assert compare([(0.1 + 0.2,)], [], [(0.3,)]).same_rows
