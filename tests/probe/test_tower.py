"""What the change tower reads from planted tokens, and what occlusion finds."""

import jax
import numpy as np
import pytest

from input_pipeline.labels import read_labels
from rcore_jax.inference import inputs, occlusion
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.probe.change_tower import StillTokens
from rcore_jax.runs.folder import RunFolder


def opened(folder):
    run = RunFolder(folder)
    return Recogniser(run.architecture), run.best_weights()[0] | run.frozen_weights()


def test_it_finds_the_patch_that_moved_and_reverses_with_the_clip(light_run):
    model, weights = opened(light_run)
    patches = np.tile(np.eye(16, 32, dtype=np.float32), (1, 3, 1, 1))
    thing = np.eye(32)[20]
    patches[0, 0, 5], patches[0, 1, 9], patches[0, 2, 6] = thing, thing, thing
    looks = np.random.default_rng(0).standard_normal((1, 3, 16, 32), np.float32)

    @jax.jit
    def blocks_of(patches, looks):
        return model.run_tower(weights, "video", "per_clip", StillTokens(patches, looks))

    blocks = blocks_of(patches, looks)
    np.testing.assert_allclose(blocks["patches"][0, 0], (thing + np.eye(32)[6]) / 2, 0, 1e-3)
    assert blocks["second_difference"][0, 1, 9] < -0.5
    down, right = blocks["flow"].reshape(16, 2).sum(axis=0)
    assert right > 10 * abs(down)
    backwards = blocks_of(patches[:, ::-1], looks[:, ::-1])
    for name, features in model.edit_steps(blocks, lambda steps: steps[:, ::-1]).items():
        np.testing.assert_allclose(features, backwards[name], 0, 1e-5, err_msg=name)


def test_a_regions_heat_is_what_hiding_it_costs(small_run, small_set):
    model, weights = opened(small_run)
    first, config = read_labels(small_set).clips[0], RunFolder(small_run).config
    found = occlusion.Explainer(inputs.of(config.data, config.train))(model, weights, first, 4)
    clips = np.repeat(found.frames[None], 17, axis=0)
    for clip, (row, column) in zip(clips[1:], np.ndindex(4, 4), strict=True):
        clip[:, 4 * row : 4 * row + 4, 4 * column : 4 * column + 4] = found.frames.mean(
            axis=(0, 1, 2)
        )
    logits = 14 * np.asarray(jax.jit(model.forward)(weights, clips).pair, np.float64)
    object_ = np.exp(logits).sum(axis=1)[:, 4 % 3] / np.exp(logits).sum(axis=(1, 2))
    expected, ours = np.log(object_[0] / object_[1:]).clip(0), found.object.sum(axis=0).ravel()
    assert ours / ours.max() == pytest.approx(expected / expected.max(), abs=0.01)
