"""The tower and the dataset of `docs/extending.md`, run as the page prints them."""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.runs.folder import RunFolder

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()


def test_the_documented_tower_trains_on_the_documented_dataset(small_set, small_fields, tmp_path):
    for heading in "A tower", "A dataset":
        code = re.search(rf"### {heading}\n\n```python(.*?)```", PAGE, re.DOTALL)[1]
        exec(code, {"__name__": "extending"})
    for number, clip in enumerate(read_labels(small_set).clips):
        link = tmp_path / "clips" / clip.split / f"{clip.verb}_{clip.object}_{number}.mp4"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(clip.source.path)
    kernel = np.random.default_rng(0).normal(0, 0.1, (5, 5, 3, 8)).astype(np.float32)
    pretrained = {"video.Conv_0.kernel": kernel, "video.Conv_0.bias": np.ones(8, np.float32)}
    safetensors.numpy.save_file(pretrained, tmp_path / "tower.safetensors")

    fields = small_fields | {
        "data.labels": None,
        "data.dataset": "workshop",
        "data.options.folder": str(tmp_path / "clips"),
        "model.video.kind": "convolutional",
        "model.video.pretrained": str(tmp_path / "tower.safetensors"),
        "model.video.frozen": True,
        "model.video.options.width": 8,
        "train.epochs": 1,
    }
    metrics = rcore_jax.train(rcore_jax.load_config("demo:c2c", fields), tmp_path / "run")
    assert metrics["clips"] == {"seen": 12, "unseen": 6}
    np.testing.assert_equal(RunFolder(tmp_path / "run").frozen_weights(), pretrained)
