"""Training and evaluation on frozen towers' cached features, in place of frames."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from input_pipeline.cache import Arrays, CachedArrays
from input_pipeline.clips import Clip, Source
from input_pipeline.loading.training_set import TrainingSet

# One clip as a head that reads time takes it, and as that of `quick` does, by each block's name.
Steps = Float[np.ndarray, "T towers D"]
Features = Steps | dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class FeatureRecords:
    """Random access to clips' cached features.

    Attributes:
        stores: The clips' entries in each store of the cache, by name, all in the same order.
        places: Each clip's index in that order, by its footage.
        assemble: Makes a clip's features from its entry in each store.
    """

    stores: Mapping[str, CachedArrays]
    places: Mapping[Source, int]
    assemble: Callable[[Mapping[str, Arrays]], Features]

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def folder(self) -> Path:
        """The folder that holds all of the stores."""
        return Path(os.path.commonpath([store.folder for store in self.stores.values()]))

    def evaluation_view(self, index: int, resolution: int = 0) -> Features:
        """Reads one clip's features. Unlike frames, they are not cropped to a `resolution`."""
        return self.assemble({name: store[index] for name, store in self.stores.items()})

    def by_source(self) -> dict[Source, Features]:
        """Reads every clip's features at once, keyed by its footage."""
        return {source: self.evaluation_view(index) for source, index in self.places.items()}

    def of(self, clips: Iterable[Clip]) -> Self:
        """Returns the records of these clips alone, in their order."""
        sources = [clip.source for clip in clips]
        keys = [self._keys[self.places[source]] for source in sources]
        stores = {
            name: dataclasses.replace(store, keys=keys) for name, store in self.stores.items()
        }
        places = {source: index for index, source in enumerate(sources)}
        return dataclasses.replace(self, stores=stores, places=places)

    @property
    def _keys(self) -> Sequence[str]:
        """Each clip's key in the cache. It depends on the footage alone, so all stores agree."""
        return next(iter(self.stores.values())).keys


@dataclasses.dataclass(frozen=True)
class FeaturesInMemory:
    """Stands in for `FeatureRecords` where many fits read the same clips' blocks.

    `blocks` has an array for each block, by its name, with a row for each clip.
    """

    blocks: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, clips: Sequence[Features]) -> Self:
        """Stacks these clips' features, each of which is a dictionary of blocks."""
        rows = collections.defaultdict(list)
        for clip in clips:
            assert isinstance(clip, dict)
            for name, features in clip.items():
                rows[name].append(features)
        return cls({name: np.stack(features) for name, features in rows.items()})

    def __len__(self) -> int:
        return len(next(iter(self.blocks.values())))

    def evaluation_view(self, index: int, resolution: int = 0) -> Features:
        """Returns one clip's features. Unlike frames, they are not cropped to a `resolution`."""
        return {name: features[index] for name, features in self.blocks.items()}


class FeatureSet(TrainingSet):
    """A `TrainingSet` of features. With no pixels, CPR blends in the donor's middle feature."""

    clips: Any

    def _cropped(self, index: int, rng: np.random.Generator, middle_only: bool = False) -> Steps:
        """Returns the clip's features as they are, since features cannot be cropped."""
        return self.clips.evaluation_view(index)

    def _mixed(self, clip: Steps, donor: int, weight: float, rng: np.random.Generator) -> Steps:
        """Moves the clip's features towards the donor's, by `weight` of the way."""
        if self.mixing.mode == "labels_only":
            return clip
        other = self._cropped(donor, rng)
        if self.mixing.mode != "mixup":
            # CPR takes the donor's object and none of its motion, so one step stands for all.
            other = other[len(other) // 2]
        return clip + np.float32(weight) * (other - clip)
