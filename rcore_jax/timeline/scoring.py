"""How right a timeline is: segmental F1 and edit score (Lea et al., 2017), and frame accuracy."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action

# The thresholds of F1 on the intersection over union, in percent.
OVERLAPS = 10, 25, 50
# Each figure's key in JSON, and its heading in a table.
HEADINGS = {f"f1_{overlap}": f"F1@{overlap}" for overlap in OVERLAPS} | {
    "edit": "Edit",
    "frames": "Frames",
}
_IDLE = -1


class Trial(NamedTuple):
    """A labelled span, which holds the truth, and the actions that were predicted in its video."""

    span: LabelledSpan
    predicted: Sequence[Action]


def figures(trials: Iterable[Trial]) -> dict[str, float]:
    """Returns the figures of `HEADINGS` in percent, for all trials together.

    Idle time counts only for the frame accuracy, and unknown footage for nothing.
    """
    true_positives = np.zeros(len(OVERLAPS))
    segment_count = 0
    edit_scores = []
    right_seconds = 0.0
    seconds = 0.0
    for span, actions in trials:
        label_of: dict[tuple[str, str], int] = {}
        truth = _Segments.within(span, span.actions, label_of)
        predicted = _Segments.within(span, actions, label_of)
        true_positives += _true_positives(predicted, truth)
        segment_count += len(predicted.labels) + len(truth.labels)
        edit_scores.append(_edit_score(predicted.labels, truth.labels))
        right_seconds += _seconds_in_agreement(span.known_seconds, predicted, truth)
        seconds += span.known_seconds

    # F1 is 2 TP / (2 TP + FP + FN), and that sum counts each predicted and each true segment once.
    # Predicting nothing where there is nothing is perfect.
    f1 = 2 * true_positives / segment_count if segment_count else np.ones(len(OVERLAPS))
    shares = {f"f1_{overlap}": share for overlap, share in zip(OVERLAPS, f1, strict=True)}
    shares["edit"] = np.mean(edit_scores)
    shares["frames"] = right_seconds / seconds
    return {name: 100 * float(share) for name, share in shares.items()}


def lines(scores: dict[str, Any]) -> Iterator[str]:
    """Yields a table for the terminal, of `figures` that have a baseline's under `blind`."""
    yield " " * 18 + "".join(f"{heading:>8}" for heading in HEADINGS.values())
    rows = {"The timeline": scores, "Without the video": scores["blind"]}
    for name, row in rows.items():
        yield f"{name:18}" + "".join(f"{row[key]:8.1f}" for key in HEADINGS)
    yield extent(scores)


def extent(scores: Mapping[str, Any]) -> str:
    """Says in a sentence how much footage was scored, and how much was not."""
    sentence = f"{duration(scores['seconds'])} of footage were scored"
    unknown = scores.get("unknown_seconds", 0)
    if unknown >= 1:
        return f"{sentence}, and {duration(unknown)} that are not labelled were not."
    return f"{sentence}."


def left_out(seconds: float) -> str:
    """Says how much of the gaps between labels training left out, and what follows from that."""
    return (
        f"{duration(seconds)} between the labels look like actions that were not labelled, so they "
        "were not learnt as idle. If they are actions, the timeline's scores are too low, since "
        "they count as false alarms: label them, or mark them as `unknown`. If every action is "
        "labelled, set timeline.gaps_are_idle=True."
    )


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 600 else f"{seconds / 60:.0f} minutes"


@dataclasses.dataclass(frozen=True)
class _Segments:
    """Actions as arrays: the start and end of each, and a number for its pair.

    The times are those of a span from which the unknown footage has been cut out.
    """

    edges: Float[np.ndarray, "N 2"]
    labels: Int[np.ndarray, " N"]

    @classmethod
    def within(
        cls, span: LabelledSpan, actions: Iterable[Action], label_of: dict[tuple[str, str], int]
    ) -> Self:
        """Cuts the actions to the span's known parts, and drops those that lie mostly outside.

        One that covers most of a known part stays, however long it is. `label_of` numbers the
        pairs, and gains any that it lacks.
        """
        starts, ends = np.array(span.known).T
        lengths = ends - starts
        edges = []
        labels = []
        for action in sorted(actions):
            before_start = (action.start - starts).clip(0, lengths)
            before_end = (action.end - starts).clip(0, lengths)
            shared = before_end - before_start
            if shared.sum() > action.seconds / 2 or (shared > lengths / 2).any():
                edges.append((before_start.sum(), before_end.sum()))
                labels.append(label_of.setdefault(action.pair, len(label_of)))
        return cls(np.reshape(edges, (-1, 2)), np.array(labels, int))

    def labels_at(self, times: Float[np.ndarray, " T"]) -> Int[np.ndarray, " T"]:
        """Returns the label at each of these sorted times. Where two overlap, the later counts."""
        labels = np.full(len(times), _IDLE)
        for (first, stop), label in zip(times.searchsorted(self.edges), self.labels, strict=True):
            labels[first:stop] = label
        return labels


def _true_positives(predicted: _Segments, truth: _Segments) -> Int[np.ndarray, " overlaps"]:
    """Counts the true segments that were found, at each threshold of `OVERLAPS`.

    A predicted segment can find only the true one of its label that it overlaps most.
    """
    if not len(truth.labels):
        return np.zeros(len(OVERLAPS), int)
    true_starts, true_ends = truth.edges.T
    best_overlaps = np.zeros(len(truth.labels))
    for (start, end), label in zip(predicted.edges, predicted.labels, strict=True):
        intersections = np.minimum(end, true_ends) - np.maximum(start, true_starts)
        unions = np.maximum(end, true_ends) - np.minimum(start, true_starts)
        overlaps = np.where(truth.labels == label, intersections / unions, 0)
        match = overlaps.argmax()
        best_overlaps[match] = max(best_overlaps[match], overlaps[match])
    is_found = 100 * best_overlaps[:, None] >= np.array(OVERLAPS) - 1e-6
    return is_found.sum(axis=0)


def _seconds_in_agreement(seconds: float, predicted: _Segments, truth: _Segments) -> float:
    """Returns for how many of all `seconds` the two give the same label, or are both idle."""
    edges = np.unique(np.vstack([[0, seconds], predicted.edges, truth.edges]))
    # Between two neighbouring edges, neither changes its label.
    middles = (edges[1:] + edges[:-1]) / 2
    agrees = predicted.labels_at(middles) == truth.labels_at(middles)
    return float(np.diff(edges)[agrees].sum())


def _edit_score(predicted: Int[np.ndarray, " N"], truth: Int[np.ndarray, " M"]) -> float:
    """Returns 1 less the Levenshtein distance between the two orders, as a share of the longer."""
    columns = np.arange(len(truth) + 1)
    # The distance from the predicted labels so far to each prefix of the truth.
    distances = columns
    for count, label in enumerate(predicted, 1):
        by_deletion = distances[1:] + 1
        by_substitution = distances[:-1] + np.where(truth == label, 0, 1)
        distances = np.append(count, np.minimum(by_deletion, by_substitution))
        # Insertions make d[j] the least d[k] + j - k over k ≤ j: a running minimum of d[k] - k.
        distances = np.minimum.accumulate(distances - columns) + columns
    return 1 - distances[-1] / max(len(predicted), len(truth), 1)
