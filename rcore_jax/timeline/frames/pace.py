"""How fast the person in a recording works, which differs far more than what they do.

A pace of 2 means that actions take twice their usual time. The model then looks twice as far before
and after each step, and expects each action to last twice as long. This is to time what the
normalisation of the vocal tract's length is to frequency in speech recognition.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from rcore_jax.timeline.frames import decoding
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.segments import Detection

# A pace is drawn towards 1, as if so many more actions had taken their usual time.
_USUAL_ACTIONS = 1
_FASTEST = 0.5
SLOWEST = 2.0


def decode(
    hmm: Hmm,
    vectors: Float[np.ndarray, "T D"],
    steps: range,
    allowed: Bool[np.ndarray, "V+1 O+1"],
    new_share: float,
    sensitivities: Float[np.ndarray, "V+1 O+1"] | None = None,
) -> list[Detection]:
    """Does `decoding.decode` on some steps of a recording's `ContextStacker.step_vectors`."""
    paced = adapted(hmm, vectors, steps, allowed, new_share)
    observations = paced.observations(vectors, steps)
    return decoding.decode(paced, observations, allowed, new_share, sensitivities)


def adapted(
    hmm: Hmm,
    vectors: Float[np.ndarray, "T D"],
    steps: range,
    allowed: Bool[np.ndarray, "V+1 O+1"],
    new_share: float,
) -> Hmm:
    """Returns the model at the pace of these steps, or as it is if it does not adapt.

    A first answer tells the pace. That takes no sensitivities, since they stretch the actions.
    """
    if not hmm.adapts_pace:
        return hmm
    detections = decoding.decode(hmm, hmm.observations(vectors, steps), allowed, new_share)
    return hmm.at_pace(of_detections(hmm, detections))


def of_detections(hmm: Hmm, detections: Iterable[Detection]) -> float:
    """Returns the pace of what a model has found. A pair that was never filmed tells none."""
    taken = []
    expected = []
    for detection in detections:
        is_its_chain = (hmm.chain_pairs == divmod(detection.pair, hmm.object_count)).all(axis=1)
        if is_its_chain.any():
            taken.append(float(detection.stop - detection.start))
            expected.append(float(hmm.mean_steps[is_its_chain].mean()))
    return of_lengths(taken, expected)


def of_lengths(taken: Sequence[float], expected: Sequence[float]) -> float:
    """Returns the ratio of the time that some actions took to the time that they usually take."""
    if not taken:
        return 1.0
    prior = _USUAL_ACTIONS * np.mean(expected)
    return float(np.clip((sum(taken) + prior) / (sum(expected) + prior), _FASTEST, SLOWEST))
