"""The training stream is a function of the seed and the step."""

import dataclasses

import numpy as np
import pytest

from input_pipeline.cache import preparation
from input_pipeline.labels import read_labels
from input_pipeline.loading import loader
from input_pipeline.loading.training_set import TrainingSet
from input_pipeline.settings import MixingSettings
from rcore_jax.experiments.config_files import load_config


@pytest.fixture(scope="module")
def data(small_fields):
    return load_config("demo", small_fields).data


@pytest.fixture(scope="module")
def training_set(data):
    labels = read_labels(data.labels)
    prepared = preparation.prepare(labels, ["train"], data)[1]["train"]
    return TrainingSet.of(labels, prepared, data, MixingSettings(probability=0.75))


def stream(training_set, steps, seed=0, workers=0, batch_size=8):
    batches = list(
        loader.training_batches(
            training_set, batch_size=batch_size, steps=steps, seed=seed, workers=workers
        )
    )
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.mark.parametrize(("mode", "workers"), [("in_place", 2), ("box", 0)])
def test_resuming_with_other_workers_continues_the_stream(training_set, mode, workers):
    training_set = dataclasses.replace(training_set, mixing=MixingSettings(mode=mode))
    whole, rest = stream(training_set, range(7)), stream(training_set, range(2, 7), workers=workers)
    assert whole["clips"].dtype == np.uint8
    assert whole["clips"].shape == (56, 4, 16, 16, 3)
    np.testing.assert_equal(rest, {name: values[16:] for name, values in whole.items()})
    assert (stream(training_set, range(7), seed=1)["verb"] != whole["verb"]).any()


def test_each_pass_shows_every_clip_once_in_a_new_order(training_set):
    numbered = dataclasses.replace(training_set, verbs=np.arange(24))
    first, second = stream(numbered, range(6))["verb"].reshape(2, 24).tolist()
    assert sorted(first) == sorted(second) == list(range(24))
    assert first != second


def test_donors_and_weights(training_set):
    batch = stream(training_set, range(150))
    mixed = batch["mix_weight"] > 0
    np.testing.assert_array_equal(batch["donor_object"] != batch["object"], mixed)
    assert mixed.mean() == pytest.approx(0.75, abs=0.04)
    # 0.5 × Beta(2, 2)
    assert batch["mix_weight"][mixed].mean() == pytest.approx(0.25, abs=0.015)
    assert batch["mix_weight"][mixed].std() == pytest.approx(0.5 / 20**0.5, abs=0.01)
    _, counts = np.unique((3 * batch["object"] + batch["donor_object"])[mixed], return_counts=True)
    np.testing.assert_allclose(counts, [mixed.sum() / 6] * 6, rtol=0.25)


def test_a_groups_donors_are_its_clips_shifted_by_one_on_any_host(training_set):
    mixing = MixingSettings(probability=1, mode="labels_only", donor="group")
    own_objects = dataclasses.replace(training_set, objects=np.arange(24), mixing=mixing)
    options = {"batch_size": 8, "steps": range(3), "seed": 0, "workers": 0, "group_size": 3}
    whole = loader.training_batches(own_objects, **options)
    share = loader.training_batches(own_objects, **options, rows=[2, 7])
    for batch, rows in zip(whole, share, strict=True):
        expected = batch["object"][[1, 2, 0, 4, 5, 3, 7, 6]]
        np.testing.assert_array_equal(batch["donor_object"], expected)
        np.testing.assert_array_equal(rows["donor_object"], expected[[2, 7]])


def test_evaluation_sees_every_clip_once_in_order(training_set, data):
    batches = list(loader.evaluation_batches(training_set.clips, 10, data, np.arange(10)))
    assert [len(batch) for batch in batches] == [10, 10, 10]
    expected = [np.stack(training_set.clips.frames(i))[:, 1:17, 1:17] for i in range(24)]
    np.testing.assert_array_equal(np.concatenate(batches)[:24], expected)
    share = loader.evaluation_batches(training_set.clips, 10, data, np.array([2, 3, 7]))
    np.testing.assert_array_equal(list(share), np.array(batches)[:, [2, 3, 7]])


def test_each_host_reads_its_rows_of_the_same_batches(training_set):
    options = {"batch_size": 4, "steps": range(2, 5), "seed": 0, "workers": 0}
    whole = loader.training_batches(training_set, **options)
    share = loader.training_batches(training_set, **options, rows=[1, 3])
    np.testing.assert_equal(list(share), [{k: v[[1, 3]] for k, v in b.items()} for b in whole])


def test_cutmix_takes_whole_batches_and_the_donors_verb(training_set):
    cutmix = MixingSettings(mode="cutmix", probability=0.5)
    batch = stream(dataclasses.replace(training_set, mixing=cutmix), range(40), batch_size=4)
    mixed = (batch["mix_weight"] > 0).reshape(40, 4).sum(axis=1)
    assert set(mixed) == {0, 4}
    assert 12 <= mixed.sum() / 4 <= 28
    donors = set(zip(batch["donor_verb"], batch["donor_object"], strict=True))
    assert donors == set(zip(training_set.verbs, training_set.objects, strict=True))


class NumberedFrames:
    """A frame's brightness is its number, plus 100 in clips of odd index."""

    def some_frames(self, index, which):
        return (np.full((18, 18, 3), 100 * (index % 2) + t, np.uint8) for t in which)


def numbered(training_set, **changes):
    clips, objects = NumberedFrames(), np.arange(24) % 2
    return dataclasses.replace(training_set, clips=clips, objects=objects, **changes)


def test_jitter_draws_one_frame_of_each_segment(training_set, data):
    jittered = numbered(training_set, data=data.model_copy(update={"jitter": 3}))
    rng, unmixed = np.random.default_rng(0), jittered.with_probability(0)
    drawn = np.array([unmixed.example(0, rng)["clips"][:, 0, 0, 0] for _ in range(40)])
    assert [set(frame) for frame in drawn.T] == [{3 * t, 3 * t + 1, 3 * t + 2} for t in range(4)]


@pytest.mark.parametrize(
    ("mode", "donor"),
    [("whole_frame", [102] * 4), ("mixup", [100, 101, 102, 103]), ("labels_only", [0, 1, 2, 3])],
)
def test_what_each_ablation_mixes_in(training_set, mode, donor):
    mixed = numbered(training_set, mixing=MixingSettings(probability=1, mode=mode))
    example = mixed.example(0, np.random.default_rng(0))
    share = example["mix_weight"]
    assert (example["donor_object"], share > 0.1) == (1, True)
    expected = (1 - share) * np.arange(4) + share * np.array(donor)
    np.testing.assert_allclose(example["clips"].mean(axis=(1, 2, 3)), expected, 0, 0.501)
