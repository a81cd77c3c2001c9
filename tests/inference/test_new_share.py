"""The prior on unseen pairs, through every command and for both kinds of model."""

import csv
import json

import numpy as np
import pytest
import scipy.special
import torch

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.exchange import rcore_torch
from rcore_jax.runs.folder import RunFolder
from tests import commands
from tests.runs.test_stored_formats import VIDEO


def odds_of_unseen(run, **options):
    folder, scores = RunFolder(run), rcore_jax.Predictor(run, **options).scores(VIDEO)
    weights = scipy.special.softmax(folder.architecture.head.logit_scale * scores.astype(float))
    return weights[~folder.vocabulary.seen].sum() / weights[folder.vocabulary.seen].sum()


@pytest.fixture(params=["light_run", "small_run"])
def run(request):
    return request.getfixturevalue(request.param)


def test_a_share_multiplies_the_odds_of_unseen_pairs(run):
    even, rare = (odds_of_unseen(run, new_share=share) for share in (0.5, 0.2))
    assert rare / even == pytest.approx(0.25, rel=1e-3)
    # None of the 24 training clips is alone with its pair. Only `quick` ships with its estimate.
    shipped = 0.5 / 24.5 if RunFolder(run).config.model.head.kind == "ridge" else 1
    assert odds_of_unseen(run) / even == pytest.approx(shipped, rel=1e-3)


def test_a_share_of_0_names_only_trained_pairs(run, small_set, tmp_path, capsys):
    clip, flags = small_set.with_name("1.mp4"), (f"--model={run}", "--new_share=0")
    commands.call("predict", *flags, "--json", "--top_k=9", clip)
    (answer,) = json.loads(capsys.readouterr().out)
    assert [prediction["seen"] for prediction in answer["predictions"]] == [True] * 6
    unseen = next(c for c in read_labels(small_set).clips if c.id == "14.mp4").source.path
    commands.call("timeline", *flags, "--json", "--keep_idle", unseen)
    assert {s["seen"] for s in json.loads(capsys.readouterr().out)[0]["segments"]} == {True}

    commands.call("evaluate", *flags, f"--out={tmp_path}")
    metrics, own = commands.metrics(tmp_path), commands.metrics(run)
    assert metrics["shortcuts"]["fsp_of_all_unseen"] == 100
    assert metrics["at_even_share"]["open_world"] == own["open_world"]
    assert (metrics["verdict"], metrics["calibrated"]) == (own["verdict"], own["calibrated"])
    assert metrics["shipped"]["accuracy"] == pytest.approx(
        metrics["open_world"]["seen"]["composition"]
    )


@pytest.mark.parametrize("share", [0, 0.7])
def test_an_export_and_its_import_keep_the_share(light_run, small_set, tmp_path, share):
    out, expected = (
        tmp_path / "export",
        rcore_jax.Predictor(light_run, new_share=share).scores(VIDEO),
    )
    commands.call(
        "export",
        f"--model={light_run}",
        f"--out={out}",
        f"--new_share={share}",
        *["--onnx"] * (not share),
    )
    module = rcore_torch.load(out)
    scores = module(module.preprocess(torch.tensor(VIDEO))[None])["pair"][0].detach()
    np.testing.assert_allclose(scores, expected, 0, 1e-4)
    assert "another prior on unseen pairs" in (out / "README.md").read_text()
    back = tmp_path / "back"
    commands.call("import", out / "model.safetensors", f"--labels={small_set}", f"--out={back}")
    np.testing.assert_allclose(rcore_jax.Predictor(back).scores(VIDEO), expected, 0, 1e-4)
    assert odds_of_unseen(back, new_share=0.5) == pytest.approx(
        odds_of_unseen(light_run, new_share=0.5), rel=1e-3
    )


def test_the_option_ships_a_share_and_leaves_the_verdict(light_run, light_fields, tmp_path):
    fields = light_fields | {"model.head.options.new_share": 0}
    commands.call(*commands.training(tmp_path, fields, "quick:light"))
    assert odds_of_unseen(tmp_path) == 0
    assert commands.metrics(tmp_path)["open_world"] == commands.metrics(light_run)["open_world"]
    with (tmp_path / "predictions.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["seen"] == "0"]
    assert all((r["shipped_verb"], r["shipped_object"]) != (r["verb"], r["object"]) for r in rows)
    scores = rcore_jax.Predictor(tmp_path, verbs=["grow", "wave"]).scores(VIDEO)
    assert np.isfinite(scores[1]).all()


def test_what_is_no_share_is_refused(light_run, light_fields, tmp_path):
    for share in 30, 1, -0.1, float("nan"), "half", True:
        with pytest.raises(rcore_jax.UserError, match="at least 0 and below 1"):
            rcore_jax.Predictor(light_run, new_share=share)
    with pytest.raises(rcore_jax.UserError, match="make none"):
        rcore_jax.Predictor(light_run, new_share=0, verbs=["move left"], objects=["green box"])
    option = "model.head.options"
    for fields, message in [
        ({f"{option}.new_share": 30}, "at least 0 and below 1"),
        ({f"{option}.new_shore": 0.1}, "The options are"),
    ]:
        assert message in commands.refusal(
            *commands.training(tmp_path, light_fields | fields, "quick:light")
        )
