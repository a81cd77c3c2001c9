import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _share_compilations(tmp_path_factory):
    """Commands that tests start compile the same few programs over and over."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("compilations"))


@pytest.fixture(scope="session")
def assets():
    """Real clips and annotations, whose licences keep them out of this repository."""
    folder = Path(os.environ.get("RCORE_TEST_ASSETS", Path(__file__).parents[2] / "shared"))
    if not (folder / "clips").is_dir():
        pytest.skip("needs third-party clips and labels: set RCORE_TEST_ASSETS to their folder")
    return folder


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    """The CSV of 3 verbs × 3 objects: 24 train, 9 val and 18 test clips, with 3 unseen pairs."""
    from input_pipeline.datasets import generated

    folder = tmp_path_factory.mktemp("small_set")
    rows = ["path,verb,object,split"]
    for i, verb in enumerate(["move left", "move right", "grow"]):
        for j, object_ in enumerate(["red ball", "green box", "blue cone"]):
            trained = {0: 6, 1: 2, 2: 0}[(i - j) % 3]
            for split in ["train"] * trained + ["val", "test", "test"]:
                name = f"{len(rows)}.mp4"
                frames = generated.render(verb, object_, np.random.default_rng(len(rows)))
                generated.write_video(folder / name, frames)
                rows.append(f"{name},{verb},{object_},{split}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.fixture(scope="session")
def small_fields(small_set):
    """Overrides that shrink the demo to three epochs of three steps, with every loss at work."""
    return {
        "data.labels": str(small_set),
        "data.cache": str(small_set.parent / "cache"),
        "data.frames": 4,
        "data.resolution": 16,
        "data.workers": 0,
        "model.video.scratch.patch": 8,
        "model.video.scratch.width": 16,
        "model.video.scratch.heads": 2,
        "model.head.hidden": 16,
        "train.epochs": 3,
        "train.batch_size": 8,
        "train.warmup_epochs": 1,
        "train.log_every_steps": 1,
        "train.checkpoint_every_steps": 2,
        "torc.start_epoch": 0,
        "torc.end_epoch": 2,
        "cpr.margin_loss.start_epoch": 1,
        "cpr.margin_loss.end_epoch": 1,
    }


@pytest.fixture(scope="session")
def small_run(small_fields, tmp_path_factory):
    """A finished run, made by the real command. Copy it before changing it."""
    from tests import commands

    workdir = tmp_path_factory.mktemp("small_run")
    commands.succeed(*commands.training(workdir, small_fields))
    return workdir
