"""Config files, variants and overrides."""

import itertools
import re
from pathlib import Path

import pytest

from input_pipeline.errors import UserError
from rcore_jax.cli import options
from rcore_jax.core.config import SCHEDULE, Config, flatten
from rcore_jax.experiments.config_files import load_config, read_config, run_name
from rcore_jax.experiments.methods import METHODS
from tests import commands

ROOT = Path(__file__).parents[2]


def differences(variant):
    base, other = (flatten(load_config(name).model_dump()) for name in ("sthcom", variant))
    return {name: value for name, value in other.items() if value != base[name]}


def test_sthcom_is_table_7():
    config = load_config(str(ROOT / "configs/sthcom.py"))
    train, cpr = config.train, config.cpr
    assert (train.epochs, train.warmup_epochs, train.batch_size) == (40, 3, 128)
    assert (train.learning_rate, train.text_learning_rate) == (5e-4, 1e-4)
    assert (train.weight_decay, train.text_weight_decay) == (1e-4, 1e-5)
    assert (config.loss.component_weight, config.loss.composition_weight) == (0.2, 1.0)
    assert (cpr.mixing.probability, cpr.mixing.strength, cpr.margin) == (0.95, 0.5, 0.5)
    assert tuple(config.torc.model_dump().values()) == (1.0, 5, 10, "both")
    assert tuple(cpr.margin_loss.model_dump().values()) == (0.1, 15, 15)


def test_variants():
    off = {"cpr.mixing.probability": 0, "cpr.margin_loss.weight": 0, "torc.weight": 0}
    assert differences("sthcom:c2c") == off
    assert differences("sthcom:aim") == off | {"model.head.kind": "aim"}
    assert differences("sthcom:released,c2c") == off | {"train.epochs": 30}
    assert differences("ek100com:released,c2c") == differences("ek100com:c2c")
    assert differences("sthcom:released") == {
        "cpr.mixing.mode": "box",
        "cpr.mixing.donor": "group",
        "cpr.mixing.mask_resolution": None,
        "cpr.hard_negatives": "own_object",
        "cpr.margin_loss.weight": 0.5,
    }


@pytest.mark.parametrize(
    ("name", "head", "scale", "mixing"),
    [
        ("demo:joint", "linear", 1, 0),
        ("demo:joint,c2c", "c2c", 14, 0),
        ("demo:atomic,joint", "atomic", 1, 0),
        ("custom:mvit,aim", "aim", 14, 0),
        ("sthcom:diagonal", "aim", 14, 0),
        ("sthcom:diagonal,no_margin", "aim", 14, 0),
        ("sthcom:diagonal,k3", "linear", 1, 0),
        ("sthcom:diagonal,rcore", "c2c", 14, 0.95),
        ("sthcom:diagonal,joint", "linear", 1, 0),
        ("sthcom:internvideo2", "c2c", 14, 0.8),
        ("sthcom:c2c,internvideo2", "c2c", 14, 0),
        ("meccano", "linear", 1, 0),
    ],
)
def test_a_named_method_holds_on_any_tower(name, head, scale, mixing):
    config = load_config(name)
    assert (config.model.head.kind, config.model.head.logit_scale) == (head, scale)
    assert config.cpr.mixing.probability == mixing


@pytest.mark.parametrize("config", ["sthcom", "demo"])
def test_of_two_methods_the_later_wins_whole(config, caplog):
    for first, later in itertools.permutations(METHODS, 2):
        if (config, first, later) == ("sthcom", "released", "c2c"):
            continue
        assert read_config(f"{config}:{first},{later}") == read_config(f"{config}:{later}")
        assert f"{first} has no effect" in caplog.text
        caplog.clear()


@pytest.mark.parametrize(
    "variant",
    [
        "sthcom:diagonal,no_margin,joint",
        "sthcom:internvideo2,fast,best",
        "custom:small,clip,c2c_shared",
        "havid:k3,independent",
    ],
)
def test_modifiers_apply_wherever_they_stand(variant):
    config, names = variant.split(":")
    orders = itertools.permutations(names.split(","))
    assert len({load_config(f"{config}:{','.join(order)}") for order in orders}) == 1


@pytest.mark.parametrize(
    ("variant", "idle"),
    [
        ("sthcom:diagonal,no_margin", ["no_margin"]),
        ("sthcom:c2c,no_torc", ["no_torc"]),
        ("sthcom:no_cpr,no_margin", ["no_margin"]),
        ("demo:joint,fast", ["fast"]),
        ("havid:k3,k4", ["k3"]),
        ("sthcom:no_torc,no_margin,fast", []),
        ("custom:small,c2c", []),
    ],
)
def test_a_modifier_with_no_effect_says_so(variant, idle, caplog):
    load_config(variant)
    assert re.findall(r"(\w+) has no effect", caplog.text) == idle


