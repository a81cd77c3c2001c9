"""Painted intervals, against a canvas with a cell for each whole number."""

from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels import painting
from input_pipeline.labels.painting import Interval

INTERVALS = st.builds(lambda a, n: Interval(a, a + n), st.integers(0, 20), st.integers(1, 9))


def cells(intervals):
    return [cell for start, end in intervals for cell in range(start, end)]


@given(st.lists(INTERVALS, max_size=8))
def test_the_last_layer_shows_in_as_few_pieces_as_can_be(layers):
    canvas = {cell: index for index, layer in enumerate(layers) for cell in range(*layer)}
    pieces = painting.visible(layers)
    shown = [(cell, index) for piece, index in pieces for cell in range(*piece)]
    assert shown == sorted(canvas.items())
    assert len(pieces) == sum(canvas.get(cell - 1) != index for cell, index in canvas.items())


@given(INTERVALS, st.lists(INTERVALS, max_size=5))
def test_what_is_uncovered_is_the_difference(interval, covers):
    left = painting.uncovered(interval, painting.union(covers))
    assert cells(left) == sorted(set(cells([interval])) - set(cells(covers)))
