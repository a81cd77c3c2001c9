"""Which of a timeline's segments stands for which labelled action."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action

# The label of a moment that is in no segment.
NO_LABEL = -1


class Trial(NamedTuple):
    """A labelled span, which holds the truth, and the actions that were predicted in its video."""

    span: LabelledSpan
    predicted: Sequence[Action]


@dataclasses.dataclass(frozen=True)
class Segments:
    """Some `actions` as arrays: the start and end of each, and a number for its pair.

    The `edges` are on the clock of a span from which the unknown footage has been cut out.
    """

    actions: list[Action]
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
        kept = []
        edges = []
        labels = []
        for action in sorted(actions):
            before_start = (action.start - starts).clip(0, lengths)
            before_end = (action.end - starts).clip(0, lengths)
            shared = before_end - before_start
            if shared.sum() > action.seconds / 2 or (shared > lengths / 2).any():
                kept.append(action)
                edges.append((before_start.sum(), before_end.sum()))
                labels.append(label_of.setdefault(action.pair, len(label_of)))
        return cls(kept, np.reshape(edges, (-1, 2)), np.array(labels, int))

    def __len__(self) -> int:
        return len(self.actions)

    def labels_at(self, times: Float[np.ndarray, " T"]) -> Int[np.ndarray, " T"]:
        """Returns the label at each of these sorted times. Where two overlap, the later counts."""
        labels = np.full(len(times), NO_LABEL)
        for (first, stop), label in zip(times.searchsorted(self.edges), self.labels, strict=True):
            labels[first:stop] = label
        return labels


@dataclasses.dataclass(frozen=True)
class Matching:
    """A trial's segments, matched one to one as for the segmental F1 of Lea et al. (2017).

    A predicted segment can find only the true one of its label that it overlaps most. Of several
    that could find the same one, the best does.

    Attributes:
        finders: For each true segment, the index of the predicted one that comes closest.
        overlaps: The intersection of the two over their union. It is 0 if none comes close.
    """

    truth: Segments
    predicted: Segments
    finders: Int[np.ndarray, " true"]
    overlaps: Float[np.ndarray, " true"]

    @classmethod
    def of(cls, trial: Trial) -> Self:
        span, actions = trial
        label_of: dict[tuple[str, str], int] = {}
        truth = Segments.within(span, span.actions, label_of)
        predicted = Segments.within(span, actions, label_of)
        finders = np.zeros(len(truth), int)
        best_overlaps = np.zeros(len(truth))
        if not truth:
            return cls(truth, predicted, finders, best_overlaps)

        true_starts, true_ends = truth.edges.T
        for index, (start, end) in enumerate(predicted.edges):
            intersections = np.minimum(end, true_ends) - np.maximum(start, true_starts)
            unions = np.maximum(end, true_ends) - np.minimum(start, true_starts)
            overlaps = np.where(truth.labels == predicted.labels[index], intersections / unions, 0)
            match = overlaps.argmax()
            if overlaps[match] > best_overlaps[match]:
                best_overlaps[match] = overlaps[match]
                finders[match] = index
        return cls(truth, predicted, finders, best_overlaps)

    def is_found(self, least_overlap: float) -> Bool[np.ndarray, " true"]:
        """Marks the true segments whose overlap is at least so many percent."""
        return 100 * self.overlaps >= least_overlap - 1e-6
