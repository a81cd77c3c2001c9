"""Pooled folds, against counting clip by clip."""

import csv
import dataclasses

import numpy as np
import pytest

from input_pipeline.labels import Labels, read_labels
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.folds import pool
from rcore_jax.report.publishing import publish
from tests import commands

PAIRS = [(verb, object_) for verb in "abc" for object_ in "xyz"]
LABELS = read_labels(
    [
        {"path": f"{i}.mp4", "verb": v, "object": o, "recording": f"r{i % 30}"}
        for i, (v, o) in enumerate(PAIRS[:8] * 15 + PAIRS[:1] * 20)
    ]
)


def fold(number, skill):
    """A third of the pairs is held out, and a third of the recordings tests the others."""
    held_out = [PAIRS[3 * v + (v + number) % 3] for v in range(3)]
    clips = [
        dataclasses.replace(
            c,
            split="test"
            if (c.verb, c.object) in held_out or int(c.recording[1:]) % 3 == number
            else "train",
        )
        for c in LABELS.clips
    ]
    labels = Labels(LABELS.path, tuple(clips))
    truth = np.eye(9)[labels.pair_indices("test")]
    scores = np.random.default_rng(number).normal(skill * truth + labels.vocabulary.seen.ravel())
    return labels, scores


def cross_validate(folder, skill=2):
    folds = [fold(number, skill) for number in range(3)]
    parts = [(score_files.evaluate(s, labels, "test"), labels.split("test")) for labels, s in folds]
    origin = {"epoch": None, "seed": 0, "settings": {"skill": skill}}
    return folds, publish(folder, Assessment.of(pool(parts, LABELS)), None, LABELS, "test", origin)


def test_each_clip_is_judged_by_its_own_fold(tmp_path):
    folds, metrics = cross_validate(tmp_path)
    rows = [
        (number, labels.vocabulary.seen.flat[t], p == t, labels.vocabulary.seen.flat[p])
        for number, (labels, scores) in enumerate(folds)
        for t, p in zip(labels.pair_indices("test"), scores.argmax(axis=1), strict=True)
    ]
    number, seen, right, on_seen = map(np.array, zip(*rows, strict=True))
    assert metrics["clips"] == {"seen": seen.sum(), "unseen": len(LABELS.clips)}
    for name, group in ("seen", seen), ("unseen", ~seen):
        expected = 100 * right[group].mean()
        assert metrics["open_world"][name]["composition"] == pytest.approx(expected)
    assert metrics["shortcuts"]["fsp"] == pytest.approx(100 * on_seen[~seen & ~right].mean())
    assert (metrics["provenance"]["folds"], metrics["recordings"]["unseen"]) == (3, 30)
    written = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    assert [(int(r["fold"]), int(r["seen"])) for r in written] == [*zip(number, seen, strict=True)]


def test_names_count_every_test_and_mistakes_go_by_their_own_folds(tmp_path):
    folds, metrics = cross_validate(tmp_path, skill=0)
    tested = [clip.verb for labels, _ in folds for clip in labels.split("test")]
    assert [verb["clips"] for verb in metrics["names"]["verbs"]] == [*map(tested.count, "abc")]
    for failure in metrics["failures"]:
        verb, object_ = "abc".index(failure["verb"]), "xyz".index(failure["object"])
        (trained,) = [f.vocabulary for f, _ in folds if not f.vocabulary.seen[verb, object_]]
        for mistake in failure["predictions"]:
            counts = trained.train_counts[:, "xyz".index(mistake["object"])]
            usual = {"name": "abc"[counts.argmax()], "share": 100 * counts.max() / counts.sum()}
            assert mistake["usual_verb"] == pytest.approx(usual)


def test_cross_validations_can_be_compared(tmp_path, capsys):
    for name, skill in ("weak", 1), ("strong", 4):
        cross_validate(tmp_path / name, skill)
        (tmp_path / name / "config.json").write_text("{}")
    commands.call("compare", tmp_path / "weak", tmp_path / "strong", f"--out={tmp_path / 'out'}")
    assert "strong" in capsys.readouterr().out


def test_clips_out_of_order_are_refused():
    labels, scores = fold(0, 1)
    with pytest.raises(ValueError, match="other clips"):
        pool([(score_files.evaluate(scores, labels, "test"), labels.split("test")[::-1])], LABELS)
