"""A model folder as a folder that users of PyTorch or ONNX can take away."""

import importlib.metadata
import importlib.util
import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline import files
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.core.prior import PairPrior
from rcore_jax.exchange import (
    bundle,
    card,
    int8_check,
    layout,
    onnx_graph,
    onnx_int8,
    parity,
    timeline_export,
)
from rcore_jax.exchange.timeline_export import TimelineExport
from rcore_jax.layers import lora
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.migrations import FORMAT_VERSION
from rcore_jax.weights.files import import_torch, write_safetensors
from rcore_jax.weights.keys import Tensors

METADATA_KEY = "rcore_jax"
_FILES = (
    "model.json",
    "model.safetensors",
    "rcore_torch.py",
    "best.pt",
    onnx_graph.DATA_FILE,
    onnx_graph.FILE,
    onnx_int8.DATA_FILE,
    onnx_int8.FILE,
    "README.md",
    timeline_export.FOLDER,
)
# What each file of weights says of itself, so that it can be used without its folder.
_HEADER = (
    "format_version",
    "architecture",
    "preprocessing",
    "verbs",
    "objects",
    "plugins",
    "train_counts",
    "prior",
)
_ONNX_HEADER = (*_HEADER, "unseen_bias", "temperature")

log = logging.getLogger(__name__)


class Exported(NamedTuple):
    """What an export has to tell its user.

    Attributes:
        differences: How far the outputs of each form that could be run are from JAX's, on a probe.
        timeline_absence: Why it has no timeline model. It is empty if there is one.
        int8_check: How its 8-bit file did on real clips. It is empty if there is no such file.
    """

    differences: dict[str, float]
    timeline_absence: str
    int8_check: str


def export(
    folder: Path,
    out: Path,
    best_pt: bool = False,
    onnx: bool = False,
    new_share: float | None = None,
    timeline: bool = True,
    sensitivity: Mapping[str, float] | None = None,
    int8: bool = False,
    labels: Labels | None = None,
) -> Exported:
    """Writes the model in `folder` to `out`, whose earlier export stays if this one fails.

    `best_pt` and `onnx` add those files. `new_share` is the share of clips expected to show unseen
    pairs, if not the model's own. With `timeline`, any frame model is included, at `sensitivity`.
    `int8` adds both ONNX files, and checks the 8-bit one on `labels`, or else on the run's own.
    """
    onnx = onnx or int8
    if onnx:
        onnx_graph.require_packages()
    run = RunFolder(folder)
    prior = run.prior.at(new_share)
    trainable = run.best_weights().trainable
    its_timeline = TimelineExport.of(run, timeline, new_share, sensitivity or {})
    _refuse_to_overwrite(out, best_pt, onnx, int8)
    its_timeline.refuse_to_overwrite(out)
    if best_pt:
        import_torch("Writing best.pt")
    check_clips = int8_check.choose_clips(run, labels) if int8 else None
    source = bundle.source(_plugin_twins(run))
    weights = trainable | run.frozen_weights()
    merged, architecture = layout.with_lora_merged(weights, run.architecture)
    state = layout.to_state_dict(merged, architecture) | run.imported_extras()
    trainable_names = {lora.merged_into(name) for name in trainable}
    description = _describe(run, architecture, trainable_names, prior)

    differences = {}
    with files.staged(out, obsolete=_FILES) as stage:
        if importlib.util.find_spec("torch"):
            twin = parity.load_twin(source, description, state)
            expected = parity.Probe.of(Recogniser(run.architecture), weights, description)
            differences["the PyTorch module"] = parity.check_twin(twin, expected)
            if onnx:
                log.info("Tracing the model for ONNX.")
                header = _header(description, _ONNX_HEADER)
                differences["the ONNX file"] = onnx_graph.write(twin, expected, header, stage)
        else:
            log.warning("PyTorch is not installed, so the module was not compared with JAX.")
        onnx_files = {path.name for path in stage.iterdir()}
        int8_result = ""
        if check_clips:
            int8_result = onnx_int8.write(run, prior, check_clips, stage).describe()
        if its_timeline.model:
            log.info("Tracing the timeline model for ONNX.")
            differences["the timeline model"] = its_timeline.write(stage)
        text = card.render(run, description, onnx_files, its_timeline, int8_result)
        files.write_text(stage / "README.md", text)
        files.write_json(stage / "model.json", description)
        header = {"format": "pt"} | _header(description, _HEADER)
        write_safetensors(stage / "model.safetensors", state, header)
        files.write_text(stage / "rcore_torch.py", source)
        if best_pt:
            _write_best_pt(state, stage / "best.pt")
    return Exported(differences, its_timeline.absence, int8_result)


