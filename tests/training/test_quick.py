"""The quick model, cached features and cross-validation, through the commands."""

import csv
import json
import re
import shutil

import numpy as np
import PIL.Image
import pytest

import rcore_jax
from input_pipeline import video
from input_pipeline.clips import Source
from input_pipeline.labels import read_labels
from input_pipeline.video import transforms
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder
from tests import commands, numbered_videos


def table(path, small_set, change=lambda rows: rows, columns=("path", "verb", "object")):
    with small_set.open() as source:
        rows = change(
            [row | {"path": small_set.with_name(row["path"])} for row in csv.DictReader(source)]
        )
    with path.open("w") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return {"data.labels": path}


def predictions(run):
    with (run / "predictions.csv").open() as file:
        return list(csv.DictReader(file))


def crossvalidating(out, fields, config="quick"):
    return [
        "crossvalidate",
        f"--out={out}",
        f"--config={config}",
        *commands.training(out, fields)[3:],
    ]


def test_whole_frames_run_from_the_first_to_the_last(tmp_path):
    path = numbered_videos.write(tmp_path / "a.mp4", 42)
    frames = video.read_frames(Source(path), 3, 48, whole=True)
    assert (frames.shape, numbered_videos.indices(frames)) == ((3, 48, 48, 3), [0, 21, 41])
    assert [transforms.frame_indices(n, 3, True).tolist() for n in (1, 2)] == [[0, 0, 0], [0, 1, 1]]


def test_predict_gives_the_scores_that_were_evaluated(quick_run, small_set, tmp_path):
    commands.call("evaluate", f"--model={quick_run}", "--save_scores", f"--out={tmp_path}")
    assert commands.metrics(tmp_path) == commands.metrics(quick_run)
    predictor, clips = rcore_jax.Predictor(quick_run), read_labels(small_set).split("test")
    paths = [clip.source.path for clip in clips]
    np.testing.assert_allclose(
        [*map(predictor.scores, paths)], np.load(tmp_path / "test_scores.npy"), 0, 5e-4
    )
    assert predictor.predict_batch(paths[:3], 2) == [
        predictor.predict(path, 2) for path in paths[:3]
    ]
    commands.call(
        "evaluate", f"--model={quick_run}", "--split=train", f"--out={tmp_path / 'train'}"
    )
    assert commands.metrics(tmp_path / "train")["clips"] == {"seen": 24, "unseen": 0}


def test_a_table_with_no_split_is_cross_validated_and_a_new_label_costs_no_clip(
    quick_run, quick_fields, small_set, tmp_path, capsys
):
    run, path = tmp_path / "run", tmp_path / "clips.csv"
    commands.call(*commands.training(run, quick_fields | table(path, small_set), "quick"))
    told = capsys.readouterr()
    assert not re.search("Preparing .*/features-", told.err)
    assert re.search(r"cross-validated\n  Expect \d+% right on new clips", told.out)
    rows = predictions(run)
    assert len({row["id"] for row in rows}) == RunFolder(run).vocabulary.train_counts.sum() == 51
    assert sorted(row["id"] for row in rows if row["seen"] == "0") == sorted(
        {r["id"] for r in rows}
    )
    assert (len(rows), len({row["fold"] for row in rows})) == (5 * 51, 25)
    right = [(r["shipped_verb"], r["shipped_object"]) == (r["verb"], r["object"]) for r in rows]
    assert commands.metrics(run)["shipped"]["accuracy"] == pytest.approx(100 * np.mean(right))
    assert "cross-validated" in commands.refusal("evaluate", f"--model={run}")

    still = tmp_path / "still"
    still.mkdir()
    PIL.Image.new("RGB", (40, 30), "red").save(still / "1.png")
    more = [{"path": still, "verb": "rest", "object": "red ball"}]
    table(path, small_set, lambda rows: [rows[0] | {"verb": "grow"}, *rows[1:], *more])
    commands.call(*commands.training(run, quick_fields | {"data.labels": path}, "quick"))
    assert re.findall(r"Preparing (\d+) .*/features-", capsys.readouterr().err) == ["1"]
    assert "rest" in rcore_jax.Predictor(run).verbs
    assert "another table" in commands.refusal(*commands.training(run, quick_fields, "quick"))


