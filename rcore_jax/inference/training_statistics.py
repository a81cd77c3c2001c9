"""What a model's training clips were like: how long they were, and how idle footage differs.

Timelines take the lengths of their windows from this, and `reject` its detector of idle footage.
"""

import collections
import dataclasses
import hashlib
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree
from tqdm import tqdm

from input_pipeline import cache
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, coverage
from input_pipeline.labels.coverage import State
from input_pipeline.labels.painting import Interval
from input_pipeline.names import is_idle_verb
from input_pipeline.settings import DataSettings
from input_pipeline.video import recording
from rcore_jax.devices import Devices, replicas
from rcore_jax.devices.replicas import Replicas
from rcore_jax.evaluation.headline import counted
from rcore_jax.inference import idle, inputs
from rcore_jax.inference.idle import IdleDetector
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs import training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.weights.frozen import FrozenWeights

FORMAT_VERSION = 1
_MOST_ACTIONS = 512
_MOST_IDLE_EXAMPLES = 128
_DURATION_QUANTILES = 0.15, 0.5, 0.85

log = logging.getLogger(__name__)


class Durations(NamedTuple):
    """The seconds of a short, a typical and a long training clip."""

    short: float
    typical: float
    long: float


@dataclasses.dataclass(frozen=True)
class TrainingStatistics:
    """The training clips' durations, and a detector of idle footage that was fitted on them.

    Attributes:
        durations: None if the clips were folders of frames, which have no times.
        gap_count: How many of the detector's idle examples came from between labelled segments.
        idle_row_count: How many came from rows with an idle verb.
    """

    durations: Durations | None
    gap_count: int
    idle_row_count: int
    idle_detector: IdleDetector

    def idle_method(self) -> str:
        """Returns a phrase that says how idle footage is detected, to follow `judged by`."""
        sources = []
        if self.gap_count:
            examples = counted(self.gap_count, "example")
            sources.append(f"gaps between the labelled segments ({examples})")
        if self.idle_row_count:
            sources.append(f"idle rows ({counted(self.idle_row_count, 'example')})")
        distance = "distance to the training clips"
        if not sources:
            return distance
        return f"what was learnt from {' and '.join(sources)}, and by {distance}"


def read(run: RunFolder) -> TrainingStatistics | None:
    """Returns the statistics that `write` stored in the run, or None if there are none."""
    arrays = run.known_footage()
    if arrays is None:
        return None
    if arrays["format_version"].item() > FORMAT_VERSION:
        raise UserError(f"{run.path} was written by a newer rcore-jax. Upgrade to read it.")
    detector = IdleDetector(
        actions=arrays["actions"],
        idle=arrays["idle"],
        scale=arrays["scale"],
        radius=arrays["reach"].item(),
        bandwidth=arrays["width"].item(),
        coefficients=arrays["votes"],
        intercept=arrays["offset"].item(),
    )
    seconds = arrays["seconds"].tolist()
    durations = Durations(*seconds) if seconds else None
    gap_count, idle_row_count = arrays["counts"].tolist()
    return TrainingStatistics(durations, gap_count, idle_row_count, detector)


def write(statistics: TrainingStatistics, run: RunFolder) -> None:
    """Stores the statistics in the run. The arrays' names are those of the file's format."""
    detector = statistics.idle_detector
    fitted = {
        "actions": detector.actions,
        "idle": detector.idle,
        "scale": detector.scale,
        "reach": detector.radius,
        "width": detector.bandwidth,
        "votes": detector.coefficients,
        "offset": detector.intercept,
    }
    arrays = {name: np.array(value, np.float32, ndmin=1) for name, value in fitted.items()}
    arrays["seconds"] = np.array(statistics.durations or ())
    arrays["counts"] = np.array([statistics.gap_count, statistics.idle_row_count])
    arrays["format_version"] = np.array([FORMAT_VERSION])
    run.write_known_footage(arrays)


def measure(
    run: RunFolder,
    labels: Labels,
    weights: Weights,
    reader: inputs.Frames,
    frozen: FrozenWeights | None = None,
) -> TrainingStatistics | None:
    """Measures a sample of train, and stores the result if the run is finished and writable.

    Returns None if train has no action, or its clips cannot be read. The other arguments are
    those of `describe_clips`.
    """
    train = labels.split("train")
    actions = _sample([clip for clip in train if not is_idle_verb(clip.verb)], _MOST_ACTIONS)
    idle_rows = _sample([clip for clip in train if is_idle_verb(clip.verb)], _MOST_IDLE_EXAMPLES)
    if not actions:
        return None
    try:
        durations = _durations(actions, reader.data)
        gaps = []
        if durations:
            seconds = _rounded(durations.typical)
            if not _gaps_hide_actions(run):
                gaps = _sample(list(gap_clips(labels, seconds)), _MOST_IDLE_EXAMPLES)
            idle_rows += _sample(list(marked_idle_clips(labels, seconds)), _MOST_IDLE_EXAMPLES)
        if gaps:
            log.info("Learning what idle clips look like, from %d gaps between labels", len(gaps))
        descriptors = describe_clips(run, actions + idle_rows + gaps, weights, reader, frozen)
    except UserError as error:
        log.warning("Cannot learn what idle footage looks like: %s", error)
        return None
    of_actions, of_idle = np.split(descriptors, [len(actions)])
    detector = IdleDetector.fit(of_actions, of_idle, _related(actions))
    statistics = TrainingStatistics(durations, len(gaps), len(idle_rows), detector)
    if run.is_finished and os.access(run.path, os.W_OK):
        write(statistics, run)
    return statistics


