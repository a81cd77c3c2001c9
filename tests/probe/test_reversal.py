"""Clips played backwards: which are chosen, their features, and what they teach."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline import video
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from rcore_jax.inference import features
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.probe import regression, reversal, selection
from rcore_jax.probe.problem import Component, Problem, Reversed
from rcore_jax.runs.folder import RunFolder
from tests import commands

VERBS = "close", "Load", "open", "sitdown", "standup", "stir"


@pytest.mark.parametrize(
    ("named", "reads_names", "expected"),
    [
        ("", True, [2, -1, 0, -1, -1, -1]),
        (" Sitdown : standup, ", True, [2, -1, 0, 4, 3, -1]),
        ("sitdown:standup,standup:sitdown,stir:stir", False, [-1, -1, -1, 4, 3, 5]),
        ("load:open", True, [-1, 2, 1, -1, -1, -1]),
    ],
)
def test_named_opposites_win_over_those_that_are_found(named, reads_names, expected):
    assert reversal.opposites(VERBS, named, reads_names).tolist() == expected


@pytest.mark.parametrize(
    ("named", "cause"),
    [("open", "one colon"), ("open:shut", "'shut'"), ("open:close,open:stir", "two opposites")],
)
def test_miswritten_opposites_are_refused(named, cause):
    with pytest.raises(UserError, match=cause):
        reversal.opposites(VERBS, named, reads_names=True)


def test_they_are_refused_before_any_tower_is_opened(light_fields, tmp_path):
    fields = {"model.head.options.opposites": "grow:fade", "model.video.pretrained": "./absent"}
    words = commands.training(tmp_path, light_fields | fields, "quick:light")
    assert "'fade'" in commands.refusal(*words)


@given(st.lists(st.sampled_from(VERBS[:3]), min_size=1, max_size=60), st.data())
def test_a_changed_label_brings_at_most_two_new_clips_to_reverse(verbs, data):
    clips = [Clip(str(i), verb, "door", Source(Path(str(i))), None) for i, verb in enumerate(verbs)]
    opposite = reversal.opposites(VERBS, "", reads_names=True)
    before = reversal.clips_to_reverse(clips, VERBS, opposite)
    assert len(before) == min(verbs.count("open"), 8) + min(verbs.count("close"), 8)
    row = data.draw(st.integers(0, len(clips) - 1))
    clips[row] = dataclasses.replace(clips[row], verb="open")
    after = reversal.clips_to_reverse(clips[::-1], VERBS, opposite)
    assert len({clip.id for clip in after} - {clip.id for clip in before}) <= 2


def test_the_features_are_those_of_the_reversed_frames(quick_run, small_set):
    run, clip = RunFolder(quick_run), read_labels(small_set).clips[0]
    architecture, weights = run.towers()
    settings = run.config.data, run.config.train
    records, _ = features.cached(architecture, weights, [clip], *settings)
    forwards = records.by_source()
    found = features.cached_backwards(architecture, weights, forwards, *settings)[clip.source]
    frames = video.read_clip(clip.source, run.config.data)[None, ::-1]
    expected = features.encoder(Recogniser(architecture))(dict(weights), frames)
    for name, entry in expected.items():
        np.testing.assert_allclose(found[name], entry["block"][0], 0, 1e-5, err_msg=name)
    assert np.abs(found["action"] - forwards[clip.source]["action"]).max() > 1e-3


def test_a_pair_that_only_reversed_clips_show_stays_unseen(quick_run, small_set):
    run = RunFolder(quick_run)
    assert len(list(Path(run.config.data.cache).glob("per-clip/backwards-*/*/*"))) >= 4 * 16
    assert "backwards" in commands.metrics(quick_run)["provenance"]["choices"][0]
    assert run.vocabulary.train_counts.sum() == len(run.embeddings()) == 24
    assert (~run.vocabulary.seen).sum() == 3


@pytest.mark.parametrize("are_true", [True, False])
def test_reversed_clips_count_only_if_they_tell_of_held_out_ones(are_true):
    """Each object opens along a direction of its own, so only reversal shows how it closes."""
    rng = np.random.default_rng(0)
    objects, verbs = np.divmod(np.arange(96) % 12, 2)
    looks, moves = rng.normal(size=(2, 6, 200))
    signs = 1 - 2 * verbs[:, None]
    x, backwards = (
        looks[objects] + way * signs * moves[objects] + rng.normal(size=(96, 200))
        for way in (1, -1 if are_true else 1)
    )
    everything = np.ones(200)
    problem = Problem(
        x,
        Component(verbs, everything, np.zeros((200, 2))),
        Component(objects, everything, np.zeros((200, 6))),
        np.zeros((6, 1)),
        opposites=np.array([1, 0]),
        reversed=Reversed(backwards, np.arange(96)),
    )
    clips = [
        Clip(str(i), str(verb), str(object_), Source(Path(str(i))), None)
        for i, (verb, object_) in enumerate(zip(verbs, objects, strict=True))
    ]
    chosen = selection.choose(problem, clips, seed=0)
    assert chosen.verb_both_ways > 3 if are_true else chosen.verb_both_ways < 1
    if are_true:
        is_unseen = (objects == 0) & (verbs == 1)
        solution = regression.solve(problem.only(~is_unseen), chosen)
        assert solution.verb(x[is_unseen]).argmax(axis=1).mean() > 0.8
