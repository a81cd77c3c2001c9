"""The bias that each fold chooses within train, against trying every bias on the whole scores."""

import itertools

import numpy as np
import pytest

from rcore_jax.evaluation import fold_biases, score_files
from rcore_jax.evaluation.folds import pool
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.training.crossvalidation import made_folds
from tests import commands
from tests.evaluation.test_folds import LABELS


def answers(fold, scores, bias):
    """For each test clip: its id, its pair, whether that is seen, and the answer at this bias."""
    seen, truth = fold.vocabulary.seen.ravel(), fold.pair_indices("test")
    said = (scores + np.where(seen, 0, bias)).argmax(axis=1)
    return np.array([clip.id for clip in fold.split("test")]), truth, seen[truth], said


def best_bias(number, folds, scores):
    """Tries a bias between each two at which an answer changes, on one fold's training clips."""
    trained = [clip.id for clip in folds[number].split("train")]
    changes = set()
    for fold, own in zip(folds, scores, strict=True):
        seen = fold.vocabulary.seen.ravel()
        for clip, row in zip(fold.split("test"), own, strict=True):
            if clip.id in trained:
                changes.add(row[seen].max() - row[~seen].max())

    def harmonic_mean(bias):
        parts = [answers(fold, own, bias) for fold, own in zip(folds, scores, strict=True)]
        ids, truth, seen, said = map(np.concatenate, zip(*parts, strict=True))
        counts, right = np.isin(ids, trained), said == truth
        a, b = right[counts & seen].mean(), right[counts & ~seen].mean()
        return round(2 * a * b / (a + b), 9) if a + b else 0

    best = max((np.mean(ends) for ends in itertools.pairwise(sorted(changes))), key=harmonic_mean)
    return best if harmonic_mean(best) else 0


def shunning_scores(folds, seed):
    """A model that reads the pair, and has learnt never to name an unseen one."""
    rng = np.random.default_rng(seed)
    return [
        rng.normal(2 * np.eye(9)[fold.pair_indices("test")] + 9 * fold.vocabulary.seen.ravel())
        for fold in folds
    ]


def chosen(folds, scores):
    tests = [
        (score_files.evaluate(own, fold, "test"), fold.split("test"))
        for fold, own in zip(folds, scores, strict=True)
    ]
    return fold_biases.chosen_within_train(pool(tests, LABELS), [f.split("train") for f in folds])


@pytest.mark.parametrize("seed", range(3))
def test_each_fold_takes_the_best_bias_on_its_training_clips(seed):
    folds, _ = made_folds(LABELS, 3, seed, is_fit_cheap=False)
    scores = shunning_scores(folds, seed)
    biases = chosen(folds, scores)
    assert biases == pytest.approx([best_bias(number, folds, scores) for number in range(3)])
    assert biases == pytest.approx([9] * 3, abs=1.5)


def test_the_clips_that_a_fold_tests_have_no_say_in_its_bias():
    """Over all rounds, other folds test the same clips too."""
    folds, _ = made_folds(LABELS, 3, 0, is_fit_cheap=True)
    scores = shunning_scores(folds, 0)
    before = chosen(folds, scores)
    tested = [clip.id for clip in folds[0].split("test")]
    for fold, own in zip(folds, scores, strict=True):
        rows = np.isin([clip.id for clip in fold.split("test")], tested)
        own[rows] += 5 * fold.vocabulary.seen.ravel()
    after = chosen(folds, scores)
    assert after[0] == before[0]
    assert after[1] != before[1]


def test_folds_that_hold_out_no_pair_choose_none():
    _, plain = made_folds(LABELS, 3, 0, is_fit_cheap=True)
    assert chosen(plain, shunning_scores(plain, 0)) == [None] * 3


def test_a_trained_head_is_reported_at_those_biases(light_fields, tmp_path, monkeypatch, capsys):
    folds, scores, evaluate = [], [], Evaluator.evaluate

    def keeping_scores(evaluator, weights, split):
        kept = np.empty((len(evaluator.labels.split(split)), 3, 3), np.float32)
        assessment = evaluate(evaluator, weights, split, kept)
        folds.append(evaluator.labels)
        scores.append(kept.reshape(-1, 9).astype(float))
        return assessment

    monkeypatch.setattr(Evaluator, "evaluate", keeping_scores)
    # One step an epoch in every fold, so that they share one compiled program.
    small = {"train.epochs": 6, "train.batch_size": 32, "model.head.hidden": 16}
    flags = [f"--config.{name}={value}" for name, value in (light_fields | small).items()]
    commands.call(
        "crossvalidate", "--config=quick:light,c2c", "--folds=3", f"--out={tmp_path}", *flags
    )
    found = commands.metrics(tmp_path)["calibrated_in_train"]

    biases = [best_bias(number, folds, scores) for number in range(3)]
    assert any(biases)
    assert found["biases"] == pytest.approx(biases)
    parts = [answers(*each) for each in zip(folds, scores, biases, strict=True)]
    _, truth, seen, said = map(np.concatenate, zip(*parts, strict=True))
    assert found["seen"] == pytest.approx(100 * (said == truth)[seen].mean())
    assert found["unseen"] == pytest.approx(100 * (said == truth)[~seen].mean())

    # With one round of folds, each pair is unseen in one fold at most.
    differences = []
    for _, truth, seen, said in parts:
        for pair in np.unique(truth[~seen]):
            others = (truth % 3 == pair % 3) & (truth != pair)
            differences.append(np.mean(said[truth == pair] == pair) - np.mean(said[others] == pair))
    assert found["informedness"] == pytest.approx(100 * np.mean(differences))

    row = f"With a bias towards unseen pairs {found['seen']:.1f} {found['unseen']:.1f} "
    assert row in " ".join(capsys.readouterr().out.split())
    assert f"<td>{found['informedness']:z.0f} (" in (tmp_path / "report.html").read_text()