def test_a_field_that_the_head_ignores_says_so(caplog):
    load_config("demo:aim", {"model.head.motion_gain": 8})
    assert "model.head.motion_gain has no effect on this kind of head" in caplog.text


def test_cutmix_is_refused_with_the_margin_as_crossed_is_without_it():
    with pytest.raises(UserError, match=r"keep their own verb.*cpr\.margin_loss\.weight=0"):
        load_config("demo", {"cpr.mixing.mode": "cutmix"})
    with pytest.raises(UserError, match=r"needs cpr\.mixing\.mode=cutmix.*crossed_weight=0"):
        load_config("demo:c2c_shared", {"cpr.mixing.mode": "box"})
    assert load_config("demo:no_margin", {"cpr.mixing.mode": "cutmix"})


def test_a_runs_name_has_its_method():
    names = "demo", "meccano", str(ROOT / "configs/meccano.py")
    assert [*map(run_name, names)] == ["demo-rcore", "meccano-shared", "meccano-shared"]


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("custom", {}, [2, 2, 5, 7, 7]),
        ("custom", {"train.epochs": "100"}, [10, 10, 25, 35, 35]),
        ("custom", {"train": {"epochs": 4}}, [0.4, 0, 1, 1, 1]),
        ("custom", {"train.epochs": 4, "torc.start_epoch": 3}, [0.4, 3, 5, 1, 1]),
        ("custom", {"train.epochs": 4, "train.scale_schedule": False}, [2, 2, 5, 7, 7]),
        ("custom:small", {"train.epochs": 16}, [2, 2, 6, 6, 6]),
        ("sthcom", {"train.epochs": 4}, [3, 5, 10, 15, 15]),
    ],
)
def test_the_schedule_of_custom_follows_the_epochs(name, typed, expected):
    fields = load_config(name, typed).defining_fields()
    assert [fields[name] for name in SCHEDULE] == pytest.approx(expected)


def test_only_our_own_settings_leave_the_papers_label_set():
    names = "custom", "custom:released", "custom:c2c_shared", "sthcom", "ek100com", "benchmark"
    assert [load_config(name).cpr.label_space for name in names] == ["seen", *["expanded"] * 5]


def test_without_mixing_the_label_set_makes_no_other_system():
    ours, earlier = (load_config("custom:c2c", f) for f in ({}, {"cpr.label_space": "expanded"}))
    assert ours.defining_fields() == earlier.defining_fields()


def test_overrides_as_typed():
    typed = {"train.learning_rate": "1e-3", "model.video.pretrained": "None", "seed": "3"}
    config = load_config("sthcom", typed | {"model.video.adapters": "False", "data.labels": "007"})
    assert (config.train.learning_rate, config.seed, config.data.labels) == (0.001, 3, "007")
    assert (config.model.video.pretrained, config.model.video.adapters) == (None, False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config=demo", "--config.train.epoch=3"], "Did you mean train.epochs?"),
        (["--config=demo", "--config.batch_size", "3"], "Did you mean train.batch_size?"),
        (["--config=demo", "--config.train.epochs=0"], "train.epochs is '0'"),
        (["--config=demo", "--config.train.learning_rate=nan"], "finite number"),
        (["--config=demo", "--config.cpr.mixing.mode=paste"], "'in_place', 'box'"),
        (["--config=demo", "--config.model.head.kind=aim"], "torc.weight=0"),
        (["--config=demo", "--config.data.frames=1"], "TORC needs data.frames"),
        (["--config=demo:best_ever"], "no variant 'best_ever'"),
        (["--config=absent"], "benchmark, custom, demo, ek100com"),
        (["--config=sthcom"], "--config.data.videos=FOLDER_OF_VIDEOS --config.data.labels="),
    ],
)
def test_mistakes_are_named(words, message, tmp_path):
    assert message in commands.refusal("train", f"--workdir={tmp_path / 'run'}", *words)
    assert not (tmp_path / "run").exists()


def test_a_typo_in_a_config_file_names_its_line(tmp_path):
    lines = ["from rcore_jax.config import default_config", "def get_config():"]
    lines += ["    config = default_config()", "    config.train.epoch = 3", "    return config"]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r'(?s)mine\.py, line 4.*Did you mean "epochs"'):
        load_config(str(tmp_path / "mine.py"))


def test_every_field_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/configuration.md").read_text()))
    assert flatten(Config().model_dump()).keys() <= documented


def test_each_row_of_the_papers_is_a_config_of_its_own():
    rows = set(re.findall(r"\| `([^`]+)`(?= \|)", (ROOT / "docs/papers.md").read_text()))
    configs = set()
    for row in rows:
        (name,), overrides = options.split_overrides(row.split())
        configs.add(load_config(name, overrides))
    assert len(configs) == len(rows) > 65
