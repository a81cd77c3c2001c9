"""The scarcest pairs, the labels to check, and each name's precision and recall."""

import itertools

import numpy as np
import pytest

import rcore_jax
from input_pipeline.labels import read_labels
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation import label_checks, score_files
from rcore_jax.evaluation.folds import pool
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.scarce_pairs import scarce_pairs
from tests.reference import DATA

LABELS = read_labels(DATA / "scores")


def test_only_filmed_pairs_with_few_clips_are_listed():
    counts = np.array([[30, 0, 0], [9, 10, 0], [0, 0, 2]])
    found = scarce_pairs(Vocabulary(("close", "open", "pour"), ("door", "drawer", "water"), counts))
    assert [(p["verb"], p["object"], p["train_clips"], p["clips"]) for p in found] == [
        ("pour", "water", 2, 8),
        ("open", "door", 9, 1),
    ]


def test_the_scarce_pairs_that_are_listed_are_those_with_errors_and_common_names():
    counts = np.ones((4, 5), int)
    counts[2, 3], counts[3, 4] = 50, 7
    vocabulary = Vocabulary(tuple("abcd"), tuple("vwxyz"), counts)
    outcomes = Outcomes.of(np.array([0, 0, 0, 0]), np.array([19, 19, 16, 0]), vocabulary)
    found = [
        (pair["verb"] + pair["object"], pair["errors"], pair["tested_clips"])
        for pair in scarce_pairs(vocabulary, outcomes)
    ]
    assert found[:4] == [("dz", 2, 2), ("dw", 1, 1), ("dy", 0, 0), ("cz", 0, 0)]


def test_flipped_labels_come_first_and_each_clip_once():
    rng, pairs = np.random.default_rng(0), list(itertools.product("abcd", "wxyz"))
    truth, flipped = np.arange(16).repeat(10), np.arange(0, 160, 20)
    given_ = truth.copy()
    given_[flipped] = (truth[flipped] + 4) % 16
    labels = read_labels(
        [
            {"path": f"{split}{i}.mp4", "verb": pairs[p][0], "object": pairs[p][1], "split": split}
            for split in ("train", "test")
            for i, p in enumerate(given_)
        ]
    )
    folds = [
        (
            score_files.evaluate(rng.normal(4 * np.eye(16)[truth]), labels, "test"),
            labels.split("test"),
        )
        for _ in range(2)
    ]
    pooled = pool(folds, labels)
    doubts = label_checks.doubts(pooled, pooled.clips(labels, "test"), labels)
    assert sorted(doubt.index % 160 for doubt in doubts) == flipped.tolist()
    assert {doubt.part for doubt in doubts} == {"verb"}


def test_a_held_out_pair_that_fails_whole_is_doubted_last():
    pairs = {"train": ["ax", "by"], "test": ["ay"] * 5 + ["ax", "bx"]}
    labels = read_labels(
        [
            {"path": f"{split}{i}.mp4", "verb": verb, "object": object_, "split": split}
            for split, own in pairs.items()
            for i, (verb, object_) in enumerate(own)
        ]
    )
    sureness = np.array([9] * 5 + [1, 2])[:, None]
    evaluation = score_files.evaluate(sureness * np.eye(4)[3], labels, "test")
    doubts = label_checks.doubts(evaluation, labels.split("test"), labels)
    assert [doubt.index for doubt in doubts] == [6, 5, 0, 1, 2, 3, 4]
    assert [doubt.is_systematic for doubt in doubts] == [False] * 2 + [True] * 5


def test_a_shortcut_is_not_taken_for_a_wrong_label():
    """The only clip of an unseen pair, called by its object's usual verb."""
    rows = [("ax", "train"), ("by", "train"), ("ay", "test")]
    labels = read_labels(
        [{"path": f"{v}{o}.mp4", "verb": v, "object": o, "split": s} for (v, o), s in rows]
    )
    evaluation = score_files.evaluate(9 * np.eye(4)[[3]], labels, "test")
    for reads_unseen in True, False:
        (doubt,) = label_checks.doubts(evaluation, labels.split("test"), labels, reads_unseen)
        assert doubt.is_systematic != reads_unseen


def test_precision_and_recall_by_counting():
    scores = np.load(DATA / "scores/test_scores.npy").reshape(438, -1)
    said = [LABELS.vocabulary.names(pair) for pair in scores.argmax(axis=1)]
    truth = [(clip.verb, clip.object) for clip in LABELS.split("test")]
    found = rcore_jax.score(DATA / "scores", scores)["names"]
    for part, kind in enumerate(("verbs", "objects")):
        for row in found[kind]:
            is_, called = ([p[part] == row["name"] for p in pairs] for pairs in (truth, said))
            hits = 100 * np.logical_and(is_, called).sum()
            assert row["recall"] == (pytest.approx(hits / sum(is_)) if any(is_) else None)
            assert row["precision"] == (pytest.approx(hits / sum(called)) if any(called) else None)
