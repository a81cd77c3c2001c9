"""Parts of one's own, from a config file or an installed package."""

import csv
import json
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto import event_pb2, plugin_hparams_pb2

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.config import default_config
from rcore_jax.core.config import flatten
from rcore_jax.experiments import plugins
from rcore_jax.inference import features
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import starting
from tests import commands
from tests.experiments.test_parts import train_resume_and_export

EXAMPLES = Path(__file__).parents[2] / "examples"
PACKAGE = """
import csv, pathlib
import flax.linen as nn
import rcore_jax

@rcore_jax.register_dataset("listed")
def read(data):
    return csv.DictReader(open(data.options["table"]))

@rcore_jax.register_tower("flat", twin=pathlib.Path(__file__).with_name("flat_torch.py"))
class Flat(rcore_jax.VideoTower):
    sees_order = False

    @nn.compact
    def __call__(self, clips, clip_keys=None):
        pixels = self.standardise(clips).reshape(*clips.shape[:2], -1)
        mixed = nn.Dense(self.spec.options["width"], name="mix")(pixels)
        return nn.LayerNorm(1e-5, name="norm")(mixed)
"""
TWIN = """
from torch import nn
from rcore_torch import VideoTower, twin_of

@twin_of("tower", "flat")
class Flat(VideoTower):
    def __init__(self, spec):
        super().__init__(spec)
        self.width = spec["options"]["width"]
        self.mix = nn.Linear(3 * spec["resolution"] ** 2, self.width)
        self.norm = nn.LayerNorm(self.width)

    def encode(self, clips):
        return self.norm(self.mix(self.standardise(clips).flatten(2)))
"""


def test_a_loss_trains_and_is_a_system_of_its_own(small_run, small_fields, tmp_path, capsys):
    config = shutil.copy(EXAMPLES / "own_loss.py", tmp_path / "mine.py")
    config.write_text(config.read_text().replace("apart", "mine"))
    words = commands.training(tmp_path / "run", small_fields | {"seed": 1}, config)
    commands.call(*words, "--config.loss.terms.mine=3")
    terms = commands.history(tmp_path / "run")[0]["train"]
    rest = 0.2 * (terms["verb"] + terms["object"]) + terms["composition"]
    assert terms["loss"] == pytest.approx(rest + 3 * terms["mine"], abs=1e-5)
    assert terms["mine"] > 0
    settings = commands.metrics(tmp_path / "run")["provenance"]["settings"]
    assert {"plugins.loss.mine", "loss.terms.mine.weight"} < settings.keys()
    commands.call("compare", small_run, tmp_path / "run", f"--out={tmp_path / 'both'}")
    with (tmp_path / "both/tables.csv").open() as table:
        assert {row["system"] for row in csv.DictReader(table)} == {"small_run", "run"}

    assert "loss.terms.mine.weight was 3.0, and is now 0.5" in commands.refusal(*words)
    config.write_text(config.read_text() + "# A comment changes nothing.\n")
    commands.call(*words, "--config.loss.terms.mine=3")
    config.write_text(config.read_text().replace("** 2", "** 4"))
    assert "plug-in loss.mine" in commands.refusal(*words, "--config.loss.terms.mine=3")


def test_a_head_trains_resumes_exports_and_is_named_when_missing(
    small_fields, small_set, tmp_path, monkeypatch
):
    config, video = EXAMPLES / "own_head.py", small_set.with_name("1.mp4")
    run = train_resume_and_export(config, small_fields, tmp_path, video, monkeypatch)
    process = commands.start("predict", f"--model={run}", video)
    assert f"plug-in head 'change', from {config}. Add --plugin=" in process.communicate()[0]
    assert "%" in commands.succeed("predict", f"--model={run}", f"--plugin={config}", video)

    head, wrong = RunFolder(run).architecture.head_class, tmp_path / "wrong.py"
    text = head.twin.read_text()
    for old, new, message in [
        ("[:, -1]", "[:, -2]", "scores differ from JAX's"),
        ("self.verb", "self.action", "own_head.verb.weight"),
    ]:
        wrong.write_text(text.replace(old, new))
        monkeypatch.setattr(head, "twin", wrong)
        assert message in commands.refusal("export", f"--model={run}", f"--out={tmp_path / 'no'}")
    monkeypatch.setattr(head, "twin", None)
    assert "no PyTorch twin" in commands.refusal(
        "export", f"--model={run}", f"--out={tmp_path / 'no'}"
    )
    assert not (tmp_path / "no").exists()


def test_a_tower_and_a_dataset_from_an_installed_package(small_fields, small_set, tmp_path):
    (tmp_path / "theirs.py").write_text(PACKAGE)
    (tmp_path / "flat_torch.py").write_text(TWIN)
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rcore_jax.plugins]\ntheirs = theirs\n")
    fields = small_fields | {
        "data.labels": None,
        "data.videos": small_set.parent,
        "train.epochs": 1,
    }
    fields |= {"data.dataset": "listed", "data.options.table": small_set}
    fields |= {"model.video.kind": "flat", "model.video.options.width": 12}
    run, env = tmp_path / "run", {"PYTHONPATH": str(tmp_path)}
    commands.succeed(*commands.training(run, fields), env=env)
    assert commands.final_weights(run)["video.mix.kernel"].shape == (3 * 16 * 16, 12)
    assert RunFolder(run).manifest.plugins.keys() == {"dataset.listed", "tower.flat"}
    assert "are within" in commands.succeed("export", f"--model={run}", f"--out={run}/out", env=env)
    assert "plug-in dataset 'listed'" in commands.refusal("evaluate", f"--model={run}")


