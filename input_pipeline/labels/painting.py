"""Intervals of time that are painted over one another, so that the later hides the earlier."""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# In seconds: two edges that were rounded apart may differ by this much.
ROUNDING = 0.002
# In seconds: two people, or a person and a model, may place the same edge this far apart.
LOOSE_EDGE = 0.5


class Interval(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def overlap(self, other: "Interval") -> float:
        """Returns how much the two share. A gap between them counts as negative."""
        return min(self.end, other.end) - max(self.start, other.start)


def visible(layers: Sequence[Interval]) -> list[tuple[Interval, int]]:
    """Paints the layers in order. Returns the pieces that show, by time, each with its layer."""
    edges = sorted({edge for layer in layers for edge in layer})
    waiting = sorted(range(len(layers)), key=lambda index: layers[index].start, reverse=True)
    # The layers that have begun, negated so that the heap gives the last painted first.
    begun: list[int] = []
    pieces: list[tuple[Interval, int]] = []
    previous_top = None
    for start, end in itertools.pairwise(edges):
        while waiting and layers[waiting[-1]].start <= start:
            heapq.heappush(begun, -waiting.pop())
        while begun and layers[-begun[0]].end <= start:
            heapq.heappop(begun)
        top = -begun[0] if begun else None
        if top is not None and top == previous_top:
            so_far, _ = pieces.pop()
            pieces.append((Interval(so_far.start, end), top))
        elif top is not None:
            pieces.append((Interval(start, end), top))
        previous_top = top
    return pieces


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Returns the same time as sorted intervals that neither overlap nor touch."""
    joined: list[Interval] = []
    for interval in sorted(intervals):
        if joined and interval.start <= joined[-1].end:
            joined[-1] = Interval(joined[-1].start, max(joined[-1].end, interval.end))
        else:
            joined.append(interval)
    return joined


def uncovered(interval: Interval, covers: Sequence[Interval]) -> list[Interval]:
    """Returns the pieces of an interval that lie outside `covers`, which are a `union`."""
    first = bisect.bisect_right(covers, interval.start + ROUNDING, key=lambda cover: cover.end)
    stop = bisect.bisect_left(covers, interval.end - ROUNDING, key=lambda cover: cover.start)
    if first >= stop:
        return [interval]
    pieces = []
    start = interval.start
    for cover in covers[first:stop]:
        pieces.append(Interval(start, cover.start))
        start = cover.end
    pieces.append(Interval(start, interval.end))
    return [piece for piece in pieces if piece.length > ROUNDING]


def is_sliver(piece: Interval, whole: Interval, loose_edge: float = LOOSE_EDGE) -> bool:
    """Whether what is left of an action is no action, but only shows that two edges disagree."""
    return piece.length < min(loose_edge, whole.length / 2)
