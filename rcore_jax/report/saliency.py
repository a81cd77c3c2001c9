"""Saliency maps for the report: pictures of which frames and regions drove a prediction."""

import dataclasses
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.explanations import Explain
from rcore_jax.report import filmstrips

_FRAMES = 8
# A region that did not matter keeps this share of its brightness. One that did is tinted amber.
_DIMMEST = 0.45
_TINT, _STRONGEST_TINT = np.array([255, 190, 60]), 0.6


@dataclasses.dataclass(frozen=True)
class Overlay:
    """A frame as a data URL, lit where it mattered. The most salient has a `weight` of 1."""

    picture: str
    weight: float


@dataclasses.dataclass(frozen=True)
class ExplainedClip:
    """A clip, what the model `called` it, and what drove that answer's verb and its object."""

    clip: Clip
    called: tuple[str, str]
    is_seen: bool
    verb: list[Overlay]
    object: list[Overlay]


def explained_clips(
    evaluation: Evaluation, clips: Sequence[Clip], among: Bool[np.ndarray, " N"], explain: Explain
) -> Iterator[ExplainedClip]:
    """Explains the surest mistake and the surest success, on an unseen and on a seen pair.

    Only the rows `among` are chosen from. A clip that cannot be read is left out.
    """
    outcomes = evaluation.outcomes
    probability = evaluation.summaries.confidence.probabilities[:, 0]
    for is_seen, right in (False, False), (False, True), (True, False), (True, True):
        rows = np.flatnonzero(among & (outcomes.is_seen == is_seen) & (outcomes.right == right))
        if not len(rows):
            continue
        row = int(rows[probability[rows].argmax()])
        try:
            explanation = explain(clips[row], row)
        except UserError:
            continue
        yield ExplainedClip(
            clip=clips[row],
            called=evaluation.vocabulary.names(outcomes.predicted[row]),
            is_seen=is_seen,
            verb=overlays(explanation.frames, explanation.verb),
            object=overlays(explanation.frames, explanation.object),
        )


def overlays(
    frames: UInt8[np.ndarray, "T H W 3"], saliency: Float[np.ndarray, "T h w"]
) -> list[Overlay]:
    """Returns up to eight frames, lit by their saliency maps.

    A longer clip is cut into eight parts, and each is shown by its most salient frame.
    """
    saliency = np.nan_to_num(np.asarray(saliency, np.float32), posinf=0).clip(0)
    saliency /= saliency.max() or 1
    weights = saliency.sum(axis=(1, 2))
    shown = []
    for part in np.array_split(np.arange(len(frames)), min(len(frames), _FRAMES)):
        index = part[weights[part].argmax()]
        image = _lit(filmstrips.thumbnail(np.asarray(frames[index])), saliency[index])
        weight = float(weights[index] / (weights.max() or 1))
        shown.append(Overlay(filmstrips.data_url(image), weight))
    return shown


def _lit(
    frame: UInt8[np.ndarray, "H W 3"], saliency: Float[np.ndarray, "h w"]
) -> UInt8[np.ndarray, "H W 3"]:
    """Dims a frame where its saliency is near 0, and tints it where that is near 1."""
    height, width, _ = frame.shape
    light = cv2.resize(saliency, (width, height))[..., None]
    image = frame * (_DIMMEST + (1 - _DIMMEST) * light)
    image += _STRONGEST_TINT * light**2 * (_TINT - image)
    return image.astype(np.uint8)
