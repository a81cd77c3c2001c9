"""An exported timeline model: a detector, and its image model in ONNX Runtime."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime
from jaxtyping import Float, UInt8

from input_pipeline.clips import TimeZero
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video.playback import Playback
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.features import STEP_SECONDS, frame_features
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.frames.live import Stream
from rcore_jax.timeline.frames.online import DEFAULT_DELAY
from rcore_jax.timeline.frames.resizing import squashed
from rcore_jax.timeline.segments import Segment, Timeline

SETTINGS_FILE = "timeline.json"
HMM_FILE = "hmm.npz"
IMAGE_MODEL_FILE = "appearance.onnx"


class OnnxImageModel:
    """Describes the appearance of pictures on the CPU. With 0 threads, it uses every core."""

    batch_size = 4

    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Between two calls, threads that spin would take the cores from the video's decoder.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        [pictures] = self._session.get_inputs()
        _, self.resolution, _, _ = pictures.shape

    def in_float32(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> Float[np.ndarray, "N E"]:
        [appearance] = self._session.run(None, {"pictures": pictures})
        return appearance

    def describe(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> Float[np.ndarray, "N E"]:
        """Returns the pictures' appearance in float16, as training stored it."""
        return self.in_float32(pictures).astype(np.float16)

    def describe_one(self, picture: UInt8[np.ndarray, "R R 3"]) -> Float[np.ndarray, " E"]:
        return self.describe(picture[None])[0]


@dataclasses.dataclass(frozen=True)
class Model:
    """Does what `timeline` and `stream` of rcore-jax's `Predictor` do.

    Attributes:
        detector: Finds the actions in the features.
        image_model: Describes the frames.
        time_zero: Where the times in a video file count from.
        sensitivity: The number that some actions were exported with, by their names.
    """

    detector: Detector
    image_model: OnnxImageModel
    time_zero: TimeZero | None
    sensitivity: Mapping[str, float]

    @property
    def verbs(self) -> tuple[str, ...]:
        return self.detector.names.verbs

    @property
    def objects(self) -> tuple[str, ...]:
        return self.detector.names.objects

    def timeline(
        self,
        video: str | os.PathLike[str],
        *,
        keep_idle: bool = False,
        sensitivity: Mapping[str, float] | None = None,
    ) -> list[Segment]:
        """Returns the actions in a video file, in order. Idle stretches have no segment.

        Args:
            video: Its path.
            keep_idle: Whether to label idle stretches too.
            sensitivity: Replaces all the exported numbers, as in `{"fall": 2.5}`. Above 0, an
                action is missed less often. Below 0, it raises fewer false alarms.
        """
        detector = self._tuned(sensitivity)
        playback = Playback.open(Path(video).expanduser())
        side = self.image_model.resolution
        pictures = playback.sampled(STEP_SECONDS, lambda image, _: squashed(image, side))
        features = frame_features(playback, pictures, self.image_model)
        detections = detector.detections(features, keep_idle)
        found = Timeline.of(playback, detections, STEP_SECONDS, detector.names, self.time_zero, ())
        return found.segments

    def stream(
        self, *, delay: float = DEFAULT_DELAY, sensitivity: Mapping[str, float] | None = None
    ) -> Stream:
        """Returns a new `Stream`, which finds actions in frames as they arrive.

        Args:
            delay: Within how many seconds it tells of an action's start or end. Longer is surer.
            sensitivity: As for `timeline`.
        """
        return Stream(self._tuned(sensitivity), self.image_model, delay)

    def _tuned(self, sensitivity: Mapping[str, float] | None) -> Detector:
        if sensitivity is None:
            sensitivity = self.sensitivity
        return self.detector.with_sensitivity(sensitivity)


def load(*, threads: int = 0) -> Model:
    """Loads the model that lies beside this file. With 0 `threads`, it uses every core."""
    folder = Path(__file__).parent
    settings = json.loads((folder / SETTINGS_FILE).read_bytes())
    names = Vocabulary.from_json(settings)
    with np.load(folder / HMM_FILE, allow_pickle=False) as arrays:
        hmm = Hmm.from_arrays(dict(arrays))
    return Model(
        detector=Detector(hmm, names, wanted=names, new_share=settings["new_share"]),
        image_model=OnnxImageModel(folder / IMAGE_MODEL_FILE, threads),
        time_zero=settings["time_zero"],
        sensitivity=settings["sensitivity"],
    )
