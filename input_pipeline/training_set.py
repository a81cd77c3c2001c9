"""One training example: a clip, cropped, and perhaps mixed with a donor."""

import dataclasses
import functools
from typing import Protocol, Self, TypedDict

import numpy as np
from jaxtyping import Float, Int, UInt8

from input_pipeline import mixing, motion, transforms
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.settings import MixingSettings


class FrameSource(Protocol):
    def frames(self, index: int, which: slice = ...) -> UInt8[np.ndarray, "T H W 3"]: ...


class Batch(TypedDict):
    """Training clips. One that is not mixed has weight 0 and is its own donor."""

    clips: UInt8[np.ndarray, "*B T R R 3"]
    verb: Int[np.ndarray, " *B"]
    object: Int[np.ndarray, " *B"]
    donor_object: Int[np.ndarray, " *B"]
    mix_weight: Float[np.ndarray, " *B"]


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Turns a clip's index and a random generator into one training example."""

    clips: FrameSource
    verbs: Int[np.ndarray, " N"]
    objects: Int[np.ndarray, " N"]
    resolution: int
    mixing: MixingSettings

    @classmethod
    def of(
        cls, labels: Labels, clips: FrameSource, resolution: int, mixing: MixingSettings
    ) -> Self:
        verbs, objects = np.divmod(labels.pair_indices("train"), len(labels.vocabulary.objects))
        return cls(clips, verbs, objects, resolution, mixing)

    def __post_init__(self) -> None:
        if self.mixing.probability and len(np.unique(self.objects)) < 2:
            raise UserError(
                "CPR mixes each clip with one of another object, but every training clip shows "
                "the same object. Set cpr.mixing.probability=0."
            )

    def example(self, index: int, rng: np.random.Generator) -> Batch:
        clip = self._cropped(index, rng)
        donor, weight = index, 0.0
        if rng.random() < self.mixing.probability:
            donor = self._draw_donor(index, rng)
            weight = self.mixing.strength * rng.beta(2, 2)
            clip = self._mixed(clip, donor, weight, rng)
        return Batch(
            clips=clip,
            verb=np.asarray(self.verbs[index], np.int32),
            object=np.asarray(self.objects[index], np.int32),
            donor_object=np.asarray(self.objects[donor], np.int32),
            mix_weight=np.asarray(weight, np.float32),
        )

    def _cropped(
        self, index: int, rng: np.random.Generator, which: slice = slice(None)
    ) -> UInt8[np.ndarray, "T R R 3"]:
        frames = self.clips.frames(index, which)
        crop = transforms.draw_crop(frames.shape[1], frames.shape[2], rng)
        return crop.apply(frames, self.resolution)

    def _draw_donor(self, index: int, rng: np.random.Generator) -> int:
        """Uniform over the clips of every other object."""
        order, sorted_objects = self._by_object
        first, after = np.searchsorted(sorted_objects, self.objects[index] + np.arange(2))
        rank = rng.integers(len(order) - (after - first))
        return int(order[rank if rank < first else rank + after - first])

    @functools.cached_property
    def _by_object(self) -> tuple[Int[np.ndarray, " N"], Int[np.ndarray, " N"]]:
        order = np.argsort(self.objects, kind="stable")
        return order, self.objects[order]

    def _mixed(
        self,
        clip: UInt8[np.ndarray, "T R R 3"],
        donor: int,
        weight: float,
        rng: np.random.Generator,
    ) -> UInt8[np.ndarray, "T R R 3"]:
        masks_of = functools.partial(motion.motion_masks, resolution=self.mixing.mask_resolution)
        masks = masks_of(clip)
        if self.mixing.mode == "box":
            donor_clip = self._cropped(donor, rng)
            return mixing.mix_boxes(clip, masks, donor_clip, masks_of(donor_clip), weight)
        middle = len(clip) // 2
        (donor_frame,) = self._cropped(donor, rng, slice(middle, middle + 1))
        return mixing.mix_in_place(clip, masks, donor_frame, weight)
