"""Decides which object belongs to each verb, when the two were annotated on separate tracks.

The tool's own link decides where there is one, and otherwise the times do. The same rules join any
other track's *values*, such as tools or recordings, to the *actions*, which are verbs or labels.
"""

import collections
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

# A rival is clearly worse if its misfit exceeds twice the best span's by this much.
_CLEAR_MARGIN = 0.2


@dataclasses.dataclass(frozen=True, eq=False)
class Span:
    """A labelled span of time on one track, and its `place` in the file.

    `links` are what the tool says that it is part of, the nearest first. `side` is set if tracks
    pair up by their names, as `verb left` and `object left` do.
    """

    start: float
    end: float
    text: str
    place: str
    links: tuple[Hashable, ...]
    side: str

    def overlaps(self, other: "Span") -> bool:
        """Whether the two share some time. Spans that only touch do not."""
        return self.start < other.end and other.start < self.end


class _Choice(NamedTuple):
    """The best value for an action, its rivals with other texts, and whether it clearly wins."""

    best: Span
    rivals: list[Span]
    is_clear: bool


def join(actions: Sequence[Span], values: Sequence[Span]) -> tuple[list[str], list[str]]:
    """Finds the value, such as the object, of each action. Both are in order of their starts.

    Returns:
        The text of each action's value, or `''` if it has none. Then a line for an error message
        on each action that could as well go with another value.
    """
    texts = []
    ambiguities = []
    taken_by: dict[Span, Span] = {}
    for action, candidates in zip(actions, _candidates(actions, values), strict=True):
        choice = _choose(action, candidates)
        if choice is None:
            texts.append("")
            continue
        texts.append(choice.best.text)
        if not choice.rivals:
            continue
        # Two actions at once cannot both be sure of one object while another is on offer.
        is_contested = choice.best in taken_by and taken_by[choice.best].overlaps(action)
        if is_contested or not choice.is_clear:
            options = [choice.best, *choice.rivals[:3]]
            named = " or ".join(f"{span.text!r} ({span.place})" for span in options)
            ambiguities.append(f"{action.text!r} ({action.place}) could go with {named}")
        taken_by[choice.best] = action
    return texts, ambiguities


def _candidates(actions: Sequence[Span], values: Sequence[Span]) -> Iterator[list[Span]]:
    """Yields for each action the values that could be its own, out of those at the same time.

    Those are the values with its nearest link, or else those that are linked to no action. Failing
    both, they are those whose own actions are not going on at the same time as this one.
    """
    actions_by_link = collections.defaultdict(list)
    for action in actions:
        for link in action.links:
            actions_by_link[link].append(action)
    # The nearest link that each value shares with some action, or None.
    link_of = {}
    for value in values:
        link_of[value] = next((link for link in value.links if link in actions_by_link), None)

    for action, overlapping in zip(actions, _overlapping(actions, values), strict=True):
        for link in (*action.links, None):
            candidates = [value for value in overlapping if link_of[value] == link]
            if candidates:
                break
        else:
            candidates = []
            for value in overlapping:
                its_actions = actions_by_link[link_of[value]]
                if not any(action.overlaps(other) for other in its_actions):
                    candidates.append(value)
        yield candidates


def _overlapping(actions: Sequence[Span], values: Sequence[Span]) -> Iterator[list[Span]]:
    """Yields for each action the values that overlap it in time and are not of another side.

    Both are in order of their starts, so one sweep does it, without comparing all with all.
    """
    waiting = collections.deque(values)
    begun: list[Span] = []
    for action in actions:
        while waiting and waiting[0].start < action.end:
            begun.append(waiting.popleft())
        begun = [value for value in begun if value.end > action.start]
        yield [value for value in begun if value.overlaps(action) and _sides_agree(value, action)]


def _sides_agree(one: Span, other: Span) -> bool:
    """Whether two spans may go together: they have the same side, or one of them has none."""
    return not one.side or not other.side or one.side == other.side


def _choose(action: Span, candidates: Sequence[Span]) -> _Choice | None:
    """Picks the value whose span fits the action's best, or returns None if none qualifies.

    A value qualifies if it covers the action's middle or, when none does, if it is linked to the
    action. It wins clearly if it covers at least half of the action, and fits far better than every
    rival.
    """
    middle = (action.start + action.end) / 2
    qualified = [value for value in candidates if value.start <= middle < value.end]
    if not qualified:
        qualified = [value for value in candidates if set(value.links) & set(action.links)]
    if not qualified:
        return None
    ranked = sorted(qualified, key=lambda value: _misfit(value, action))
    best = ranked[0]

    shared_time = min(best.end, action.end) - max(best.start, action.start)
    covers_half = 2 * shared_time >= action.end - action.start
    contenders = ranked if covers_half else candidates
    rivals = [value for value in contenders if value.text != best.text]

    best_misfit = _misfit(best, action)
    # An exact fit beats any rival that is not exact too.
    clearly_worse = 2 * best_misfit + _CLEAR_MARGIN if best_misfit else 0.0
    beats_rivals = all(_misfit(rival, action) > clearly_worse for rival in rivals)
    return _Choice(best, rivals, is_clear=covers_half and best_misfit < 1 and beats_rivals)


def _misfit(value: Span, action: Span) -> float:
    """Returns how far a value's start and end are from the action's, in lengths of the action."""
    distance = abs(value.start - action.start) + abs(value.end - action.end)
    return distance / (action.end - action.start)
