"""The public surface, and what it costs to import."""

import csv
import itertools
import json
import re
import shlex
import shutil
import statistics
import tomllib
from pathlib import Path

import numpy as np
import pytest

import rcore_jax
from rcore_jax import cli
from tests import commands

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/api.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n[^#]*?```python(.*?)```", API, re.DOTALL | re.MULTILINE))


@pytest.fixture
def run_example(small_run, small_set, tmp_path, monkeypatch, capsys):
    """Runs the example under a heading of the API page, among the files that it names.

    Returns its variables, and the lines that it printed.
    """
    shutil.copytree(small_run, tmp_path / "runs/mine")
    for video in small_set.parent.glob("*.mp4"):
        shutil.copy(video, tmp_path)
    shutil.copy(small_set.with_name("1.mp4"), tmp_path / "clip.mp4")
    shutil.copy(small_set, tmp_path / "clips.csv")
    monkeypatch.chdir(tmp_path)

    def run(heading):
        variables = {"__name__": "__main__"}
        capsys.readouterr()
        exec(EXAMPLES[heading], variables)
        return variables, capsys.readouterr().out.splitlines()

    return run


def rows_of(table, split=None):
    with open(table) as file:
        return [row for row in csv.DictReader(file) if split is None or row["split"] == split]


def pair_of(row):
    return row["verb"], row["object"]


def test_every_documented_example_has_a_test():
    assert list(EXAMPLES) == ["Predict", "Score another model", "Train"]
    assert API.count("```python") == len(EXAMPLES)


def test_the_documented_prediction_is_the_best_scored_pair(run_example):
    variables, printed = run_example("Predict")
    predictor = variables["predictor"]
    scores = np.asarray(predictor.scores("clip.mp4"), np.float64)
    head = json.loads(Path("runs/mine/config.json").read_text())["config"]["model"]["head"]
    odds = np.exp(head["logit_scale"] * scores)
    verb, object_ = np.unravel_index(scores.argmax(), scores.shape)
    percent = round(100 * odds.max() / odds.sum())
    assert printed == [f"{predictor.verbs[verb]} {predictor.objects[object_]}: {percent}%"]


def test_the_documented_scoring_gives_what_counting_gives(run_example):
    variables, printed = run_example("Score another model")
    rows = rows_of("clips.csv")
    verbs, objects = (sorted({row[column] for row in rows}) for column in ("verb", "object"))
    pairs = list(itertools.product(verbs, objects))
    trained = {pair_of(row) for row in rows_of("clips.csv", "train")}
    true_and_called = [
        (pair_of(row), pairs[scores.argmax()])
        for row, scores in zip(rows_of("clips.csv", "test"), variables["scores"], strict=True)
    ]
    unseen = [(true, called) for true, called in true_and_called if true not in trained]
    accuracy = 100 * np.mean([true == called for true, called in unseen])
    fsp = 100 * np.mean([called in trained for true, called in unseen if true != called])
    assert list(map(float, printed[-1].split())) == pytest.approx([accuracy, fsp])


def test_the_documented_training_prints_what_its_run_stores(run_example):
    _, printed = run_example("Train")
    run = Path("runs/new")
    (epoch,) = commands.history(run)
    assert printed[0] == f"1 {epoch['val']['open_world']['harmonic_mean']['composition']}"

    trained = {pair_of(row) for row in rows_of("clips.csv", "train")}
    hits = {True: [], False: []}
    for row in rows_of(run / "predictions.csv"):
        called = row["predicted_verb"], row["predicted_object"]
        hits[pair_of(row) in trained].append(called == pair_of(row))
    assert (len(hits[True]), len(hits[False])) == (12, 6)
    harmonic_mean = statistics.harmonic_mean([100 * statistics.mean(h) for h in hits.values()])
    assert list(map(float, printed[1:])) == pytest.approx([harmonic_mean])


def test_the_public_names_are_the_documented_ones():
    assert set(re.findall(r"^\| `(\w+)[(`]", API, re.MULTILINE)) == set(rcore_jax.__all__)
    assert all(getattr(rcore_jax, name).__doc__ for name in rcore_jax.__all__)


def test_every_documented_command_line_parses():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    lines = [
        line
        for page in pages
        for line in re.findall(r"^rcore ([^#\[\n]*)$", page.read_text(), re.MULTILINE)
    ]
    assert len(lines) > 10
    for line in lines:
        assert cli._parse(shlex.split(line.removesuffix("\\"))).run


def test_help_imports_nothing_heavy():
    loaded = commands.python("import sys, rcore_jax.cli; print(*sys.modules)")
    assert not {"jax", "numpy", "pydantic"} & set(loaded.split())


def test_training_loads_neither_pytorch_nor_the_slow_parts_of_scipy(tmp_path):
    program = f"""
import sys, rcore_jax
from rcore_jax.training import experiment, tensorboard
tensorboard.EventWriter({str(tmp_path)!r}, {{"seed": 0}}, 0).close()
assert not {{"torch", "scipy.stats", "scipy.cluster", "scipy.optimize"}} & set(sys.modules)
import torch
"""
    commands.python(program)


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = (
        file for top in ("input_pipeline", "rcore_jax") for file in ROOT.glob(f"{top}/**/*.py")
    )
    assert {".".join(file.relative_to(ROOT).parts[:-1]) for file in files} == {*listed} - {
        "rcore_jax.configs"
    }
