"""Film strips, straight from the video files: the worst failures, and what CPR trains on."""

import base64
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from input_pipeline import transforms, video
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings, MixingSettings
from input_pipeline.training_set import TrainingSet
from rcore_jax.evaluation.metrics import Evaluation

_FRAMES, _SIDE, _SHORT_SIDE = 8, 126, 144
_FAILURES, _MIXES = 6, 3


@dataclasses.dataclass(frozen=True)
class Strip:
    picture: str
    verb: str
    object: str
    note: str


@dataclasses.dataclass(frozen=True)
class _VideoFiles:
    clips: Sequence[Clip]

    def frames(self, index: int) -> UInt8[np.ndarray, "T H W 3"]:
        return video.read_frames(self.clips[index].source, _FRAMES, _SHORT_SIDE)

    def some_frames(self, index: int, which: Sequence[int]) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        return iter(self.frames(index)[list(which)])


def failures(
    evaluation: Evaluation, commonest: Sequence[Mapping[str, Any]], clips: Sequence[Clip]
) -> list[Strip]:
    """For each of the costliest pairs, the clip on which its usual mistake scored highest."""
    world, outcomes = evaluation.summaries.open_world, evaluation.outcomes
    names, strips = evaluation.vocabulary.names, []
    by_score = np.argsort(-np.maximum(world.seen.score, world.unseen.score), kind="stable")
    for failure in commonest[:_FAILURES]:
        truth, mistake = (failure["verb"], failure["object"]), failure["predictions"][0]
        wanted = truth, (mistake["verb"], mistake["object"])
        index = next(
            i
            for i in by_score
            if (names(outcomes.truth[i]), names(outcomes.predicted[i])) == wanted
        )
        note = (
            f"called “{mistake['verb']} · {mistake['object']}”, "
            f"{'a seen' if mistake['seen'] else 'an unseen'} pair (clip {clips[index].id})"
        )
        # Scores are often analysed far from their videos.
        with contextlib.suppress(UserError):
            frames = transforms.centre_crop(_VideoFiles(clips).frames(index), _SHORT_SIDE)
            strips.append(Strip(_picture(frames), *truth, note))
    return strips


def mixes(labels: Labels, mixing: MixingSettings) -> list[Strip]:
    clips, objects = labels.split("train"), labels.vocabulary.objects
    if not mixing.probability or not clips:
        return []
    rng, strips = np.random.default_rng(0), []
    data = DataSettings(frames=_FRAMES, resolution=_SIDE)
    with contextlib.suppress(UserError):
        training_set = TrainingSet.of(labels, _VideoFiles(clips), data, mixing).with_probability(1)
        for index in rng.permutation(len(clips))[:_MIXES]:
            example, clip = training_set.example(index, rng), clips[index]
            donor = objects[example["donor_object"]]
            note = f"mixed with “{donor}” at λ = {example['mix_weight']:.2f}"
            strips.append(Strip(_picture(example["clips"]), clip.verb, clip.object, note))
    return strips


def _picture(frames: UInt8[np.ndarray, "T H W 3"]) -> str:
    framed = np.pad(frames, ((0, 0), (0, 0), (1, 1), (0, 0)), constant_values=255)
    strip = cv2.cvtColor(np.concatenate(list(framed), axis=1), cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", strip, (cv2.IMWRITE_JPEG_QUALITY, 85))
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
