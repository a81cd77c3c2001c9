"""Does a model use the order of frames? Its accuracy when that order is taken away."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.outcomes import Outcomes


@dataclasses.dataclass(frozen=True)
class OrderProbes:
    """What a model answers when each clip's frames are reordered.

    Attributes:
        shuffled: The predicted pair, with the frames in a random order.
        reversed: The predicted pair, with the frames backwards.
        reverse_cosine: The cosine between the verb features of the clip and of its reverse. None
            for a head with no verb encoder.
        verb_groups: Named sets of verbs to report apart, such as those that need the order.
    """

    shuffled: Int[np.ndarray, " N"]
    reversed: Int[np.ndarray, " N"]
    reverse_cosine: Float[np.ndarray, " N"] | None
    verb_groups: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)


def diagnose(original: Outcomes, probes: OrderProbes, vocabulary: Vocabulary) -> dict[str, Any]:
    """Returns `temporal` of `metrics.json`: the accuracies with shuffled and reversed frames.

    Each group of verbs that has test clips also gets them, beside those in the `original` order.
    """
    by_order = {"original": original}
    for order, predicted in ("shuffled", probes.shuffled), ("reversed", probes.reversed):
        outcomes = Outcomes.of(predicted, original.truth, vocabulary)
        # In a cross-validation, what is seen depends on the fold, which `vocabulary` cannot tell.
        by_order[order] = dataclasses.replace(outcomes, is_seen=original.is_seen)

    verbs = original.truth // len(vocabulary.objects)
    groups = {}
    for group, names in probes.verb_groups.items():
        in_group = np.array([name in names for name in vocabulary.verbs])[verbs]
        if in_group.any():
            groups[group] = {
                order: outcomes.where(in_group).accuracies() for order, outcomes in by_order.items()
            }
    cosine = None if probes.reverse_cosine is None else float(probes.reverse_cosine.mean())
    return {
        "reverse_cosine": cosine,
        "shuffled": by_order["shuffled"].accuracies(),
        "reversed": by_order["reversed"].accuracies(),
        "verb_groups": groups or None,
    }
