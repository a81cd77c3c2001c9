"""What a release stored must open in every later one. Never rewrite `data/stored`: add to it."""

import json
import shutil

import numpy as np
import pytest
import torch

import rcore_jax
from input_pipeline.errors import UserError
from rcore_jax.core.config import flatten
from rcore_jax.devices import Devices
from rcore_jax.exchange import rcore_torch
from rcore_jax.experiments.config_files import parse
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.migrations import FORMAT_VERSION
from rcore_jax.training import resuming
from tests import commands
from tests.data import write_unfinished
from tests.reference import DATA

VIDEO = np.random.RandomState(0).randint(0, 256, (6, 18, 18, 3)).astype(np.uint8)


@pytest.fixture(params=["v1", "v2", "v3", "v4"])
def stored(request):
    return DATA / "stored" / request.param


@pytest.fixture
def expected(stored):
    return json.loads((stored / "scores.json").read_text())


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored / "run", tmp_path / "run")


def test_a_run_predicts_from_its_weights_and_from_its_checkpoints(run, expected):
    np.testing.assert_allclose(rcore_jax.Predictor(run).scores(VIDEO), expected, 0, 1e-5)
    (run / "trainable.safetensors").unlink()
    np.testing.assert_allclose(rcore_jax.Predictor(run).scores(VIDEO), expected, 0, 1e-5)


def test_a_run_resumes_and_its_results_compare(run, stored, small_fields, capsys):
    commands.call("compare", run, f"--out={run.parent / 'compared'}")
    seen = commands.metrics(run)["open_world"]["seen"]["composition"]
    assert f"{seen:.1f}" in capsys.readouterr().out
    fields = json.loads((run / "config.json").read_text())["config"]
    place = {name: small_fields[name] for name in ("data.labels", "data.cache")}
    metrics = rcore_jax.train(rcore_jax.load_config("demo", flatten(fields) | place), run)
    assert metrics["provenance"]["epoch"] == commands.metrics(stored / "run")["provenance"]["epoch"]
    assert commands.history(run) == commands.history(stored / "run")


def test_an_export_loads_and_imports(stored, expected, small_set, tmp_path):
    module = rcore_torch.load(stored / "export")
    scores = module(module.preprocess(torch.tensor(VIDEO))[None])["pair"][0].detach()
    np.testing.assert_allclose(scores, expected, 0, 1e-5)
    commands.call(
        "import", stored / "export/model.safetensors", f"--labels={small_set}", f"--out={tmp_path}"
    )
    np.testing.assert_allclose(rcore_jax.Predictor(tmp_path).scores(VIDEO), expected, 0, 1e-5)


@pytest.mark.parametrize("name", write_unfinished.RUNS)
def test_an_unfinished_run_resumes_to_the_end_that_its_release_reached(name, tmp_path):
    stored, (config, fields) = DATA / "stored/v2/unfinished" / name, write_unfinished.RUNS[name]
    run = shutil.copytree(stored / "run", tmp_path / "run")
    fields = write_unfinished.FIELDS | fields | write_unfinished.write_clips(tmp_path)
    commands.call(*commands.training(run, fields, config))
    expected = json.loads((stored / "end.json").read_text())
    assert commands.history(run)[-1]["train"] == pytest.approx(expected, rel=1e-4, abs=1e-5)
    weights = commands.final_weights(run)
    for key, weight in np.load(stored / "end.npz").items():
        # A key's bias has no gradient but rounding, which Adam scales up.
        tolerance = 1e-3 if key.endswith("qkv_bias") else 1e-4
        np.testing.assert_allclose(weights.pop(key), weight, 0, tolerance, err_msg=key)
    assert not weights
    assert RunFolder(run).manifest.settings()["train.select"] == RunFolder(run).config.train.select


def test_a_run_of_version_1_keeps_its_exact_masks(tmp_path):
    run = RunFolder(DATA / "stored/v1/run")
    asked = parse(run.config.model_dump(), {"cpr.mixing.mask_resolution": 8})
    assert resuming.as_begun(asked, run).cpr.mixing.mask_resolution is None


def test_a_run_of_version_4_keeps_its_prior_and_its_label_set_over_the_whole_batch():
    run = RunFolder(DATA / "stored/v4/run")
    assert run.prior.new_share == 0.3
    asked = parse(run.config.model_dump(), {"cpr.group_size": 4})
    assert resuming.as_begun(asked, run).cpr.group_size is None


def test_a_migrated_manifest_is_stored_as_it_was_read(run):
    migrated = RunFolder(run).manifest
    migrated.write(run)
    assert json.loads((run / "config.json").read_text())["format_version"] == FORMAT_VERSION
    assert RunFolder(run).manifest == migrated


def test_a_damaged_manifest_is_refused_by_the_field(tmp_path):
    manifest = json.loads((DATA / "stored/v4/run/config.json").read_text())
    del manifest["labels_digest"]
    (tmp_path / "config.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=r"is damaged:\s.*labels_digest is missing"):
        rcore_jax.Predictor(tmp_path)


def test_an_earlier_run_of_custom_keeps_its_label_set_and_schedule(caplog):
    run = RunFolder(DATA / "stored/v2/unfinished/clip/run")
    today = {"cpr.label_space": "seen", "train.scale_schedule": True, "train.warmup_epochs": 0.3}
    asked = parse(run.config.model_dump(), today)
    assert resuming.as_begun(asked, run) == run.config
    assert "keeps cpr.label_space=expanded, train.warmup_epochs=" in caplog.text
    for typed in today | {"cpr.label_space": "all"}, {"cpr.label_space": "seen"}:
        asked = resuming.as_begun(parse(run.config.model_dump(), typed), run)
        with pytest.raises(UserError, match="label_space was 'expanded'"):
            resuming.continued(asked, run, Devices.first())


def test_a_light_run_and_its_export_keep_their_answers(
    light_fields, small_set, tmp_path, monkeypatch
):
    # The stored run's cache is a relative path.
    monkeypatch.chdir(tmp_path)
    stored = DATA / "stored/v3/quick"
    own, with_new_names = (
        json.loads((stored / f"{name}.json").read_text()) for name in ("scores", "new_names")
    )
    run = shutil.copytree(stored / "run", tmp_path / "run")
    np.testing.assert_allclose(rcore_jax.Predictor(run).scores(VIDEO), own, 0, 1e-4)
    module = rcore_torch.load(stored / "export")
    scores = module(module.preprocess(torch.tensor(VIDEO))[None])["pair"][0].detach()
    np.testing.assert_allclose(scores, own, 0, 1e-4)

    cache = f"--config.data.cache={light_fields['data.cache']}"
    out = tmp_path / "out"
    commands.call("evaluate", f"--model={run}", f"--labels={small_set}", f"--out={out}", cache)
    assert commands.metrics(out)["open_world"] == commands.metrics(run)["open_world"]

    manifest = (run / "config.json").read_text()
    siglip = json.dumps(light_fields["model.video.pretrained"])
    (run / "config.json").write_text(
        manifest.replace('"pretrained": "siglip"', f'"pretrained": {siglip}')
    )
    widened = rcore_jax.Predictor(run, verbs=["grow", "wave"], objects=["cup", "red ball"])
    np.testing.assert_allclose(widened.scores(VIDEO), with_new_names, 0, 1e-4)


def test_a_newer_format_is_refused(run):
    manifest = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(rcore_jax.UserError, match="Upgrade"):
        rcore_jax.Predictor(run)
