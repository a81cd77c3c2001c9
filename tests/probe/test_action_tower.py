"""`quick` with its video model: what it shares with `quick:light`, verbs' names, and precision."""

import json
import shutil

import jax
import numpy as np
import pytest

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax import devices
from rcore_jax.inference import features, inputs, occlusion
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.probe import names
from rcore_jax.runs.folder import RunFolder
from tests import commands
from tests.probe.test_blocks import cached
from tests.reference import DATA


@pytest.fixture
def clips(small_set):
    return read_labels(small_set).clips[:5]


def test_its_stills_are_those_of_quick_light(quick_run, light_run, clips, quick_fields):
    ours, light = (
        cached(RunFolder(run), clips, quick_fields["data.cache"]) for run in (quick_run, light_run)
    )
    assert ours.keys() - light.keys() == {"action", "action_tokens", "midway", "classes"}
    # A head that reads all blocks side by side needs them at like lengths.
    for name in "action", "action_tokens", "midway":
        assert np.linalg.norm(ours[name], axis=-1) == pytest.approx(1, abs=0.6), name
    for name, expected in light.items():
        np.testing.assert_allclose(ours[name], expected, 0, 1e-5, err_msg=name)


def test_batches_give_each_clip_its_own_features(
    quick_run, clips, quick_fields, tmp_path, monkeypatch
):
    expected = cached(RunFolder(quick_run), clips, quick_fields["data.cache"])
    monkeypatch.setattr(devices.Devices, "inference_batch_size", lambda *_: 3)
    for name, part in cached(RunFolder(quick_run), clips, tmp_path).items():
        np.testing.assert_allclose(part, expected[name], 0, 1e-5, err_msg=name)


def test_only_a_cpu_with_the_instructions_multiplies_in_bfloat16(quick_run, clips, monkeypatch):
    run, found = RunFolder(quick_run), {}
    config = rcore_jax.load_config(
        "quick", {"data.cache": run.config.data.cache, "data.resolution": 32}
    )
    for has_them in False, True:
        monkeypatch.setattr(devices, "cpu_multiplies_bfloat16", lambda: has_them)  # noqa: B023
        records, _ = features.cached(*run.towers(), clips, config.data, config.train)
        found[has_them] = records.evaluation_view(0)["action"]
    assert 1e-4 < np.abs(found[True] - found[False]).max() < 0.05

    cpu = devices.Devices.first()
    model = Recogniser(run.architecture, cpu.compute(config.train))
    weights, clip = (
        cpu.place_frozen(run.frozen_weights(), config.train),
        np.zeros((1, 9, 32, 32, 3), np.uint8),
    )
    text = jax.jit(model.tower_features).lower(weights, clip).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line and "bf16" in line]
    assert products
    assert all(line.count("xbf16>") == 2 and line.endswith("xf32>") for line in products)
    assert not cpu.compute(rcore_jax.load_config("quick:light").train).bfloat16_products


@pytest.mark.parametrize(
    ("verb", "phrase"),
    [
        ("Open", "open something"),
        ("take out", "take something out"),
        ("Putting [something] into [something]", "putting something into something"),
    ],
)
def test_verbs_are_worded_as_the_classes_are(verb, phrase):
    assert names.with_something(verb) == phrase


def test_a_verb_points_at_the_class_that_its_name_matches_and_a_code_at_none():
    spec = outline.architecture(rcore_jax.load_config("quick")).video
    meanings = {"pick something up": 7, "something 7": 7, "drop something": 3, "something 3": 3}

    def read(texts, model):
        return np.eye(10)[[meanings.get(text, 0) for text in texts]]

    directions = spec.verb_directions([*map(names.as_words, ["pick_up", "G12", "Drop"])], read)
    expected = np.zeros((174, 3))
    expected[7, 0] = expected[3, 2] = 1
    is_logit = spec.block_set.columns(lambda block: block.kind == "classes")
    np.testing.assert_allclose(directions[is_logit], expected, 0, 1e-6)
    assert not directions[~is_logit].any()


def test_an_explanation_hides_the_video_models_tokens_where_it_hides_the_stills(
    quick_run, clips, monkeypatch
):
    run = RunFolder(quick_run)
    model, weights = Recogniser(run.architecture), run.best_weights()[0] | run.frozen_weights()
    found = occlusion.Explainer(inputs.of(run.config.data, run.config.train))(
        model, weights, clips[0], 0
    )
    assert found.verb.shape == (9, 7, 7)
    monkeypatch.setattr(occlusion, "_occluded", None)
    again = occlusion.Explainer(inputs.of(run.config.data, run.config.train))(
        model, weights, clips[0], 0
    )
    np.testing.assert_equal(vars(again), vars(found))
    occluded = jax.jit(lambda w: model.run_tower(w, "video", "occluded", found.frames))(weights)
    whole, hidden = occluded["action"][:1], occluded["action"][1:]
    stored = cached(run, clips[:1], run.config.data.cache)["action"]
    np.testing.assert_allclose(whole, stored, 0, 1e-5)
    moved = np.abs(hidden - whole).max(axis=(1, 2)).reshape(7, 7) > 1e-5
    # The middles of 3 × 4 patches lie in these of the 7 × 7 regions.
    assert (moved == np.outer(np.isin(range(7), (1, 3, 5)), np.isin(range(7), (0, 2, 4, 6)))).all()


def test_a_released_run_is_fitted_again_with_its_own_towers(light_fields, tmp_path):
    run = shutil.copytree(DATA / "stored/v3/quick/run", tmp_path / "run")
    manifest = json.loads((run / "config.json").read_text())
    stored = manifest["config"]
    stored["data"]["labels"] = light_fields["data.labels"]
    stored["model"]["video"]["pretrained"] = light_fields["model.video.pretrained"]
    stored["model"]["video"]["options"]["motion"] = light_fields["model.video.options.motion"]
    (run / "config.json").write_text(json.dumps(manifest))
    for _ in range(2):
        commands.call(*commands.training(run, light_fields, "quick"))
        assert RunFolder(run).architecture.video.kind == "change"
    words = commands.training(run, light_fields | {"data.frames": 5}, "quick")
    assert "other settings" in commands.refusal(*words)
