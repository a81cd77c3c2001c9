"""A stored run, loaded onto this host's devices to score clips."""

import concurrent.futures
import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int, UInt8
from numpy.typing import ArrayLike

from input_pipeline import video
from input_pipeline.cache import preparation, prepared
from input_pipeline.clips import Source, TimeZero
from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import is_idle_verb
from input_pipeline.video import transforms
from rcore_jax.core.scores import LabelEmbeddings
from rcore_jax.devices import Devices, compilation_cache, replicas
from rcore_jax.devices.replicas import Replicas
from rcore_jax.inference import idle, new_names, training_statistics
from rcore_jax.inference.training_statistics import TrainingStatistics
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder

# A file or a segment of one, or uint8 RGB frames `[N, H, W, 3]`.
Footage = Source | ArrayLike
Frames = UInt8[np.ndarray, "T R R 3"]

# The action score of a clip whose best verb is an idle one, such as "nothing".
_IDLE_VERB_SCORE = 0.01

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class InferenceOptions:
    """What a user may choose when opening a run. `rcore_jax.Predictor` describes each field."""

    calibrated: bool = False
    time_zero: TimeZero | None = None
    verbs: Sequence[str] | None = None
    objects: Sequence[str] | None = None
    reject: bool = False
    new_share: float | None = None


class Parameters(NamedTuple):
    """What a model needs beside the clips: its weights, and the embeddings of the names."""

    weights: Weights
    labels: LabelEmbeddings | None


class ClipOutput(NamedTuple):
    """What the model makes of one clip.

    Attributes:
        scores: Of the pairs of the chosen names, with the prior on unseen pairs.
        embedding: A vector by which like clips are near.
        descriptor: What the detector of idle footage reads.
        extras: The best `target` and `tool`, if the model has heads for them. None means none.
    """

    scores: Float[np.ndarray, "V O"]
    embedding: Float[np.ndarray, " E"]
    descriptor: Float[np.ndarray, " F"]
    extras: dict[str, str | None]


class ClipClassifier:
    """Scores the pairs of `vocabulary`, which has the run's names or those of the `options`."""

    def __init__(self, run: RunFolder, options: InferenceOptions) -> None:
        compilation_cache.enable_for_prediction()
        config = run.config
        self.run = run
        self.options = options
        time_zero = options.time_zero or config.data.time_zero
        self.data = config.data.model_copy(update={"time_zero": time_zero})
        self.temperature = stored_results.temperature(run)
        self.vocabulary = new_names.chosen(run.vocabulary, options.verbs, options.objects)
        self.prior_offsets = _prior_offsets(run, self.vocabulary, options)

        trainable, _ = run.best_weights()
        stored = trainable | run.frozen_weights()
        architecture, weights, scored = new_names.widened(run, stored, self.vocabulary)
        self._verb_indices = np.searchsorted(scored.verbs, self.vocabulary.verbs)
        self._object_indices = np.searchsorted(scored.objects, self.vocabulary.objects)

        device = Devices.first()
        self.model = Recogniser(architecture, device.compute(config.train))
        trainable, frozen = self.model.partition(weights)
        self.weights = device.replicate(trainable) | device.place_frozen(frozen, config.train)
        labels = jax.jit(Recogniser.embed_labels, static_argnums=0)(self.model, self.weights)
        self.replicas = Replicas(Parameters(self.weights, labels))
        self._clips_per_device = device.inference_batch_size(config.train)

        if options.reject:
            if self.statistics is None:
                raise UserError(
                    f"{run.path} cannot reject clips: that takes the labels and the clips that it "
                    "trained on, once, in the place where they were."
                )
            log.info("Clips are rejected by %s.", self.statistics.idle_method())

    @functools.cached_property
    def statistics(self) -> TrainingStatistics | None:
        """Those of the training clips. If the run has none, they are measured now, if possible."""
        stored = training_statistics.read(self.run)
        if stored and (stored.durations or not self._has_training_videos()):
            return stored
        # A run from shards knows no durations or gaps until its videos are at hand.
        return training_statistics.measure_from_labels(self.run, self.weights) or stored

    def _has_training_videos(self) -> bool:
        """Says whether the run trained from a prepared folder, and its videos are in place."""
        trained = self.run.trained_clips(inherited=False) or []
        has_videos = any(known.clip.source.path.is_file() for known in trained)
        return has_videos and prepared.is_named_by(self.data)

    def outputs(self, clips: Sequence[Footage]) -> Iterator[ClipOutput]:
        """Yields each clip's output, in order. A clip that cannot be read raises its error."""
        for output in self.outputs_or_errors(clips):
            if isinstance(output, Exception):
                raise output
            yield output

    def outputs_or_errors(self, clips: Sequence[Footage]) -> Iterator[ClipOutput | Exception]:
        """Yields for each clip, in order, its output or else the error of reading it.

        Clips are decoded in threads, and scored in batches on all devices.
        """
        clips_per_device = 1 if len(clips) == 1 else self._clips_per_device
        batch_size = replicas.batch_size(clips_per_device)
        # The fewest whole batches that give every thread a clip.
        decoded_at_once = batch_size * math.ceil(self.data.thread_count / batch_size)
        with concurrent.futures.ThreadPoolExecutor(self.data.thread_count) as pool:
            for first in range(0, len(clips), decoded_at_once):
                some = clips[first : first + decoded_at_once]
                decoded = list(pool.map(self._frames_or_error, some))
                readable = [frames for frames in decoded if not isinstance(frames, Exception)]
                outputs = self._score(readable, clips_per_device)
                for frames in decoded:
                    yield frames if isinstance(frames, Exception) else next(outputs)

    def chosen_scores(self, pairs: Float[np.ndarray, "B _ _"]) -> Float[np.ndarray, "B V O"]:
        """Takes the head's pair scores, and returns those of the chosen names, with the prior."""
        return pairs[:, self._verb_indices[:, None], self._object_indices] + self.prior_offsets

    def probabilities(
        self, scores: Float[np.ndarray, "*B V O"], temperature: float | None = None
    ) -> Float[np.ndarray, "*B pairs"]:
        """Returns the softmax over all pairs, of logits that are divided by any `temperature`."""
        scale = self.model.architecture.head.logit_scale / (temperature or 1.0)
        by_pair = scores.reshape(*scores.shape[:-2], -1).astype(np.float64)
        return scipy.special.softmax(scale * by_pair, axis=-1)

    def action_scores(
        self, best_pairs: Int[np.ndarray, " B"], descriptors: Float[np.ndarray, "B F"]
    ) -> Float[np.ndarray, " B"]:
        """Scores from 0 to 1 whether each clip shows an action at all, rather than idle footage."""
        if self.statistics:
            scores = self.statistics.idle_detector.action_scores(descriptors)
        else:
            scores = np.ones(len(best_pairs))
        is_idle = np.array([is_idle_verb(verb) for verb in self.vocabulary.verbs])
        best_verbs = best_pairs // len(self.vocabulary.objects)
        return np.where(is_idle[best_verbs], _IDLE_VERB_SCORE, scores)

    def _frames_or_error(self, clip: Footage) -> Frames | Exception:
        """Returns the frames that the model takes of this clip, or the error of reading it."""
        data = self.data
        try:
            if isinstance(clip, Source):
                return preparation.read_clip(clip, data)
            frames = np.asarray(clip)
            sampled = video.sample_array(frames, data.frames, data.short_side, data.is_whole)
            return transforms.centre_crop(sampled, data.resolution)
        except (OSError, UserError) as error:
            return error

    def _score(self, clips: Sequence[Frames], clips_per_device: int) -> Iterator[ClipOutput]:
        batch_size = replicas.batch_size(clips_per_device)
        for first in range(0, len(clips), batch_size):
            batch = np.stack(clips[first : first + batch_size])
            found = self.replicas.map(_Forward(self.model), batch, clips_per_device)
            scores = self.chosen_scores(found.pair_scores)
            for row in range(len(batch)):
                extras = {
                    component: names[found.best_extras[component][row]] or None
                    for component, names in self.model.architecture.extra_names.items()
                }
                yield ClipOutput(scores[row], found.embeddings[row], found.descriptors[row], extras)