def measure_from_labels(run: RunFolder, weights: Weights) -> TrainingStatistics | None:
    """Measures a run that stored no statistics. None if its labels have changed or are gone."""
    labels = training_labels.read_again(run)
    if labels is None:
        return None
    log.info("Measuring the training clips, once")
    return measure(run, labels, weights, inputs.of(run.config.data, run.config.train))


def describe_clips(
    run: RunFolder,
    clips: Sequence[Clip],
    weights: Weights,
    reader: inputs.Frames,
    frozen: FrozenWeights | None = None,
) -> Float[np.ndarray, "N E"]:
    """Returns `idle.describe` of each clip under the run's model.

    Args:
        weights: The model's weights. Cached features need none of the video towers'.
        reader: Gives each clip as the model takes it: as frames, or as cached features.
        frozen: The frozen weights as the run stores them, if they need not be read again. The
            cache is keyed by those, and `weights` may have been rounded for a device.
    """
    describe = _Describe(reader.recogniser(run.architecture, Devices.first()))
    on_devices = Replicas(weights)
    loaded = reader.each(lambda: (run.architecture, frozen or run.frozen_weights()), clips)
    remaining = iter(tqdm(loaded, "training clips", len(clips), leave=False, disable=None, delay=3))
    descriptors = []
    while some := list(itertools.islice(remaining, replicas.batch_size(1))):
        batch = jax.tree.map(lambda *rows: np.stack(rows), *some)
        descriptors.append(on_devices.map(describe, batch, rows_per_device=1))
    return np.concatenate(descriptors)


@dataclasses.dataclass(frozen=True)
class _Describe:
    """From clips to their descriptors. It is a value, so that equal models compile once."""

    model: Recogniser

    def __call__(self, weights: Weights, clips: PyTree) -> Float[Array, "B E"]:
        features = self.model.features(weights, clips)
        return idle.describe(self.model.over_time(features))


def _gaps_hide_actions(run: RunFolder) -> bool:
    """Whether the run's frame model left out some of the gaps, so that none is surely idle."""
    scores = run.manifest.timeline or {}
    return scores.get("left_out_seconds", 0) >= 1


def gap_clips(labels: Labels, seconds: float) -> Iterator[Clip]:
    """Yields idle clips of about `seconds`, from unlabelled gaps between two training segments."""
    train = set(labels.split("train"))
    rows_per_video = collections.Counter(clip.source.path for clip in train)
    videos = [path for path, count in rows_per_video.items() if count > 1]
    for path, spans in coverage.of_videos(coverage.with_some_idle_time(labels), videos).items():
        for before, span, after in zip(spans, spans[1:], spans[2:], strict=False):
            is_in_train = before.row in train and after.row in train
            if span.state is State.GAP and is_in_train and span.interval.length >= seconds / 2:
                yield from _cut_into_clips(path, span.interval, seconds)


def marked_idle_clips(labels: Labels, seconds: float) -> Iterator[Clip]:
    """Yields idle clips of about `seconds`, from the idle rows of train that are no clips."""
    rows = {row for row in labels.idle if row.split in ("train", None)}
    for path, spans in coverage.of_videos(labels, [row.source.path for row in rows]).items():
        for span in spans:
            if span.row in rows and span.interval.length >= seconds / 2:
                yield from _cut_into_clips(path, span.interval, seconds)


def _cut_into_clips(path: Path, interval: Interval, seconds: float) -> Iterator[Clip]:
    """Cuts a span of a video into equal idle clips of about `seconds`."""
    count = max(round(interval.length / seconds), 1)
    edges = np.linspace(interval.start, interval.end, count + 1).tolist()
    for clip_start, clip_end in itertools.pairwise(edges):
        source = Source(path, clip_start, clip_end, time_zero="first_frame")
        yield Clip(f"{path.name}@{clip_start:.3f}-{clip_end:.3f}", "idle", "", source, "train")


def _rounded(typical_seconds: float) -> float:
    """Rounds to a power of √2, so that a few corrections leave cached idle clips as they were."""
    return float(2 ** (round(2 * np.log2(typical_seconds)) / 2))


def _durations(clips: Sequence[Clip], data: DataSettings) -> Durations | None:
    """Returns None unless some clip is a video file of a known length."""
    store = cache.Store.of(data, "durations", {})
    spans = [_span(clip.source, store) for clip in clips if clip.source.path.is_file()]
    lengths = [end - start for start, end in spans if start < end < np.inf]
    if not lengths:
        return None
    return Durations(*np.quantile(lengths, _DURATION_QUANTILES).tolist())


def _span(source: Source, store: cache.Store) -> list[float]:
    """Returns a clip's start and end in seconds. The cache spares a refit from opening it."""
    entry = store.remembered(
        source, lambda: {"span": np.array(recording.seconds_of(source), float)}
    )
    return entry["span"].tolist()


def _sample(clips: list[Clip], most: int) -> list[Clip]:
    """Picks `most` clips by hashed id, so a few more rows give nearly the same, cached sample."""
    return sorted(clips, key=lambda clip: hashlib.sha256(clip.id.encode()).digest())[:most]


def _related(clips: Sequence[Clip]) -> Bool[np.ndarray, "N N"]:
    """Marks the clips that share a pair or a recording, ignoring either if all clips share it."""
    pairs = [f"{clip.verb}\n{clip.object}" for clip in clips]
    recordings = [clip.recording or str(clip.source.path) for clip in clips]
    related = np.eye(len(clips), dtype=bool)
    for keys in pairs, recordings:
        distinct, groups = np.unique(keys, return_inverse=True)
        if len(distinct) > 1:
            related |= groups[:, None] == groups
    return related