def test_an_edited_tower_does_not_read_stale_features(small_fields, small_set, tmp_path):
    fields = small_fields | {"model.video.kind": "edited", "model.video.options.width": 4}
    clips, found = read_labels(small_set).clips[:1], []
    tower = PACKAGE[PACKAGE.index("class Flat") :]
    for factor in 1, 2:
        opening = "import flax.linen as nn, rcore_jax\n@rcore_jax.register_tower('edited')\n"
        (tmp_path / "tower.py").write_text(opening + tower.replace("return", f"return {factor} *"))
        plugins.run_file(tmp_path / "tower.py")
        config = rcore_jax.load_config("demo:c2c,frozen", fields | {"data.cache": tmp_path})
        model, weights = starting.initial_model(config, read_labels(small_set))
        records, _ = features.cached(model.architecture, weights, clips, config.data, config.train)
        found.append(records.evaluation_view(0))
    np.testing.assert_allclose(found[1], 2 * found[0], 1e-5)


def test_mistakes_with_plugins_are_named():
    with pytest.raises(rcore_jax.UserError, match="rcore-jax has a loss 'verb' already"):
        rcore_jax.register_loss("verb")(print)
    with pytest.raises(rcore_jax.UserError, match=r"subclass of rcore_jax\.Head"):
        rcore_jax.register_head("mine")(object)
    with pytest.raises(rcore_jax.UserError, match="no loss 'absent'"):
        rcore_jax.load_config("demo", {"loss.terms.absent": 1})
    with pytest.raises(rcore_jax.UserError, match=r"apart needs a head with conditional scores"):
        rcore_jax.load_config(f"{EXAMPLES / 'own_loss.py'}:aim")


def hyperparameters(run):
    content = next((run / "tensorboard").iterdir()).read_bytes()
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = event_pb2.Event.FromString(content[12 : 12 + size]), content[16 + size :]
        for value in event.summary.value:
            if value.tag == "_hparams_/session_start_info":
                data = value.metadata.plugin_data.content
                return plugin_hparams_pb2.HParamsPluginData.FromString(
                    data
                ).session_start_info.hparams
    return None


def test_rows_callbacks_and_an_unvalidated_config(small_run, small_fields, small_set, tmp_path):
    config, events = default_config(), []
    fields = flatten(rcore_jax.load_config("demo", small_fields).model_dump())
    config.update_from_flattened_dict(fields | {"data.labels": None})
    with small_set.open() as table:
        rows = [
            row | {"id": row["path"], "path": small_set.with_name(row["path"])}
            for row in csv.DictReader(table)
        ]
    metrics = rcore_jax.train(config, tmp_path / "run", rows=iter(rows), callbacks=[events.append])
    history = commands.history(tmp_path / "run")
    assert history == commands.history(small_run)
    assert [event.kind for event in events] == (["step"] * 3 + ["epoch"]) * 3 + ["end"]
    assert (events[7].step, events[7].epoch) == (6, 2)
    losses = [event.metrics["train/loss"] for event in events[:3]]
    assert np.mean(losses) == pytest.approx(history[0]["train"]["loss"])
    assert events[-1].metrics["test/shortcuts/fsp"] == metrics["shortcuts"]["fsp"]
    assert hyperparameters(tmp_path / "run")["train.batch_size"].number_value == 8

    moved = (tmp_path / "run").rename(tmp_path / "moved")
    commands.call("evaluate", f"--model={moved}")
    assert commands.metrics(moved / "evaluation-test") == json.loads(json.dumps(metrics))
    scores = np.random.default_rng(0).random((18, 3, 3))
    assert rcore_jax.score(rows, scores) == rcore_jax.score(small_set, scores)


def test_a_part_that_a_notebook_defines_again_is_another_part(monkeypatch):
    cell = """
import flax.linen as nn, rcore_jax

@rcore_jax.register_head("edited")
class Edited(rcore_jax.Head):
    @nn.compact
    def __call__(self, features, labels):
        return self.param("weight", nn.initializers.zeros, ({},))
"""
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    found = []
    for size in 2, 3, 2:
        exec(cell.format(size), vars(notebook))
        config = rcore_jax.load_config("demo:c2c", {"model.head.kind": "edited"})
        assert Recogniser(outline.architecture(config)).shapes()["head.weight"] == (size,)
        found.append(plugins.used_by(config)["head.edited"].digest)
    assert found[0] == found[2] != found[1]


def test_a_part_that_get_config_defines_is_traced_to_its_file(tmp_path):
    file = tmp_path / "late.py"
    file.write_text("""
import functools, rcore_jax, rcore_jax.config

def get_config():
    def scaled(inputs, factor):
        return factor * inputs.scores.verb[:, 0]

    rcore_jax.register_loss("late")(functools.partial(scaled, factor=2))
    config = rcore_jax.config.default_config()
    config.loss.terms.late = 1.0
    return config
""")
    assert plugins.used_by(rcore_jax.load_config(file))["loss.late"].source == str(file)
