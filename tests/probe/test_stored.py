"""Runs and exports of `quick` in format 4 give the answers that their release gave."""

import json
import shutil

import numpy as np
import pytest
import torch

import rcore_jax
from rcore_jax.exchange import rcore_torch
from tests import commands
from tests.reference import DATA

STORED = DATA / "stored/v4"
VIDEO = np.random.RandomState(0).randint(0, 256, (6, 18, 18, 3)).astype(np.uint8)


def assert_answers_as_stored(scores, name, tolerance=1e-4):
    expected = json.loads((STORED / name / "scores.json").read_text())
    np.testing.assert_allclose(scores, expected, 0, tolerance)


@pytest.mark.parametrize("name", ["quick", "quick_light"])
def test_a_fitted_run_and_its_export_keep_their_answers(name, small_set, tmp_path):
    run = shutil.copytree(STORED / name / "run", tmp_path / "run")
    assert_answers_as_stored(rcore_jax.Predictor(run).scores(VIDEO), name)

    module = rcore_torch.load(STORED / name / "export")
    scores = module(module.preprocess(torch.tensor(VIDEO))[None])["pair"][0]
    assert_answers_as_stored(scores.detach(), name, tolerance=5e-4)

    exported, imported = STORED / name / "export/model.safetensors", tmp_path / "imported"
    commands.call("import", exported, f"--labels={small_set}", f"--out={imported}")
    assert_answers_as_stored(rcore_jax.Predictor(imported).scores(VIDEO), name)


def test_a_head_that_reads_time_keeps_its_answers_and_exports(tmp_path):
    run = shutil.copytree(STORED / "quick_rcore/run", tmp_path / "run")
    shutil.copy(STORED / "quick/run/frozen.safetensors", run)
    assert_answers_as_stored(rcore_jax.Predictor(run).scores(VIDEO), "quick_rcore")
    # An export is refused unless its PyTorch twin gives the same scores.
    commands.call("export", f"--model={run}", f"--out={tmp_path / 'export'}")


def test_shuffled_and_reversed_clips_are_answered_as_they_were(small_set, tmp_path):
    run = shutil.copytree(STORED / "quick_light/run", tmp_path / "run")
    out, cache = tmp_path / "out", f"--config.data.cache={tmp_path / 'cache'}"
    commands.call("evaluate", f"--model={run}", f"--labels={small_set}", f"--out={out}", cache)
    for part in "open_world", "temporal":
        assert commands.metrics(out)[part] == commands.metrics(run)[part]
