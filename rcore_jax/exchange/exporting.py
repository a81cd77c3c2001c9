"""A model folder as a folder that users of PyTorch or ONNX can take away."""

import importlib.metadata
import importlib.util
import json
import logging
import math
from pathlib import Path
from typing import Any

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.core.prior import PairPrior
from rcore_jax.exchange import bundle, card, layout, onnx_graph, parity
from rcore_jax.layers import lora
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder
from rcore_jax.weights.files import import_torch, write_safetensors
from rcore_jax.weights.keys import Tensors

FORMAT_VERSION = 4
METADATA_KEY = "rcore_jax"
_FILES = (
    "model.json",
    "model.safetensors",
    "rcore_torch.py",
    "best.pt",
    onnx_graph.DATA_FILE,
    onnx_graph.FILE,
    "README.md",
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
_ONNX_HEADER = *_HEADER, "unseen_bias", "temperature"

log = logging.getLogger(__name__)


def export(
    folder: Path,
    out: Path,
    best_pt: bool = False,
    onnx: bool = False,
    new_share: float | None = None,
) -> dict[str, float]:
    """Writes the model in `folder` to `out`, whose earlier export stays if this one fails.

    `best_pt` and `onnx` add those files. `new_share` is the share of clips expected to show unseen
    pairs, if not the model's own. Returns how far the outputs of each form that could be run
    (PyTorch, ONNX) are from JAX's, on a seeded clip.
    """
    if onnx:
        onnx_graph.require_packages()
    run = RunFolder(folder)
    prior = run.prior.at(new_share)
    trained, (trainable, _) = run.architecture, run.best_weights()
    _refuse_to_overwrite(out, best_pt, onnx)
    torch = import_torch("Writing best.pt") if best_pt else None
    source, weights = bundle.source(_twins(run)), trainable | run.frozen_weights()
    merged, architecture = layout.with_lora_merged(weights, trained)
    state = layout.to_state_dict(merged, architecture) | run.imported_extras()
    description = _describe(run, architecture, {*map(lora.merged_into, trainable)}, prior)

    differences = {}
    with files.staged(out, obsolete=_FILES) as stage:
        if importlib.util.find_spec("torch"):
            twin = parity.load_twin(source, description, state)
            expected = parity.Probe.of(Recogniser(trained), weights, description)
            differences["the PyTorch module"] = parity.check_twin(twin, expected)
            if onnx:
                log.info("Tracing the model for ONNX.")
                header = _header(description, _ONNX_HEADER)
                differences["the ONNX file"] = onnx_graph.write(twin, expected, header, stage)
        else:
            log.warning("PyTorch is not installed, so the module was not compared with JAX.")
        onnx_files = {path.name for path in stage.iterdir()}
        files.write_text(stage / "README.md", card.render(run, description, onnx_files))
        files.write_json(stage / "model.json", description)
        header = {"format": "pt"} | _header(description, _HEADER)
        write_safetensors(stage / "model.safetensors", state, header)
        files.write_text(stage / "rcore_torch.py", source)
        if torch:
            _write_best_pt(torch, state, stage / "best.pt")
    return differences


def _header(description: dict[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    return {METADATA_KEY: json.dumps({name: description[name] for name in names})}


def _write_best_pt(torch: Any, state: Tensors, path: Path) -> None:
    # Their checkpoints come from DistributedDataParallel, which adds the prefix.
    tensors = {f"module.{name}": torch.tensor(value).contiguous() for name, value in state.items()}
    with files.atomic(path) as scratch:
        torch.save({"state_dict": tensors}, scratch)


def _twins(run: RunFolder) -> list[Path]:
    parts: dict[str, Any] = {
        "tower": run.architecture.video.tower,
        "head": run.architecture.head_class,
    }
    twins = []
    for kind, name in (plugin.split(".") for plugin in run.manifest.plugins):
        if kind in parts:
            if not (twin := parts[kind].twin):
                raise UserError(
                    f"The {kind} {name!r} has no PyTorch twin. Write one, and give its file as "
                    f"register_{kind}({name!r}, twin=FILE)."
                )
            twins.append(twin)
    return twins


def _refuse_to_overwrite(out: Path, best_pt: bool, onnx: bool) -> None:
    """Only an earlier export, whole or not, is written over."""
    if out.is_file():
        raise UserError(f"{out} is a file, but an export is a folder. Choose another --out.")
    files.recover(out)
    present = {path.name for path in out.glob("[!.]*")} - {"__pycache__"}
    if present and not (
        present <= {*_FILES}
        and "model.json" in present
        and "rcore_jax" in files.read_json(out / "model.json")
    ):
        raise UserError(f"{out} holds files that are not an earlier export. Choose another --out.")
    for file, flag, is_given in ("best.pt", "best_pt", best_pt), (onnx_graph.FILE, "onnx", onnx):
        if file in present and not is_given:
            raise UserError(f"{out / file} would be out of date. Add --{flag}, or remove it.")


def _describe(
    run: RunFolder, architecture: Architecture, trainable: set[str], prior: PairPrior
) -> dict[str, Any]:
    data, tuned = run.config.data, stored_results.unseen_bias(run)
    # The bias was tuned on the head's own scores, to which the export adds the prior's.
    added = prior.bias(architecture.head.logit_scale)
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
        "unseen_bias": None if tuned is None or math.isinf(added) else tuned - added,
        "temperature": stored_results.temperature(run),
        "architecture": architecture.model_dump(),
        **run.vocabulary.to_json(),
        "trainable": [
            key.theirs[0] for key in layout.key_table(architecture) if key.ours in trainable
        ],
    }
