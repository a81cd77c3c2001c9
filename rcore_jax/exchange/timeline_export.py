"""A run's frame model as the folder `rcore_timeline`, which needs neither JAX nor PyTorch."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.exchange import onnx_graph, parity, standalone
from rcore_jax.layers.compute import Compute
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.encoder import Appearance
from rcore_jax.timeline.frames.model import FrameModel
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights.keys import Tensors

FOLDER = "rcore_timeline"
_PACKAGE = f"rcore_jax.exchange.{FOLDER}"
_REMEDY = "Export with --no_timeline for the classifier of clips alone."
_NO_FRAME_MODEL = (
    "This run has no timeline model, since it did not learn from uncut recordings. The export "
    "names clips that are cut to one action, and cannot find actions in a long video."
)
_LEFT_OUT = (
    "The run's timeline model was left out, {why}. So the export cannot find actions in a long "
    "video, and only names clips that are cut to one action."
)


@dataclasses.dataclass(frozen=True)
class TimelineExport:
    """What an export holds of a run's timeline model.

    Attributes:
        model: The frame model, or None if the export will have none.
        absence: In that case, sentences that say why, and what follows from it.
        sensitivity: The number of some actions, by their names.
    """

    model: FrameModel | None
    absence: str = ""
    sensitivity: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        run: RunFolder,
        is_wanted: bool,
        new_share: float | None,
        sensitivity: Mapping[str, float],
    ) -> Self:
        """Includes the run's frame model if it can. Without one, a sensitivity is refused."""
        model = FrameModel.open(run, run.vocabulary, new_share, time_zero=None)
        missing = onnx_graph.missing_packages()
        if model is None:
            absence = _NO_FRAME_MODEL
        elif not is_wanted:
            absence = _LEFT_OUT.format(why="as --no_timeline asks")
        elif missing:
            absence = _LEFT_OUT.format(why=f"since it {missing}") + f" {onnx_graph.INSTALLING}"
        else:
            return cls(model.with_sensitivity(sensitivity), sensitivity=sensitivity)
        if sensitivity:
            raise UserError(f"--sensitivity is a setting of the timeline model. {absence}")
        return cls(None, absence)

    def refuse_to_overwrite(self, out: Path) -> None:
        """Raises if an earlier export's timeline model would be left stale, or has other files."""
        folder = out / FOLDER
        if not folder.exists():
            return
        if self.model is None:
            raise UserError(f"{folder} would be out of date, so remove it first. {self.absence}")
        from rcore_jax.exchange.rcore_timeline.model import SETTINGS_FILE

        ours = set(files.read_json(folder / SETTINGS_FILE).get("files", ())) | {"__pycache__"}
        others = sorted({path.name for path in folder.glob("[!.]*")} - ours)
        if others:
            raise UserError(f"{folder} would be replaced, so move {others[0]} out of it first.")

    def write(self, out: Path) -> float:
        """Writes the model into `out`. Returns its image model's largest difference from JAX."""
        from rcore_jax.exchange.rcore_timeline import model as runtime

        assert self.model
        folder = out / FOLDER
        folder.mkdir()
        for name, text in standalone.sources(_PACKAGE).items():
            files.write_text(folder / name, text)
        detector = self.model.detector
        arrays: dict[str, Any] = detector.hmm.to_arrays()
        np.savez(folder / runtime.HMM_FILE, **arrays)
        encoder = self.model.encoder
        spec, weights = encoder.backbone.at_resolution(encoder.resolution)
        _write_image_model(spec, weights, folder / runtime.IMAGE_MODEL_FILE)
        written = {path.name for path in folder.iterdir()} | {runtime.SETTINGS_FILE}
        settings = {
            "sensitivity": dict(self.sensitivity),
            "new_share": detector.new_share,
            "time_zero": self.model.time_zero,
            **detector.names.to_json(),
            "files": sorted(written),
        }
        files.write_json(folder / runtime.SETTINGS_FILE, settings)
        return _checked_difference(spec, weights, folder)


def _write_image_model(spec: VitSpec, weights: Tensors, path: Path) -> None:
    from rcore_jax.exchange.timeline_twin import AppearanceTwin

    twin = AppearanceTwin(spec, weights).requires_grad_(False)
    picture_shape = spec.resolution, spec.resolution, 3
    onnx_graph.write_module(twin, "pictures", picture_shape, ["appearance"], path)


def _checked_difference(spec: VitSpec, weights: Tensors, folder: Path) -> float:
    """Loads the written folder by its own code, and compares it with JAX on seeded pictures.

    Only the image model can differ, since all that follows it is the same code as the run's.
    """
    shape = 3, spec.resolution, spec.resolution, 3
    pictures = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = np.asarray(jax.jit(Appearance(spec, Compute()).in_float32)(weights, pictures))
    exported = standalone.imported(folder).load().image_model.in_float32(pictures)
    form = "The timeline model"
    return parity.checked_difference(expected, exported, "appearance", form, _REMEDY)
