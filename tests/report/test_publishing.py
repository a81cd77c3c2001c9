"""A result's files: what they hold, and that they are replaced together."""

import csv
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.evaluation import results, score_files
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.report import publishing
from rcore_jax.report.summary import summary
from tests import commands

ROWS = [
    {"path": f"{split}{i}.mp4", "verb": "ab"[i % 2], "object": "xy"[i // 2], "split": split}
    for split, pairs in (("train", [0, 0, 1, 3]), ("test", [0, 1, 2]))
    for i in pairs
]
SCORES = np.array([[3.0, 1, 2, 0], [0, 5, -np.inf, -np.inf], [0, 0, 1, 2]])


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("as_probabilities", [False, True])
def test_probabilities_and_runners_up(tmp_path, as_probabilities):
    expected = scipy.special.softmax(2 * SCORES, axis=1)
    rcore_jax.score(ROWS, expected if as_probabilities else SCORES, out=tmp_path, scale=2)
    rows = table(tmp_path / "predictions.csv")
    assert ",".join(rows[0]).startswith("id,verb,object,seen,predicted_verb,predicted_object,corr")
    found = [[float(r[f"probability{n}"] or 0) for n in ("", "_2", "_3")] for r in rows]
    np.testing.assert_allclose(found, -np.sort(-expected)[:, :3], rtol=1e-3)
    labelled = [float(row["label_probability"]) for row in rows]
    np.testing.assert_allclose(labelled, expected[[0, 1, 2], [0, 2, 1]], rtol=1e-3)
    assert [rows[0][key] for key in ("verb_2", "object_2", "verb_3", "object_3")] == [*"bxay"]
    doubted = table(tmp_path / "labels_to_check.csv")
    assert [(row["id"], row["doubted"]) for row in doubted] == [
        (rows[1]["id"], "verb"),
        (rows[2]["id"], "verb"),
    ]


def test_the_training_split_without_val(tmp_path):
    labels = read_labels(ROWS)
    evaluation = score_files.evaluate(np.eye(4), labels, "train")
    metrics = publishing.publish(tmp_path, Assessment.of(evaluation), None, labels, "train", {})
    assert (metrics["clips"]["seen"], metrics["verdict"]["kind"]) == (4, "not_judged")
    assert sorted(contents(tmp_path)) == sorted(results.FILES)


def test_a_failure_at_any_rename_leaves_the_old_files(tmp_path, monkeypatch):
    rcore_jax.score(ROWS, SCORES[::-1], out=tmp_path)
    old, replace, calls = contents(tmp_path), Path.replace, []

    def failing(source, target):
        # What a kill at this moment would leave is part of one set.
        assert len({text == old[name] for name, text in contents(tmp_path).items()}) <= 1
        calls.append(source)
        if len(calls) == failure:
            raise OSError(28, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    for failure in range(1, 12):  # noqa: B007
        calls.clear()
        with pytest.raises(OSError, match="No space"):
            rcore_jax.score(ROWS, SCORES, out=tmp_path)
        assert contents(tmp_path) == old
        assert len(list(tmp_path.iterdir())) == len(old)


@pytest.mark.parametrize(
    ("weight", "cosine", "is_said"), [(1, 0.99, True), (1, 0.2, False), (0, 0.99, False)]
)
def test_a_run_in_which_torc_never_took_hold_says_so(small_run, weight, cosine, is_said):
    metrics = commands.metrics(small_run)
    assert metrics["provenance"]["settings"]["torc.weight"] == 1
    metrics["provenance"]["settings"]["torc.weight"] = weight
    metrics["temporal"]["reverse_cosine"] = cosine
    assert ("TORC has not taken hold" in summary(metrics)) == is_said
