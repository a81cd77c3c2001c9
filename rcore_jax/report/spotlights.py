"""Which frames and regions drove a prediction."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.explanations import Explain
from rcore_jax.report import films

_FRAMES = 8
_DIMMEST = 0.45
_GLOW = np.array([255, 190, 60])


@dataclasses.dataclass(frozen=True)
class Spotlight:
    """A frame, lit where it mattered. `weight` is 1 for the frame that mattered most."""

    picture: str
    weight: float


@dataclasses.dataclass(frozen=True)
class Explained:
    clip: Clip
    called: tuple[str, str]
    is_seen: bool
    verb: list[Spotlight]
    object: list[Spotlight]


def explained(
    evaluation: Evaluation, clips: Sequence[Clip], explain: Explain
) -> Iterator[Explained]:
    """Explains the surest mistake and the surest success, on an unseen and on a seen pair."""
    outcomes, sure = evaluation.outcomes, evaluation.summaries.confidence.probabilities[:, 0]
    for is_seen, right in (False, False), (False, True), (True, False), (True, True):
        rows = np.flatnonzero((outcomes.is_seen == is_seen) & (outcomes.right == right))
        if len(rows):
            row = rows[sure[rows].argmax()]
            with contextlib.suppress(UserError):
                found = explain(clips[row], int(row))
                lit = (spotlights(found.frames, heat) for heat in (found.verb, found.object))
                called = evaluation.vocabulary.names(outcomes.predicted[row])
                yield Explained(clips[row], called, is_seen, *lit)


def spotlights(
    frames: UInt8[np.ndarray, "T H W 3"], heat: Float[np.ndarray, "T h w"]
) -> list[Spotlight]:
    """Frames lit by their heat maps. Of many, each stretch is shown by its hottest."""
    heat = np.nan_to_num(np.asarray(heat, np.float32), posinf=0).clip(0)
    heat /= heat.max() or 1
    weights = heat.sum(axis=(1, 2))
    lit = []
    for stretch in np.array_split(np.arange(len(frames)), min(len(frames), _FRAMES)):
        index = stretch[weights[stretch].argmax()]
        frame = films.fitted(np.asarray(frames[index]))
        light = cv2.resize(heat[index], frame.shape[1::-1])[..., None]
        image = frame * (_DIMMEST + (1 - _DIMMEST) * light)
        image += 0.6 * light**2 * (_GLOW - image)
        weight = float(weights[index] / (weights.max() or 1))
        lit.append(Spotlight(films.picture(image.astype(np.uint8)), weight))
    return lit