class _BatchOutput(NamedTuple):
    pair_scores: Float[Array, "B V O"]
    embeddings: Float[Array, "B E"]
    descriptors: Float[Array, "B F"]
    best_extras: dict[str, Int[Array, " B"]]


@dataclasses.dataclass(frozen=True)
class _Forward:
    """The forward pass. It is a value, so that equal models share one compiled program."""

    model: Recogniser

    def __call__(self, parameters: Parameters, clips: UInt8[Array, "B T R R 3"]) -> _BatchOutput:
        weights, labels = parameters
        features = self.model.features(weights, clips)
        scores = self.model.score(weights, features, labels)
        extras = zip(self.model.architecture.extra_names, scores.extras, strict=True)
        return _BatchOutput(
            pair_scores=scores.pair,
            embeddings=self.model.embed(weights, features, labels),
            descriptors=idle.describe(self.model.over_time(features)),
            best_extras={component: logits.argmax(axis=1) for component, logits in extras},
        )


def _prior_offsets(
    run: RunFolder, names: Vocabulary, options: InferenceOptions
) -> Float[np.ndarray, "V O"]:
    """Returns what the prior on unseen pairs adds to the head's scores for these names."""
    logit_scale = run.architecture.head.logit_scale
    prior = run.prior.at(options.new_share)
    if options.calibrated:
        tuned_bias = stored_results.unseen_bias(run)
        if tuned_bias is None:
            raise UserError(
                f"{run.path} has no tuned bias. That takes `rcore evaluate --model={run.path}` on "
                "labels whose val split has both seen and unseen pairs."
            )
        prior = run.prior.calibrated(tuned_bias, logit_scale, options.new_share)

    is_exempt = names.seen
    if options.new_share is None and not options.calibrated:
        # Whoever asks for a new name expects it, however rare new pairs were in the labels.
        is_known_verb = np.isin(names.verbs, run.vocabulary.verbs)
        is_known_object = np.isin(names.objects, run.vocabulary.objects)
        is_exempt = names.seen | ~np.outer(is_known_verb, is_known_object)
    offsets = prior.offsets(is_exempt, logit_scale)
    if np.isinf(offsets).all():
        raise UserError(
            "A new_share of 0 allows only trained pairs, and these verbs and objects make none. "
            "Give other names, or a share above 0."
        )
    return offsets
