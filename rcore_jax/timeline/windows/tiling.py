"""Chooses among overlapping windows those that frame the actions best, side by side."""

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.timeline.segments import Detection
from rcore_jax.timeline.windows.candidates import Candidates, middles
from rcore_jax.timeline.windows.scanning import Answers

# The power that merits are raised to, so that one window that frames an action outweighs two that
# each hold half of it.
_SHARPNESS = 6


def best_path(spans: Int[np.ndarray, "W 2"], merits: Float[np.ndarray, " W"]) -> list[int]:
    """Returns the windows, in order and with no overlap, whose lengths times merits sum highest.

    This is weighted interval scheduling, solved by dynamic programming.
    """
    order = np.argsort(spans[:, 1], kind="stable")
    starts, stops = spans[order].T
    gains = (stops - starts) * merits[order]
    # How many windows end before each one starts.
    ended_before = stops.searchsorted(starts, "right")
    # The best sum that the first i windows allow.
    best = np.zeros(len(order) + 1)
    for i in range(len(order)):
        best[i + 1] = max(best[i], best[ended_before[i]] + gains[i])

    path = []
    i = len(order)
    while i:
        if best[i] > best[i - 1]:
            path.append(int(order[i - 1]))
            i = ended_before[i - 1]
        else:
            i -= 1
    return path[::-1]


def shortlist(windows: Candidates, path_count: int) -> Bool[np.ndarray, " W"]:
    """Marks the windows on a few best paths by evenness alone, for a slow model to classify."""
    merits = windows.evenness.copy()
    is_chosen = np.zeros(len(windows.spans), bool)
    for _ in range(path_count):
        path = best_path(windows.spans, np.where(is_chosen, 0, merits))
        is_chosen[path] = True
        # Nothing frames an action better than its cuts do, so a chosen shot needs no rivals.
        shots = windows.spans[is_chosen & (merits == 1)]
        is_in_a_shot = _covered(shots, windows.picture_count)
        merits[is_in_a_shot[middles(windows.spans)] & ~is_chosen] = 0
    return is_chosen


def detections(windows: Candidates, answers: Answers, keep_idle: bool) -> list[Detection]:
    """Returns the actions on the best path through the classified windows.

    Neighbours grow to meet, unless a pause lies between them. If they then have the same pair, and
    no cut parts them, they merge. With `keep_idle`, every window counts as an action.
    """
    is_action = np.ones(len(windows.spans), bool) if keep_idle else answers.is_action
    # A model is often as sure of half an action as of all of it, so its probability counts least.
    merits = answers.action_score * windows.evenness**0.5 * answers.probability**0.25
    merits = np.where(is_action, (merits + 1e-3) ** _SHARPNESS, 0)

    is_busy = _covered(windows.spans[is_action], windows.picture_count)
    is_busy[middles(windows.spans[~is_action])] = False
    is_busy[windows.pauses] = keep_idle

    found: list[Detection] = []
    for index in best_path(windows.spans, merits):
        start, stop = windows.spans[index].tolist()
        new = Detection(start, stop, int(answers.pair[index]), float(answers.probability[index]))
        if found and is_busy[found[-1].stop : start].all():
            previous = found.pop()
            found += _joined(previous, new, windows)
        else:
            found.append(new)
    return found


def _joined(first: Detection, second: Detection, windows: Candidates) -> list[Detection]:
    """Closes the gap between two neighbours: they merge, or meet where the picture changes most."""
    has_cut_between = windows.is_cut[first.stop : second.start + 1].any()
    if first.pair != second.pair or has_cut_between:
        edge = windows.sharpest_change(first.stop, second.start)
        return [first._replace(stop=edge), second._replace(start=edge)]
    lengths = second.start - first.start, second.stop - second.start
    probability = np.average([first.probability, second.probability], weights=lengths)
    return [first._replace(stop=second.stop, probability=float(probability))]


def _covered(spans: Int[np.ndarray, "W 2"], picture_count: int) -> Bool[np.ndarray, " pictures"]:
    """Marks the pictures that lie in any of the spans."""
    is_covered = np.zeros(picture_count, bool)
    for start, stop in spans:
        is_covered[start:stop] = True
    return is_covered
