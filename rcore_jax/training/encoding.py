"""The clips' features at each size of the frozen towers, which a fit and all its folds share."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from input_pipeline.loading.feature_set import Features, FeaturesInMemory
from rcore_jax.core.config import Config
from rcore_jax.heads.closed_form import Backwards
from rcore_jax.inference import features
from rcore_jax.models.architecture import Architecture
from rcore_jax.probe.sizes import Size
from rcore_jax.runs import pretrained_towers
from rcore_jax.training import sizing
from rcore_jax.weights.frozen import FrozenWeights

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A model's frozen towers, and what they made of the clips.

    Attributes:
        config: The experiment's, at this size.
        architecture: The model's sizes. Each fit puts in its own classes.
        frozen: The towers' weights, which are read only if some clip has to be encoded.
        forwards: Each readable clip's features.
        backwards: The same for those clips that were also played backwards, by footage and verb.
    """

    config: Config
    architecture: Architecture
    frozen: FrozenWeights
    forwards: Mapping[Source, Features]
    backwards: Mapping[tuple[Source, str], Features] = dataclasses.field(default_factory=dict)

    def with_reversed(self, clips: Sequence[Clip]) -> Self:
        """Returns a copy that also has these clips played backwards."""
        if not clips:
            return self
        log.info("Playing %d clips backwards, as examples of the opposite verb", len(clips))
        forwards = {clip.source: self.forwards[clip.source] for clip in clips}
        data, train = self.config.data, self.config.train
        found = features.cached_backwards(self.architecture, self.frozen, forwards, data, train)
        backwards = {(clip.source, clip.verb): found[clip.source] for clip in clips}
        return dataclasses.replace(self, backwards=backwards)

    def architecture_for(self, labels: Labels) -> Architecture:
        """Returns the architecture, with the classes of these labels."""
        classes = self.architecture.head_class.classes(labels.vocabulary, ())
        return self.architecture.model_copy(update={"labels": classes})

    def features_of(self, clips: Sequence[Clip]) -> FeaturesInMemory:
        """Returns these clips' features, in order."""
        return FeaturesInMemory.of([self.forwards[clip.source] for clip in clips])

    def reversed_among(self, clips: Sequence[Clip]) -> Backwards | None:
        """Returns those of the `clips` that were played backwards, or None if none was."""
        keys = [(clip.source, clip.verb) for clip in clips]
        rows = [row for row, key in enumerate(keys) if key in self.backwards]
        if not rows:
            return None
        in_order = [self.backwards[keys[row]] for row in rows]
        return Backwards(FeaturesInMemory.of(in_order).blocks, rows)


class Encodings:
    """Encodes the clips of every split at a size, when that size is first asked for.

    Attributes:
        labels: Those that it was given, less any clips that it has had to skip.
        by_size: What it has encoded so far.
    """

    def __init__(self, config: Config, labels: Labels, run: Path) -> None:
        """The folder `run` may hold the towers' files, from an earlier fit."""
        self.labels = labels
        self.by_size: dict[Size, Encoded] = {}
        self._config = config
        self._run = run
        self._latest: Size | None = None
        self._keeps_image_models = sizing.needs_image_models(config, labels)

    def at(self, size: Size) -> Encoded:
        """Returns the clips' features at this size, from the cache as far as it has them."""
        self._drop_weights_of_others(size)
        if size in self.by_size:
            return self.by_size[size]
        config = sizing.config_at(self._config, size, self._keeps_image_models)
        architecture, frozen = pretrained_towers.load(config, self.labels.vocabulary, self._run)
        clips = [clip for clip in self.labels.clips if clip.split]
        records, skipped = features.cached(architecture, frozen, clips, config.data, config.train)
        needed = ["train", "test"] if self.labels.split("test") else ["train"]
        self.labels = self.labels.without(skipped)
        self.labels.require_splits(*needed)
        self.by_size[size] = Encoded(config, architecture, frozen, records.by_source())
        return self.by_size[size]

    def _drop_weights_of_others(self, size: Size) -> None:
        """Frees the gigabytes that other sizes' towers take. They are read again if need be."""
        if size == self._latest:
            return
        if self._latest:
            latest = self.by_size[self._latest]
            _, unread = pretrained_towers.load(latest.config, self.labels.vocabulary, self._run)
            self.by_size[self._latest] = dataclasses.replace(latest, frozen=unread)
        self._latest = size
