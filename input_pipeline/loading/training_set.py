"""One training example: a clip, cropped, and perhaps mixed with a donor."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, TypedDict

import numpy as np
from jaxtyping import Float, Int, UInt8

from input_pipeline.labels import Labels
from input_pipeline.loading import mixing, motion
from input_pipeline.settings import DataSettings, MixingSettings
from input_pipeline.video import transforms


class FrameSource(Protocol):
    def some_frames(
        self, index: int, which: Sequence[int]
    ) -> Iterator[UInt8[np.ndarray, "H W 3"]]: ...


class Batch(TypedDict):
    """Training clips and their labels. An unmixed clip has weight 0 and is its own donor.

    CPR takes a donor's object alone, so only CutMix gives another `donor_verb`.
    """

    clips: UInt8[np.ndarray, "*B T R R 3"]
    verb: Int[np.ndarray, " *B"]
    object: Int[np.ndarray, " *B"]
    donor_verb: Int[np.ndarray, " *B"]
    donor_object: Int[np.ndarray, " *B"]
    mix_weight: Float[np.ndarray, " *B"]
    extras: Int[np.ndarray, "*B extras"]


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Turns a clip's index and a random generator into one training example."""

    clips: FrameSource
    verbs: Int[np.ndarray, " N"]
    objects: Int[np.ndarray, " N"]
    extras: Int[np.ndarray, "N extras"]
    data: DataSettings
    mixing: MixingSettings

    @classmethod
    def of(
        cls,
        labels: Labels,
        clips: Any,
        data: DataSettings,
        mixing: MixingSettings,
        extra_names: Mapping[str, Sequence[str]] | None = None,
    ) -> Self:
        """Returns the set of the train split of `labels`, read from `clips`.

        They are a `FrameSource`, or whatever the subclass reads instead.
        """
        verbs, objects = np.divmod(labels.pair_indices("train"), len(labels.vocabulary.objects))
        extras = labels.extra_indices("train", extra_names or {})
        return cls(clips, verbs, objects, extras, data, mixing)

    def with_probability(self, probability: float) -> Self:
        mixing = self.mixing.model_copy(update={"probability": probability})
        return dataclasses.replace(self, mixing=mixing)

    def example(self, index: int, rng: np.random.Generator, neighbour: int | None = None) -> Batch:
        """Returns clip `index`, cropped and perhaps mixed, with its labels.

        `neighbour` is the next clip of its group, which is the donor if `mixing.donor` is `group`.
        """
        clip = self._cropped(index, rng)
        verb_from = donor = index
        weight = 0.0
        if rng.random() < self.mixing.probability:
            if self.mixing.donor == "group":
                assert neighbour is not None
                donor = neighbour
            else:
                donor = self._draw_donor(index, rng)
            if self.mixing.mode == "cutmix":
                verb_from = donor
                clip, weight = mixing.cut_mix(clip, self._cropped(donor, rng), rng)
            else:
                weight = self.mixing.strength * rng.beta(2, 2)
                clip = self._mixed(clip, donor, weight, rng)
        return Batch(
            clips=clip,
            verb=np.asarray(self.verbs[index], np.int32),
            object=np.asarray(self.objects[index], np.int32),
            donor_verb=np.asarray(self.verbs[verb_from], np.int32),
            donor_object=np.asarray(self.objects[donor], np.int32),
            mix_weight=np.asarray(weight, np.float32),
            extras=self.extras[index],
        )

    def _cropped(
        self, index: int, rng: np.random.Generator, middle_only: bool = False
    ) -> UInt8[np.ndarray, "T R R 3"]:
        """Returns a random crop of a clip, drawing one of each segment's `jitter` cached frames."""
        count = self.data.frames
        jitter = self.data.jitter
        segments = np.array([count // 2]) if middle_only else np.arange(count)
        which = jitter * segments
        if jitter > 1:
            which += rng.integers(jitter, size=len(which))
        frames = self.clips.some_frames(index, which.tolist())
        return transforms.random_crop(frames, len(which), self.data.resolution, rng)

    def _draw_donor(self, index: int, rng: np.random.Generator) -> int:
        """Returns the index of a clip drawn uniformly from those with another object."""
        order, sorted_objects = self._by_object
        # In that order, the clips with its own object lie from `first` up to `after`.
        first = np.searchsorted(sorted_objects, self.objects[index], "left")
        after = np.searchsorted(sorted_objects, self.objects[index], "right")
        rank = rng.integers(len(order) - (after - first))
        if rank >= first:
            rank += after - first
        return int(order[rank])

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
        """Blends clip number `donor` into `clip`, in the way that `mixing.mode` says."""
        mode = self.mixing.mode
        if mode == "labels_only":
            return clip
        other = self._cropped(donor, rng, middle_only=mode in ("in_place", "whole_frame"))
        masks_of = functools.partial(motion.motion_masks, resolution=self.mixing.mask_resolution)
        if mode == "in_place":
            return mixing.mix_in_place(clip, masks_of(clip), other[0], weight)
        if mode == "box":
            return mixing.mix_boxes(clip, masks_of(clip), other, masks_of(other), weight)
        return mixing.mix_everywhere(clip, other, weight)
