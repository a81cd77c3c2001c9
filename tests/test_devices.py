"""Features, predictions and timelines on several simulated devices, beside those on one."""

import collections
import contextlib
import dataclasses
import io
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import rcore_jax
from input_pipeline.clips import Clip, Source
from rcore_jax import cli
from rcore_jax.core.config import TrainSettings
from rcore_jax.devices import Devices, replicas
from rcore_jax.inference import inputs
from rcore_jax.layers import fused_attention
from rcore_jax.runs.folder import RunFolder
from tests import commands

STORED = Path(__file__).parent / "data/stored/v4/uncut"
VIDEO = STORED / "new.webm"
DEVICES = 3
# Five, so that the last batch is not full.
SPANS = [(start, start + 2) for start in (0, 3, 7, 10, 14)]


def features(run):
    clips = [Clip(str(span), "push", "red", Source(VIDEO, *span), "train") for span in SPANS]
    each = inputs.of(run.config.data, run.config.train).each(run.towers, clips)
    return [leaf.tolist() for leaf in jax.tree.leaves(list(each))]


def predict(run):
    segments = [f"{VIDEO}@{start}-{end}" for start, end in SPANS]
    segments.insert(1, "gone.mp4")
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        cli.main(["predict", f"--model={run.path}", "--json", *segments])
    return json.loads(printed.getvalue())


def one_clip(run):
    return rcore_jax.Predictor(run.path).scores(VIDEO, start=0, end=2).tolist()


def frames(run):
    return [dataclasses.asdict(each) for each in rcore_jax.Predictor(run.path).timeline(VIDEO)]


def windows(run):
    # Short, so that there are more pictures than one device takes.
    segments = rcore_jax.Predictor(run.path).timeline(VIDEO, window=1)
    return [dataclasses.asdict(each) for each in segments]


def fused_attention_refusals(run):
    """What cuDNN's trial says within a spread function, with XLA's kernel standing in for it."""
    compute = Devices.first().compute(TrainSettings())
    refusals = []

    def attend(weights, rows):
        refusals.append(repr(fused_attention.refusal(6, 8, compute)))
        return rows

    with mock.patch.object(jax.nn, "dot_product_attention", lambda q, k, v, **_: q * k * v):
        replicas.Replicas({}).map(attend, np.zeros(replicas.batch_size(1)), 1)
    return refusals


def run_all(folder):
    """Returns each task's answer, and by task and function, the rows of each device's results."""
    answers = {}
    rows = collections.defaultdict(dict)
    apply = replicas._apply

    def watched(function, *arguments):
        results = apply(function, *arguments)
        shards = jax.tree.leaves(results)[0].addressable_shards
        name = getattr(function, "__name__", type(function).__name__)
        rows[task.__name__].setdefault(name, []).append([len(shard.data) for shard in shards])
        return results

    # The stored run's cache is a relative path, so each folder has its own.
    with contextlib.chdir(folder), mock.patch.object(replicas, "_apply", watched):
        run = RunFolder(shutil.copytree(STORED / "run", Path(folder) / "run"))
        for task in features, predict, one_clip, frames, windows, fused_attention_refusals:
            answers[task.__name__] = task(run)
    return {"answers": answers, "rows": rows}


@pytest.fixture(scope="module")
def results(once):
    def fill(folder):
        program = "import json, sys; from tests import test_devices as t; "
        program += "print(json.dumps(t.run_all(sys.argv[1])))"
        flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count={DEVICES}"
        for name in "one", "several":
            (folder / name).mkdir(exist_ok=True)
        several = commands.python(
            program, folder / "several", env={"XLA_FLAGS": flags}, cwd=Path(__file__).parents[1]
        )
        (folder / "both.json").write_text(f"[{json.dumps(run_all(folder / 'one'))}, {several}]")

    return json.loads((once("devices", fill) / "both.json").read_text())


@pytest.mark.parametrize("task", ["features", "predict", "frames", "windows"])
def test_every_device_takes_the_share_that_one_device_takes_alone(results, task):
    one, several = (each["rows"][task] for each in results)
    assert several.keys() == one.keys()
    for function, calls in several.items():
        assert one[function][0] * DEVICES in calls, function
        assert len(calls) < len(one[function]), function


def test_the_answers_do_not_depend_on_the_number_of_devices(results):
    one, several = (each["answers"] for each in results)
    assert all(one.values())
    assert ["error" in answer for answer in several["predict"]] == [False, True] + [False] * 4
    assert jax.tree.structure(several) == jax.tree.structure(one)
    assert jax.tree.leaves(several) == pytest.approx(jax.tree.leaves(one), abs=1e-5)


def test_a_single_clip_is_not_padded(results):
    _, several = results
    assert list(several["rows"]["one_clip"].values()) == [[[1]]]


def test_spreading_a_batch_does_not_turn_fused_attention_off(results):
    _, several = results
    assert several["answers"]["fused_attention_refusals"] == ["None"]
