"""Writes `stored/v4/quick*`. Run it from a checkout of the release that wrote format 4:

PYTHONPATH=. python path/to/write_quick.py SCRATCH_FOLDER path/to/stored/v4
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

import rcore_jax
from tests import commands, conftest, model_folders

VIDEO = np.random.RandomState(0).randint(0, 256, (6, 18, 18, 3)).astype(np.uint8)
LIGHT = {
    "data.labels": "labels.csv",
    "data.cache": "cache",
    "data.resolution": 32,
    "model.video.pretrained": "siglip",
    "model.video.options.motion": "dinov2",
}
QUICK = LIGHT | {
    "model.video.options.action": "vjepa2",
    "model.video.options.sentences": "bert",
    "train.precision": "float32",
}
SMALL_HEAD = {"train.epochs": 2, "model.head.hidden": 4, "model.head.width": 4}
RUNS = {
    "quick": ("quick", QUICK),
    "quick_light": ("quick:light", LIGHT | {"model.head.options.unseen_bias": -1.0}),
    "quick_rcore": ("quick:rcore", QUICK | SMALL_HEAD),
}
KEPT = "config.json", "vocabulary.json", "trainable.safetensors"


def write_inputs():
    model_folders.SIZES.update(hidden_size=16, num_hidden_layers=1)
    conftest.write_small_set(Path())
    for name in "siglip", "dinov2", "vjepa2", "bert":
        Path(name).mkdir()
        getattr(model_folders, f"write_{name}")(Path(name))


def write_run(name, out):
    config, fields = RUNS[name]
    commands.call(*commands.training(Path(name), fields, config))
    kept = list(KEPT)
    (out / "run").mkdir(parents=True)
    # The towers of `quick_rcore` are those of `quick`.
    if name != "quick_rcore":
        kept += ["frozen.safetensors", "known_footage.safetensors", "metrics.json"]
        commands.call("export", f"--model={name}", f"--out={name}_export")
        (out / "export").mkdir()
        for file in "model.json", "model.safetensors":
            shutil.copy(Path(f"{name}_export", file), out / "export")
    for file in kept:
        shutil.copy(Path(name, file), out / "run")
    scores = rcore_jax.Predictor(name).scores(VIDEO)
    (out / "scores.json").write_text(json.dumps(scores.tolist()))


def write_cache(out):
    """Copies each block's entry for the first clip."""
    from input_pipeline import cache

    for entry in Path("cache").glob("per-clip/features-*/*/*.safetensors"):
        path, _ = cache.footage_of(entry)
        if Path(path).name == "1.mp4":
            store = out / "per-clip" / entry.parents[1].name
            store.mkdir(parents=True)
            shutil.copy(entry, store / "entry.safetensors")


if __name__ == "__main__":
    scratch, stored = (Path(argument).resolve() for argument in sys.argv[1:])
    scratch.mkdir()
    os.chdir(scratch)
    write_inputs()
    for name in RUNS:
        write_run(name, stored / name)
        if name == "quick":
            write_cache(stored / "quick/cache")
