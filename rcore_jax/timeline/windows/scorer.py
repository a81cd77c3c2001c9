"""A run's classifier of clips as a `scanning.WindowScorer`, on all of the host's devices."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, UInt8

from input_pipeline.video import transforms
from rcore_jax.devices import replicas
from rcore_jax.inference import idle
from rcore_jax.inference.classifier import ClipClassifier, Parameters
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.timeline.windows.scanning import Answers

# For each device in one call. On a CPU, more would only delay Ctrl-C and the progress bar.
_PIXELS_ON_A_CPU = 2**18
_PIXELS_ON_AN_ACCELERATOR = 2**22


class ClassifierScorer:
    """Classifies windows, and encodes each picture once if the towers allow it.

    They do if they treat each frame on its own, which `shares_frames` says. Otherwise `encode`
    passes the pictures on, and each window costs a whole pass of the towers.
    """

    def __init__(self, classifier: ClipClassifier) -> None:
        self._classifier = classifier
        data = classifier.data
        is_cpu = jax.default_backend() == "cpu"
        pixels = _PIXELS_ON_A_CPU if is_cpu else _PIXELS_ON_AN_ACCELERATOR
        self._pictures_per_device = int(np.clip(pixels // data.resolution**2, 2, 128))
        self.shares_frames = self._encodes_frames_independently()
        if self.shares_frames:
            self._windows_per_device = self._pictures_per_device
        else:
            self._windows_per_device = max(self._pictures_per_device // data.frames, 1)
        self.pictures_at_once = replicas.batch_size(self._pictures_per_device)
        self.windows_at_once = replicas.batch_size(self._windows_per_device)

    def frame_indices(self, length: int) -> Int[np.ndarray, " T"]:
        """Returns which pictures the classifier takes of a window of this length."""
        data = self._classifier.data
        return transforms.frame_indices(length, data.frames, data.is_whole)

    def encode(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> PyTree:
        """Returns the towers' work on each picture, or the pictures if none can be shared."""
        return self._run_towers(pictures) if self.shares_frames else pictures

    def classify(self, windows: PyTree) -> Answers:
        """Takes what `encode` gave, gathered into arrays `[W, T, ...]`."""
        classifier = self._classifier
        score = _ScoreWindows(classifier.model, is_encoded=self.shares_frames)
        pairs, descriptors = classifier.replicas.map(score, windows, self._windows_per_device)
        scores = classifier.chosen_scores(pairs)
        probabilities = classifier.probabilities(scores, classifier.temperature)
        best_pairs = probabilities.argmax(axis=1)
        action_scores = classifier.action_scores(best_pairs, descriptors)
        return Answers(best_pairs, probabilities.max(axis=1), action_scores)

    def _run_towers(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> PyTree:
        """Encodes each picture alone, on all devices, so that overlapping windows can share it."""
        encode = _EncodeFrames(self._classifier.model)
        return self._classifier.replicas.map(encode, pictures, self._pictures_per_device)

    def _encodes_frames_independently(self) -> bool:
        """Tries whether a picture's encoding stays the same when the other pictures change.

        A tower may be blind to the frames' order and still mix them, as AIM's adapters do.
        """
        if self._classifier.model.video.sees_order:
            return False
        side = self._classifier.data.resolution
        shape = self._pictures_per_device, side, side, 3
        noise = np.random.default_rng(0).integers(256, size=shape).astype(np.uint8)
        blanked = noise.copy()
        blanked[1:] = 0
        among_noise = jax.tree.leaves(self._run_towers(noise))
        among_blanks = jax.tree.leaves(self._run_towers(blanked))
        pairs = zip(among_noise, among_blanks, strict=True)
        return all(np.array_equal(one[0], other[0]) for one, other in pairs)


@dataclasses.dataclass(frozen=True)
class _EncodeFrames:
    """Runs each video tower's per-frame stage on pictures, and returns its arrays by tower."""

    model: Recogniser

    def __call__(self, parameters: Parameters, pictures: UInt8[Array, "N R R 3"]) -> PyTree:
        # A tower takes clips, so the pictures go in as the frames of one.
        by_tower = {
            tower: self.model.run_tower(parameters.weights, tower, "per_frame", pictures[None])
            for tower in self.model.architecture.video_towers
        }
        return jax.tree.map(lambda clips: clips[0], by_tower)


@dataclasses.dataclass(frozen=True)
class _ScoreWindows:
    """Returns windows' pair scores, and their descriptors for the detector of idle footage.

    The windows are pixels, or what `_EncodeFrames` gave if `is_encoded`.
    """

    model: Recogniser
    is_encoded: bool

    def __call__(
        self, parameters: Parameters, windows: PyTree
    ) -> tuple[Float[Array, "W V O"], Float[Array, "W E"]]:
        model = self.model
        weights, labels = parameters
        if self.is_encoded:
            by_tower = {
                tower: model.run_tower(weights, tower, "per_clip", encoded)
                for tower, encoded in windows.items()
            }
            features = model.head_input(by_tower)
        else:
            features = model.features(weights, windows)
        descriptors = idle.describe(model.over_time(features))
        return model.score(weights, features, labels).pair, descriptors
