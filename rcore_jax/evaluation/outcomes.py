"""Accuracies and shortcut rates of a set of predictions, in percent. What is undefined is None."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, overload

import numpy as np
from jaxtyping import Bool, Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.confidence import NO_PAIR

COMPONENTS = "composition", "verb", "object"

Flags = Bool[np.ndarray, " N"]


def percent(hits: Flags | Float[np.ndarray, " N"]) -> float | None:
    """Returns the mean in percent, or None if there are no values."""
    return 100 * float(hits.mean()) if hits.size else None


@overload
def harmonic_mean(seen: np.ndarray, unseen: np.ndarray) -> np.ndarray: ...
@overload
def harmonic_mean(seen: float | None, unseen: float | None) -> float | None: ...
def harmonic_mean(
    seen: np.ndarray | float | None, unseen: np.ndarray | float | None
) -> np.ndarray | float | None:
    """Returns the H.M. of two accuracies, or of two arrays. It is 0 if both are, None if one is."""
    if seen is None or unseen is None:
        return None
    total = seen + unseen
    mean = 2 * seen * unseen / np.where(total == 0, 1, total)
    return mean if mean.ndim else float(mean)


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """What happened to each clip. A pair is one index, verb × number of objects + object.

    Attributes:
        truth: The labelled pair.
        predicted: The model's pair, or `NO_PAIR`.
        is_seen: Whether the model trained on the labelled pair.
        verb_right: Whether the predicted pair has the labelled verb.
        object_right: Whether it has the labelled object.
        predicts_seen: Whether the model trained on the predicted pair.
        predicts_frequent: Whether that pair was frequent in training.
    """

    truth: Int[np.ndarray, " N"]
    predicted: Int[np.ndarray, " N"]
    is_seen: Flags
    verb_right: Flags
    object_right: Flags
    predicts_seen: Flags
    predicts_frequent: Flags

    @classmethod
    def of(
        cls, predicted: Int[np.ndarray, " N"], truth: Int[np.ndarray, " N"], vocabulary: Vocabulary
    ) -> Self:
        """Judges a model's predictions, given the `vocabulary` that it trained on."""
        objects = len(vocabulary.objects)
        answered = predicted != NO_PAIR
        return cls(
            truth=truth,
            predicted=predicted,
            is_seen=vocabulary.seen.ravel()[truth],
            verb_right=answered & (predicted // objects == truth // objects),
            object_right=answered & (predicted % objects == truth % objects),
            predicts_seen=answered & vocabulary.seen.ravel()[predicted],
            predicts_frequent=answered & vocabulary.frequent_by_count.ravel()[predicted],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        arrays = {}
        for field in dataclasses.fields(cls):
            arrays[field.name] = np.concatenate([getattr(part, field.name) for part in parts])
        return cls(**arrays)

    @property
    def right(self) -> Flags:
        return self.verb_right & self.object_right

    @property
    def seen(self) -> Self:
        return self.where(self.is_seen)

    @property
    def unseen(self) -> Self:
        return self.where(~self.is_seen)

    def where(self, chosen: Flags | Int[np.ndarray, " K"]) -> Self:
        """Returns only the `chosen` clips, which are given by a mask or by their rows."""
        return type(self)(**{name: values[chosen] for name, values in vars(self).items()})

    def by_pair(self, pairs: int) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
        """Returns how many clips each of so many pairs has, and how many of those are wrong."""
        clips = np.bincount(self.truth, minlength=pairs)
        errors = np.bincount(self.truth[~self.right], minlength=pairs)
        return clips, errors

    def accuracies(self) -> dict[str, Any]:
        """Returns the accuracies on `seen` and on `unseen` clips, and their `harmonic_mean`.

        Each is given for the whole pair (`composition`), for the `verb` and for the `object`.
        """
        seen, unseen = self.seen._accuracies(), self.unseen._accuracies()
        means = {name: harmonic_mean(seen[name], unseen[name]) for name in COMPONENTS}
        return {"seen": seen, "unseen": unseen, "harmonic_mean": means}

    def pair_accuracies(self) -> dict[str, float | None]:
        """Returns `seen`, `unseen` and their `harmonic_mean`, for whole pairs alone."""
        return {name: group["composition"] for name, group in self.accuracies().items()}

    def shortcuts(self) -> dict[str, Any]:
        """Returns how often an unseen clip is taken for a seen pair (FSP) or a frequent one (FCP).

        These are RCORE's false seen and false co-occurrence predictions. Each is a share of the
        errors on unseen clips, and of all unseen clips. `collapse` says which half they lose.
        """
        unseen = self.unseen
        errors = unseen.where(~unseen.right)
        return {
            "fsp": percent(errors.predicts_seen),
            "fcp": percent(errors.predicts_frequent),
            "fsp_of_all_unseen": percent(unseen.predicts_seen),
            "fcp_of_all_unseen": percent(unseen.predicts_frequent),
            "fsp_collapse": errors.where(errors.predicts_seen)._collapse(),
            "fcp_collapse": errors.where(errors.predicts_frequent)._collapse(),
        }

    def half_right(self) -> dict[str, float | None]:
        """Returns the shares of the clips with only the verb right, only the object, or neither."""
        return {
            "verb_only": percent(self.verb_right & ~self.object_right),
            "object_only": percent(self.object_right & ~self.verb_right),
            "neither": percent(~self.verb_right & ~self.object_right),
        }

    def _collapse(self) -> dict[str, float | None]:
        """Returns the shares of these errors that lose the verb, the object, or both."""
        shares = self.half_right()
        return {
            "verb": shares["object_only"],
            "object": shares["verb_only"],
            "dual": shares["neither"],
        }

    def _accuracies(self) -> dict[str, float | None]:
        """Returns the accuracies over these clips, and the gap over all and as a mean by pair."""
        return {
            "composition": percent(self.right),
            "verb": percent(self.verb_right),
            "object": percent(self.object_right),
            "gap": self._mean_gap(groups=np.zeros_like(self.truth)),
            "macro_gap": self._mean_gap(groups=self.truth),
        }

    def _mean_gap(self, groups: Int[np.ndarray, " N"]) -> float | None:
        """Returns the mean over `groups` of pair accuracy − verb accuracy × object accuracy.

        That is how much more often both halves are right than if they were independent.
        """
        if not groups.size:
            return None
        _, group, clips = np.unique(groups, return_inverse=True, return_counts=True)
        pair = np.bincount(group, self.right) / clips
        verb = np.bincount(group, self.verb_right) / clips
        object_ = np.bincount(group, self.object_right) / clips
        return 100 * float((pair - verb * object_).mean())