def test_given_folds_are_each_what_train_gives(
    quick_run, quick_fields, small_set, tmp_path, monkeypatch
):
    # A fold has only those reversed clips that the final model drew, so that one takes all.
    monkeypatch.setattr("rcore_jax.probe.reversal.MOST_CLIPS_OF_A_PAIR", 99)

    def swapped(rows):
        return [row | {"split": "train" if row["split"] == "test" else "test"} for row in rows]

    columns, paths = ("path", "verb", "object", "split"), [tmp_path / "a.csv", tmp_path / "b.csv"]
    table(paths[0], small_set, columns=columns)
    table(paths[1], small_set, swapped, columns)
    commands.call(*crossvalidating(tmp_path / "run", quick_fields), "--folds", *paths)
    first = predictions(tmp_path / "run")[:18]
    for ours, expected in zip(first, predictions(quick_run), strict=True):
        assert {name: ours[name] for name in expected} | {"id": 0} == expected | {"id": 0}
    commands.call("compare", tmp_path / "run", f"--out={tmp_path / 'compared'}")


def test_folds_that_share_footage_with_their_train_part_are_flagged(
    quick_fields, small_set, tmp_path
):
    def leaking(rows):
        return [*rows, rows[0] | {"split": "test"}]

    def other(rows):
        return [row | {"split": "test" if row["split"] == "val" else "train"} for row in rows]

    columns, paths = ("path", "verb", "object", "split"), [tmp_path / "a.csv", tmp_path / "b.csv"]
    table(paths[0], small_set, leaking, columns)
    table(paths[1], small_set, other, columns)
    metrics = rcore_jax.crossvalidate(
        rcore_jax.load_config("quick", quick_fields), tmp_path / "run", folds=paths
    )
    assert metrics["provenance"]["trained_on"] == [str(small_set.with_name("1.mp4"))]


def test_other_clips_of_a_trained_recording_are_no_new_recording(
    quick_fields, small_set, tmp_path, capsys
):
    def of_split(name):
        def change(rows):
            return [row | {"recording": row["verb"]} for row in rows if row["split"] in name]

        return change

    columns = "path", "verb", "object", "recording"
    fields = table(tmp_path / "a.csv", small_set, of_split("train val test"), (*columns, "split"))
    commands.call(*commands.training(tmp_path / "run", quick_fields | fields, "quick"))
    table(tmp_path / "b.csv", small_set, of_split("val"), columns)
    capsys.readouterr()
    commands.call("evaluate", f"--model={tmp_path / 'run'}", f"--labels={tmp_path / 'b.csv'}")
    assert "tested partly on recordings that it trained on" in capsys.readouterr().out


def test_a_fixed_list_is_tested_in_plain_folds(quick_fields, small_set, tmp_path, capsys):
    diagonal = ("move left", "red ball"), ("grow", "blue cone")
    fields = table(
        tmp_path / "a.csv",
        small_set,
        lambda rows: [r for r in rows if (r["verb"], r["object"]) in diagonal],
    )
    commands.call(*crossvalidating(tmp_path / "run", quick_fields | fields))
    assert "a fixed list of actions" in " ".join(capsys.readouterr().out.split())
    assert commands.metrics(tmp_path / "run")["clips"] == {"seen": 18, "unseen": 0}


