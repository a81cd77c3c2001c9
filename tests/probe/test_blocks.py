"""What a run stores of its blocks, and what each costs in the cache."""

import json
import shutil

import numpy as np
import pytest
import torch

import rcore_jax
from input_pipeline.labels import read_labels
from input_pipeline.loading.feature_set import FeaturesInMemory
from rcore_jax.exchange import layout, rcore_torch
from rcore_jax.exchange.rcore_torch.probe_blocks import ProbeBlock
from rcore_jax.exchange.rcore_torch.registry import TWINS
from rcore_jax.inference import features
from rcore_jax.probe.blocks import BLOCKS, Block
from rcore_jax.probe.blocks.flow import Flow
from rcore_jax.runs.folder import RunFolder
from tests import commands
from tests.reference import DATA
from tests.runs.test_stored_formats import VIDEO


@pytest.fixture
def computed(monkeypatch):
    """The blocks that the towers were run for, once for each clip."""
    calls, extract = [], features._Extractor.__call__

    def counting(extractor, clips, stores):
        calls.extend([stores] * len(clips))
        return extract(extractor, clips, stores)

    monkeypatch.setattr(features._Extractor, "__call__", counting)
    return calls


def cached(run, clips, cache, **changes):
    architecture, weights = run.towers()
    spec, config = architecture.video.model_copy(update=changes), run.config
    config = config.model_copy(
        update={"data": config.data.model_copy(update={"cache": str(cache)})}
    )
    records, _ = features.cached(
        architecture.model_copy(update={"video": spec}), weights, clips, config.data, config.train
    )
    return FeaturesInMemory.of(list(records.by_source().values())).blocks


def test_a_changed_block_costs_only_itself(light_run, small_set, tmp_path, computed):
    run, clips = RunFolder(light_run), read_labels(small_set).clips[:2]
    *others, flow = run.architecture.video.blocks
    before = cached(run, clips, tmp_path)
    assert computed == [("focus", "scene", "patches", "second_difference", "flow")] * 2
    computed.clear()
    cached(run, clips, tmp_path, blocks=(*others, flow.model_copy(update={"share": 9})))
    assert not computed
    for changed in Flow(version=2), Flow(cells=2):
        after = cached(run, clips, tmp_path, blocks=(*others, changed))
    assert computed == [("flow",)] * 4
    assert (before.pop("flow").shape[-1], after.pop("flow").shape[-1]) == (32, 8)
    np.testing.assert_equal(after, before)


def test_features_that_format_4_cached_are_read_and_not_computed_again(
    small_set, tmp_path, computed
):
    run, clips = RunFolder(DATA / "stored/v4/quick/run"), read_labels(small_set).clips[:1]
    expected = cached(run, clips, tmp_path / "new")
    # An entry's name comes from its footage's path, so the stored ones are renamed for this clip.
    entry = next((tmp_path / "new").glob("*/features-*/*/*.safetensors"))
    for stored in (DATA / "stored/v4/quick/cache").glob("*/*/entry.safetensors"):
        place = tmp_path / "old/per-clip" / stored.parent.name / entry.parent.name
        place.mkdir(parents=True)
        shutil.copy(stored, place / entry.name)
    computed.clear()
    found = cached(run, clips, tmp_path / "old")
    assert not computed
    assert {name: features.shape[1:] for name, features in found.items()} == {
        "focus": (2, 16),
        "scene": (2, 16),
        "patches": (3, 16),
        "second_difference": (3, 16),
        "flow": (32,),
        "action": (3, 16),
        "classes": (3,),
    }
    for name, block in found.items():
        np.testing.assert_allclose(block, expected[name], 0, 1e-4, err_msg=name)


class Stillness(Block):
    kind: str = "stillness"
    share: float = 0.5

    def features(self, tokens):
        return tokens.stills.patches.mean(axis=(1, 2))


class StillnessTwin(ProbeBlock):
    def features(self, tokens):
        return tokens.stills.patches.mean(dim=(1, 2))


def test_a_new_block_is_one_function_and_its_twin(
    light_run, light_fields, small_set, tmp_path, monkeypatch, computed
):
    built_in = BLOCKS.built_in() | {"stillness": Stillness}
    monkeypatch.setattr(BLOCKS, "built_in", lambda: built_in)
    monkeypatch.setattr("rcore_jax.probe.spec.BLOCKS", built_in)
    monkeypatch.setitem(TWINS, ("block", "stillness"), StillnessTwin)
    commands.call(*commands.training(tmp_path / "run", light_fields, "quick:light"))
    assert set(computed) == {("stillness",)}

    run, clip = RunFolder(tmp_path / "run"), read_labels(small_set).clips[0]
    assert cached(run, [clip], run.config.data.cache)["stillness"].shape == (1, 32)
    weights = run.best_weights()[0] | run.frozen_weights()
    assert np.abs(weights["head.object.kernel"][-32:]).max() > 0.01

    # An export's file holds only the twins in the source, so this one is built in place.
    description = {
        "architecture": run.architecture.model_dump(),
        "verbs": run.vocabulary.verbs,
        "objects": run.vocabulary.objects,
        "preprocessing": {"frames": 3, "resolution": 32, "short_side": 32, "framing": "whole"},
    }
    twin = rcore_torch.Rcore(description).eval()
    state = layout.to_state_dict(weights, run.architecture)
    twin.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    scores = twin(twin.preprocess(torch.tensor(VIDEO))[None])["pair"][0].detach()
    expected = rcore_jax.Predictor(run.path, new_share=0.5).scores(VIDEO)
    np.testing.assert_allclose(scores, expected, 0, 1e-4)


def test_a_run_and_its_export_answer_by_the_constants_that_they_store(light_run, tmp_path):
    run = shutil.copytree(light_run, tmp_path / "run")
    manifest = json.loads((run / "config.json").read_text())
    video, scores = manifest["architecture"]["video"], [rcore_jax.Predictor(run).scores(VIDEO)]
    for fields, change in [
        (video["blocks"][3], {"share": 3}),
        (video["blocks"][5], {"sigma": 1, "temperature": 0.5}),
        (video, {"change_floor": 10}),
    ]:
        fields |= change
        (run / "config.json").write_text(json.dumps(manifest))
        scores.append(rcore_jax.Predictor(run).scores(VIDEO))
        assert np.abs(scores[-1] - scores[-2]).max() > 0.003, change
    # An export is refused unless its PyTorch twin gives the same scores.
    commands.call("export", f"--model={run}", f"--out={tmp_path / 'export'}")


def test_every_block_has_a_twin():
    assert BLOCKS.built_in().keys() == {kind for part, kind in TWINS if part == "block"}
