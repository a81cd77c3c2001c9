"""How `quick` chooses its size, and what a model of each size keeps."""

import json

import cv2
import numpy as np
import pytest

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.heads.closed_form import HeldOutAccuracy
from rcore_jax.probe.sizes import SIZES
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import sizing
from rcore_jax.training.fitting import Fitting
from tests import commands


@pytest.mark.parametrize(
    ("shares", "clips", "size", "tried", "reason"),
    [
        ((0.97, 1, 1), 237, "small", 1, "under 5%"),
        ((0.97, 1, 1), 40, "medium", 2, "3.0 points better than small on held-out clips, and it"),
        ((0.6, 0.6, 0.9), 200, "small", 2, "medium did no better"),
        ((0.3, 0.5, 0.4), 200, "medium", 3, "large did no better"),
        ((0.3, 0.5, 0.6), 200, "large", 3, "10.0 points better than medium"),
        ((0.3, 0.5), 200, "medium", 2, "--config=quick:large may"),
        ((0, 0), 0, "medium", 2, "too few"),
    ],
)
def test_it_goes_up_while_accuracy_can_rise_and_does(shares, clips, size, tried, reason):
    asked = []

    def accuracy_at(size):
        asked.append(size)
        return HeldOutAccuracy(shares[SIZES.index(size)], clips)

    choice = sizing.choose(SIZES[: len(shares)], accuracy_at)
    assert (choice.size.name, asked) == (size, list(SIZES[:tried]))
    assert reason in sizing.as_text(choice)


@pytest.mark.parametrize(
    ("config", "has_accelerator", "expected"),
    [
        ("quick", False, "small medium"),
        ("quick", True, "small medium large"),
        ("quick:small", True, "small"),
        ("quick:light", True, "medium"),
    ],
)
def test_only_an_accelerator_tries_the_largest(small_set, config, has_accelerator, expected):
    labels = read_labels(small_set).all_in("train")
    found = sizing.candidates(rcore_jax.load_config(config), labels, has_accelerator)
    assert [size.name for size in found] == expected.split()


@pytest.fixture(scope="module")
def easy_labels(tmp_path_factory):
    """Two plain classes, dark and bright, as 42 folders of two frames."""
    folder, rng = tmp_path_factory.mktemp("easy"), np.random.default_rng(0)
    rows = ["path,label"]
    for number in range(42):
        (folder / str(number)).mkdir()
        for frame in range(2):
            pixels = rng.integers(0, 40, (32, 32, 3), np.uint8) + 200 * (number % 2)
            cv2.imwrite(folder / f"{number}/{frame}.png", pixels)
        rows.append(f"{number},{'bright' if number % 2 else 'dark'}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def test_easy_classes_need_only_a_small_video_model(quick_fields, easy_labels, tmp_path, capsys):
    absent = {"model.video.pretrained": "./absent", "model.video.options.motion": "./absent"}
    fields = quick_fields | absent | {"data.labels": easy_labels, "model.video.size": "auto"}
    run = tmp_path / "run"
    commands.call(*commands.training(run, fields, "quick"))
    assert "It chose the size small" in capsys.readouterr().out
    assert commands.metrics(run)["shipped"]["accuracy"] == 100
    assert [tower["scope"] for tower in json.loads((run / "towers.json").read_text())] == [
        "video.action"
    ]
    assert commands.metrics(run)["provenance"]["settings"]["model.video.size"] == "auto"
    assert RunFolder(run).architecture.video.action.token_grid == (4, 1, 2)
    # An export is refused unless its PyTorch twin gives the same scores.
    commands.call("export", f"--model={run}", f"--out={tmp_path / 'export'}")
    frames = np.full((3, 20, 20, 3), 220, np.uint8)
    assert rcore_jax.Predictor(run).scores(frames).argmax() == 0


def test_each_fold_chooses_on_its_own_training_clips(
    quick_fields, easy_labels, tmp_path, monkeypatch
):
    def planted(self, encoded, labels):
        """The medium size is the better, but only by the first clip."""
        is_medium = encoded.config.model.video.size == "medium"
        has_first_clip = labels.clips[0] in labels.split("train")
        return HeldOutAccuracy(0.5 + 0.1 * (is_medium and has_first_clip), 40)

    sizes, fit = [], Fitting.fit

    def noting(self, encoded, labels):
        sizes.append((labels.clips[0].split, encoded.config.model.video.size))
        return fit(self, encoded, labels)

    monkeypatch.setattr(Fitting, "_accuracy", planted)
    monkeypatch.setattr(Fitting, "fit", noting)
    fields = quick_fields | {"data.labels": easy_labels, "model.video.size": "auto"}
    commands.call(*commands.training(tmp_path, fields, "quick"))
    assert sorted(sizes) == [("test", "small")] + [("train", "medium")] * 5
    assert commands.metrics(tmp_path)["shipped"]["accuracy"] == 100


@pytest.mark.parametrize("name", ["small", "medium", "large"])
def test_a_folder_may_be_fitted_again_at_any_size_but_with_no_other_change(name):
    automatic, fixed = rcore_jax.load_config("quick"), rcore_jax.load_config(f"quick:{name}")
    assert sizing.differ_only_in_size(fixed, automatic)
    assert sizing.differ_only_in_size(sizing.config_at(automatic, SIZES[0], False), fixed)
    assert not sizing.differ_only_in_size(rcore_jax.load_config("quick", {"seed": 1}), fixed)
    longer = rcore_jax.load_config("quick", {"data.frames": 25})
    assert not sizing.differ_only_in_size(fixed, longer)
