"""How right a timeline is: segmental F1 and edit score (Lea et al., 2017), and frame accuracy."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from rcore_jax.timeline import event_table
from rcore_jax.timeline.matching import Matching, Segments, Trial

# The thresholds of F1 on the intersection over union, in percent.
OVERLAPS = 10, 25, 50
# Each figure's key in JSON, and its heading in a table.
HEADINGS = {f"f1_{overlap}": f"F1@{overlap}" for overlap in OVERLAPS} | {
    "edit": "Edit",
    "frames": "Frames",
}


def figures(trials: Iterable[Trial]) -> dict[str, float]:
    """Returns the figures of `HEADINGS` in percent, for all trials together.

    Idle time counts only for the frame accuracy, and unknown footage for nothing.
    """
    true_positives = np.zeros(len(OVERLAPS))
    segment_count = 0
    edit_scores = []
    right_seconds = 0.0
    seconds = 0.0
    for trial in trials:
        span, _ = trial
        matching = Matching.of(trial)
        truth, predicted = matching.truth, matching.predicted
        true_positives += [matching.is_found(overlap).sum() for overlap in OVERLAPS]
        segment_count += len(predicted) + len(truth)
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
    """Yields for the terminal a table of the actions, and one of `figures` beside a baseline's.

    `scores` are those of `GroundTruth.scores`.
    """
    yield from event_table.lines(event_table.rows(scores))
    yield event_table.legend(scores)
    yield ""
    yield " " * 18 + "".join(f"{heading:>8}" for heading in HEADINGS.values())
    rows = {"The timeline": scores, "Without the video": scores["blind"]}
    for name, row in rows.items():
        yield f"{name:18}" + "".join(f"{row[key]:8.1f}" for key in HEADINGS)
    yield extent(scores)
    if scores["trained_on"]:
        yield too_kind(scores["trained_on"])


def too_kind(trained_videos: int) -> str:
    """Warns that the model trained on so many of the scored videos."""
    return f"The scores are too kind: the model trained on {trained_videos} of the videos."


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


def _seconds_in_agreement(seconds: float, predicted: Segments, truth: Segments) -> float:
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
