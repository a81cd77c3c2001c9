"""What a model reads its clips as: decoded frames, or a frozen tower's cached features.

`of` is the one place that decides between the two.
"""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from input_pipeline import cache
from input_pipeline.cache import preparation, prepared
from input_pipeline.cache.records import Records
from input_pipeline.clips import SPLITS, Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.loading.feature_set import FeatureRecords, Features, FeatureSet
from input_pipeline.loading.training_set import TrainingSet
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import TrainSettings
from rcore_jax.devices import Devices
from rcore_jax.inference import features
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser

# Gives a model's architecture and its towers' weights, which frames have no need to load.
Towers = Callable[[], tuple[Architecture, Mapping[str, np.ndarray]]]


@dataclasses.dataclass(frozen=True)
class Frames:
    """Feeds a model with pixels, which the host crops and mixes, and towers encode every step."""

    data: DataSettings
    train: TrainSettings

    training_set: ClassVar[type[TrainingSet]] = TrainingSet
    _recogniser: ClassVar[type[Recogniser]] = Recogniser

    def recogniser(self, architecture: Architecture, devices: Devices) -> Recogniser:
        """Returns the model that takes what `prepare` and `each` give."""
        return self._recogniser(architecture, devices.compute(self.train))

    def prepare(
        self, towers: Towers, labels: Labels, splits: Sequence[str]
    ) -> tuple[Labels, Mapping[str, Records | FeatureRecords]]:
        """Caches the splits. Gives the labels less any skipped clips, and each split's records."""
        return preparation.prepare(labels, splits, self.data)

    def is_prepared(self, labels: Labels) -> bool:
        """Returns False if this host lacks what another has cached, and redoing it is slow."""
        return preparation.is_prepared(labels, SPLITS, self.data)

    def each(self, towers: Towers, clips: Sequence[Clip]) -> Iterator[Features]:
        """Yields each clip as the recogniser takes it. An unreadable one raises `UserError`."""
        data = self.data
        # A few at a time, so that decoded clips do not pile up in memory.
        at_once = 4 * data.thread_count
        with concurrent.futures.ThreadPoolExecutor(data.thread_count) as pool:
            for first in range(0, len(clips), at_once):
                some = clips[first : first + at_once]
                yield from pool.map(lambda clip: preparation.read_clip(clip.source, data), some)

    def store(
        self, kind: str, version: int, model: Recogniser, weights: Mapping[str, np.ndarray]
    ) -> cache.Store | None:
        """Returns where to keep this `kind` of the towers' outputs, or None if the towers train."""
        return None

    def loader_workers(self, clips_per_step: int, processes: int) -> int | None:
        """Returns `data.workers` for each of a host's `processes`, given its clips per step."""
        # Grain is slow to import, and a prediction does not need it.
        from input_pipeline.loading import loader

        return loader.workers_that_fit(self.data, clips_per_step, processes)

    @property
    def pixels_per_clip(self) -> int:
        """The pixels of each clip that the host has to crop and mix."""
        return self.data.frames * self.data.resolution**2


class CachedFeatures(Frames):
    """Feeds a model with features, which frozen towers computed once for each clip."""

    training_set = FeatureSet
    _recogniser = features.OnFeatures

    def prepare(
        self, towers: Towers, labels: Labels, splits: Sequence[str]
    ) -> tuple[Labels, Mapping[str, FeatureRecords]]:
        """Caches the splits' features, running the towers only on clips that have none yet."""
        if prepared.is_named_by(self.data):
            raise UserError(
                f"{self.data.labels} holds frames, but this config trains from features "
                "that it makes from the videos. Give the labels that the folder was prepared from."
            )
        clips = [clip for clip in labels.clips if clip.split in splits]
        architecture, weights = towers()
        records, skipped = features.cached(architecture, weights, clips, self.data, self.train)
        labels = labels.without(skipped)
        labels.require_splits(*splits)
        return labels, {split: records.of(labels.split(split)) for split in splits}

    def is_prepared(self, labels: Labels) -> bool:
        """Always True, since a host makes any features that it lacks for itself."""
        return True

    def each(self, towers: Towers, clips: Sequence[Clip]) -> Iterator[Features]:
        """Yields each clip's features, in order. An unreadable one raises `UserError`."""
        data = self.data.model_copy(update={"skip_unreadable": False})
        architecture, weights = towers()
        records, _ = features.cached(architecture, weights, clips, data, self.train)
        return map(records.evaluation_view, range(len(clips)))

    def store(
        self, kind: str, version: int, model: Recogniser, weights: Mapping[str, np.ndarray]
    ) -> cache.Store:
        return features.tower_store(kind, model, weights, self.data, version)

    def loader_workers(self, clips_per_step: int, processes: int) -> int | None:
        """Returns 0, since features are small enough for the main process to load."""
        return 0

    @property
    def pixels_per_clip(self) -> int:
        return 0


def of(data: DataSettings, train: TrainSettings) -> Frames:
    """Returns the way in which a model with these settings is fed."""
    if train.cache_features:
        return CachedFeatures(data, train)
    return Frames(data, train)
