"""The papers' heads on labels with no objects."""

import pytest

from rcore_jax.runs.folder import RunFolder
from tests import commands


def test_rcore_trains_on_plain_classes_with_torc_and_without_cpr(small_fields, small_set, tmp_path):
    rows = [row.split(",") for row in small_set.read_text().splitlines()[1:]]
    lines = [f"{path},{verb.replace(' ', '')},{split}" for path, verb, _, split in rows]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,split", *lines]))
    places = {"data.labels": tmp_path / "labels.csv", "data.videos": small_set.parent}
    words = commands.training(tmp_path / "run", small_fields | places)
    commands.call(*words)

    history = commands.history(tmp_path / "run")
    last = history[-1]["train"]
    torc = last["torc_cosine"] + last["torc_negative_entropy"]
    assert last["object"] == 0
    assert last["loss"] == pytest.approx(0.2 * last["verb"] + last["composition"] + torc, abs=1e-5)
    assert RunFolder(tmp_path / "run").config.cpr.mixing.probability == 0
    commands.call(*words)
    assert commands.history(tmp_path / "run") == history