def _header(description: dict[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    """Returns a weights file's metadata: these entries of the description, as one JSON text."""
    return {METADATA_KEY: json.dumps({name: description[name] for name in names})}


def _write_best_pt(state: Tensors, path: Path) -> None:
    """Saves the state dict as the authors publish theirs."""
    import torch

    # Their checkpoints come from DistributedDataParallel, which adds the prefix.
    tensors = {f"module.{name}": torch.tensor(value).contiguous() for name, value in state.items()}
    with files.atomic(path) as scratch:
        torch.save({"state_dict": tensors}, scratch)


def _plugin_twins(run: RunFolder) -> list[Path]:
    """Returns the PyTorch files of the run's tower and head, where those are plug-ins."""
    twin_of = {"tower": run.architecture.video.tower.twin, "head": run.architecture.head_class.twin}
    twins = []
    for plugin in run.manifest.plugins:
        kind, name = plugin.split(".")
        if kind not in twin_of:
            continue
        twin = twin_of[kind]
        if twin is None:
            raise UserError(
                f"The {kind} {name!r} has no PyTorch twin. Write one, and give its file as "
                f"register_{kind}({name!r}, twin=FILE)."
            )
        twins.append(twin)
    return twins


def _refuse_to_overwrite(out: Path, best_pt: bool, onnx: bool, int8: bool) -> None:
    """Raises unless `out` is new, empty, or an earlier export whose every file will be renewed."""
    if out.is_file():
        raise UserError(f"{out} is a file, but an export is a folder. Choose another --out.")
    files.recover(out)
    present = {path.name for path in out.glob("[!.]*")} - {"__pycache__"}
    if present and not _is_an_export(out, present):
        raise UserError(f"{out} holds files that are not an earlier export. Choose another --out.")
    optional_files = [
        ("best.pt", "best_pt", best_pt),
        (onnx_int8.FILE, "int8", int8),
        (onnx_graph.FILE, "onnx", onnx),
    ]
    for file, flag, is_given in optional_files:
        if file in present and not is_given:
            raise UserError(f"{out / file} would be out of date. Add --{flag}, or remove it.")


def _is_an_export(folder: Path, present: set[str]) -> bool:
    """Says whether the files `present` in a folder are all an export's, with our `model.json`."""
    if not present.issubset(_FILES) or "model.json" not in present:
        return False
    return "rcore_jax" in files.read_json(folder / "model.json")


def _remaining_bias(run: RunFolder, prior: PairPrior) -> float | None:
    """Returns what to add to the export's scores of unseen pairs, to get the calibrated ones.

    The bias was tuned on the head's own scores, to which the export has added the prior's already.
    None if no bias was tuned, or if the prior rules unseen pairs out.
    """
    tuned = stored_results.unseen_bias(run)
    added = prior.bias(run.architecture.head.logit_scale)
    if tuned is None or math.isinf(added):
        return None
    return tuned - added


def _describe(
    run: RunFolder, architecture: Architecture, trainable: set[str], prior: PairPrior
) -> dict[str, Any]:
    """Returns the export's `model.json`. `trainable` names our weights that were trained."""
    data = run.config.data
    return {
        "format_version": FORMAT_VERSION,
        "rcore_jax": importlib.metadata.version("rcore-jax"),
        "preprocessing": {
            "frames": data.frames,
            "short_side": data.short_side,
            "resolution": data.resolution,
            "framing": data.framing,
        },
        "plugins": {
            name: {"source": Path(plugin.source).name, "digest": plugin.digest}
            for name, plugin in run.manifest.plugins.items()
        },
        "prior": vars(prior),
        "unseen_bias": _remaining_bias(run, prior),
        "temperature": stored_results.temperature(run),
        "architecture": architecture.model_dump(),
        **run.vocabulary.to_json(),
        "trainable": [
            key.theirs[0] for key in layout.key_table(architecture) if key.ours in trainable
        ],
    }