def test_the_papers_head_trains_on_the_same_cached_features(
    quick_run, quick_fields, small_set, tmp_path, capsys
):
    fields = quick_fields | {"train.epochs": 2, "model.head.hidden": 8, "model.head.width": 8}
    fields |= {"torc.start_epoch": 0, "torc.end_epoch": 0, "train.learning_rate": 0.002}
    run = tmp_path / "run"
    commands.call(*crossvalidating(run, fields, "quick:rcore"), "--folds=2")
    assert "Preparing" not in capsys.readouterr().err
    first, last = commands.history(run)
    assert last["train"]["loss"] < first["train"]["loss"]
    assert stored_results.metrics(RunFolder(run))["provenance"]["folds"] == 2

    fold = RunFolder(run / "folds/0")
    row = predictions(run)[0]
    (best,) = rcore_jax.Predictor(fold.path).predict(small_set.with_name(row["id"]), 1)
    assert (best.verb, best.object) == (row["predicted_verb"], row["predicted_object"])
    assert row["id"] not in {trained.clip.id for trained in fold.trained_clips()}

    # It ran the first round of the folds that the closed form runs all of.
    commands.call(*crossvalidating(tmp_path / "ridge", quick_fields), "--folds=2")
    assert predictions(tmp_path / "ridge")[-1]["fold"] == "3"
    commands.call("compare", run, tmp_path / "ridge")
    assert "cross-validated on fewer tests" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["quick_run", "light_run", "clip_run"])
def test_new_names_leave_the_known_ones_as_they_were(name, request, small_set, capsys):
    run, clip = request.getfixturevalue(name), small_set.with_name("1.mp4")
    own = rcore_jax.Predictor(run).scores(clip)
    other = rcore_jax.Predictor(run, verbs=["wave", "Grow"], objects=["red ball", "cup", "apple"])
    assert (other.verbs, other.objects) == (("grow", "wave"), ("apple", "cup", "red ball"))
    scores = other.scores(clip)
    assert scores[0, 2] == pytest.approx(own[0, 2], abs=1e-5)
    assert len(np.unique(scores)) == 6
    capsys.readouterr()
    commands.call(
        "predict",
        f"--model={run}",
        "--json",
        "--verbs=wave,grow",
        "--objects",
        "red ball",
        "cup",
        "apple",
        clip,
    )
    (answer,) = json.loads(capsys.readouterr().out)
    assert [p["score"] for p in answer["predictions"]] == pytest.approx(
        np.sort(scores, None)[::-1][:5]
    )


def test_a_timeline_and_rejection_work_with_the_video_model(quick_run, small_set):
    clip, predictor = small_set.with_name("1.mp4"), rcore_jax.Predictor(quick_run, reject=True)
    (best,), (segment,) = predictor.predict(clip, 1), predictor.timeline(clip, keep_idle=True)
    assert (segment.verb, segment.object) == (best.verb, best.object)
    noise = np.random.default_rng(0).integers(0, 256, (9, 32, 32, 3), np.uint8)
    assert predictor.predict(noise) == []


def test_a_table_of_vectors_takes_some_of_its_names_and_no_others(small_run, small_set):
    clip = small_set.with_name("1.mp4")
    some = rcore_jax.Predictor(small_run, objects=["red ball"]).scores(clip)
    np.testing.assert_array_equal(some, rcore_jax.Predictor(small_run).scores(clip)[:, 2:])
    with pytest.raises(rcore_jax.UserError, match=r"(?s)no text tower.*cup"):
        rcore_jax.Predictor(small_run, objects=["cup"])


@pytest.mark.parametrize("name", ["quick_run", "small_run"])
def test_the_nearest_training_clips_are_those_by_brute_force(name, request, small_set, tmp_path):
    predictor = rcore_jax.Predictor(
        shutil.copytree(request.getfixturevalue(name), tmp_path / "run")
    )
    train, clip = read_labels(small_set).split("train"), small_set.with_name("9.mp4")
    similarities = predictor.embed([c.source.path for c in train]) @ predictor.embed(clip)
    nearest = predictor.nearest(clip, 24)
    assert [n.similarity for n in nearest] == pytest.approx(np.sort(similarities)[::-1], abs=2e-3)
    by_id = {known.id: similarity for known, similarity in zip(train, similarities, strict=True)}
    assert [by_id[n.id] for n in nearest] == pytest.approx(
        [n.similarity for n in nearest], abs=2e-3
    )
