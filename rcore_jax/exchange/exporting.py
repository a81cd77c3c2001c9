"""A model folder as a folder that PyTorch users can take away."""

import importlib.metadata
import importlib.resources
import json
import math
from pathlib import Path
from typing import Any

import jinja2

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.evaluation import headline
from rcore_jax.exchange import bundle, layout
from rcore_jax.models import lora
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.report.verdict import skipped_notice, verdict
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.weights import authors
from rcore_jax.weights.files import import_torch, write_safetensors

FORMAT_VERSION = 2
METADATA_KEY = "rcore_jax"
_FILES = {"README.md", "best.pt", "model.json", "model.safetensors", "rcore_torch.py"}


def export(folder: Path, out: Path, best_pt: bool = False) -> None:
    run = RunFolder(folder)
    architecture, (trainable, _) = run.architecture, run.best_weights()
    _refuse_to_overwrite(out, best_pt)
    torch = import_torch("Writing best.pt") if best_pt else None
    weights, architecture = layout.with_lora_merged(trainable | run.frozen_weights(), architecture)
    state = layout.to_state_dict(weights, architecture) | run.imported_extras()
    description = _describe(run, architecture, {*map(lora.merged_into, trainable)})

    out.mkdir(parents=True, exist_ok=True)
    files.write_json(out / "model.json", description)
    # In the file too, so that it can be imported again without its folder.
    header = {
        name: description[name]
        for name in ("format_version", "architecture", "preprocessing", "verbs", "objects")
    }
    write_safetensors(
        out / "model.safetensors", state, {"format": "pt", METADATA_KEY: json.dumps(header)}
    )
    package = importlib.resources.files(__package__)
    files.write_text(out / "rcore_torch.py", bundle.source())
    card = jinja2.Template(
        (package / "model_card.md").read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True
    )
    files.write_text(out / "README.md", card.render(_card(run, description)))
    if torch:
        with files.atomic(out / "best.pt") as scratch:
            # Their checkpoints come from DistributedDataParallel, which adds the prefix.
            tensors = {
                f"module.{name}": torch.tensor(value).contiguous() for name, value in state.items()
            }
            torch.save({"state_dict": tensors}, scratch)


def _refuse_to_overwrite(out: Path, best_pt: bool) -> None:
    """Only an earlier export, whole or not, is written over."""
    present = {path.name for path in out.glob("[!.]*")} - {"__pycache__"}
    if present and not (
        present <= _FILES
        and "model.json" in present
        and "rcore_jax" in files.read_json(out / "model.json")
    ):
        raise UserError(f"{out} holds files that are not an earlier export. Choose another --out.")
    if "best.pt" in present and not best_pt:
        raise UserError(f"{out / 'best.pt'} would be out of date. Add --best_pt, or remove it.")


def _describe(run: RunFolder, architecture: Architecture, trainable: set[str]) -> dict[str, Any]:
    data = run.config.data
    return {
        "format_version": FORMAT_VERSION,
        "rcore_jax": importlib.metadata.version("rcore-jax"),
        "preprocessing": {
            "frames": data.frames,
            "short_side": data.short_side,
            "resolution": data.resolution,
        },
        "unseen_bias": run.unseen_bias(),
        "architecture": architecture.model_dump(),
        **run.vocabulary.to_json(),
        "trainable": [
            key.theirs[0] for key in authors.table(architecture) if key.ours in trainable
        ],
    }


def _card(run: RunFolder, description: dict[str, Any]) -> dict[str, Any]:
    metrics, architecture = run.metrics(), run.architecture
    return description | {
        "config": run.config,
        "imported": run.manifest.get("imported"),
        "weights": sum(map(math.prod, Recogniser(architecture).shapes().values())),
        "metrics": metrics,
        "skipped": metrics and skipped_notice(metrics),
        "verdict": metrics and verdict(metrics),
        "headline": {
            name: headline.number(headline.look_up(metrics or {}, path))
            for name, path in headline.PATHS.items()
        },
    }
