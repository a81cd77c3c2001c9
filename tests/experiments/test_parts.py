"""Every registered part: built at full size; trained, resumed and exported when small."""

import json
import math
import re
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

import rcore_jax
from benchmarks import workload
from input_pipeline import datasets
from input_pipeline.cache import preparation
from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video import transforms
from rcore_jax.devices import Devices
from rcore_jax.exchange import rcore_torch
from rcore_jax.experiments import building
from rcore_jax.experiments.config_files import load_config
from rcore_jax.heads import HEADS
from rcore_jax.losses import LOSSES, Pairs, terms_of
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import noise, outline
from rcore_jax.runs.checkpoints import Checkpoints
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.state import TrainState
from rcore_jax.towers.families import FAMILIES
from rcore_jax.towers.labels import LABEL_TOWERS
from rcore_jax.towers.video import VIDEO_TOWERS
from rcore_jax.training.step import Constants
from rcore_jax.weights import hub
from rcore_jax.weights.files import read_safetensors
from tests import commands, model_folders

ROOT = Path(__file__).parents[2]
VOCABULARY = Vocabulary(("open",), ("door",), np.ones((1, 1), int))
QUICK_VARIANTS = "ridge", "rcore", "c2c", "aim", "best", "shared", "atomic", "light", "large"
# What a variant needs besides, as its refusal says.
NEEDS = {"c2c_indep": {"model.start_from": "a run"}}


def variants_of(config):
    with pytest.raises(UserError, match="Choose from") as error:
        load_config(f"{config}:none_such")
    return re.findall(r"\w+", str(error.value).partition("Choose from")[2])


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("configs/[a-z]*.py")))
def test_every_config_and_variant_builds_at_full_size(name):
    for variant in variants_of(name):
        if name == "quick" and variant not in QUICK_VARIANTS:
            continue
        config = load_config(f"{name}:{variant}", NEEDS.get(variant))
        # No full-size run is here to take the towers from.
        fresh = config.model.model_copy(update={"start_from": None})
        model = Recogniser(outline.architecture(config.model_copy(update={"model": fresh})))
        trainable, frozen = model.partition(model.shapes())
        assert any(weight.startswith(("head.", "labels.")) for weight in trainable), variant
        assert bool(frozen) >= (config.model.video.frozen and bool(config.model.video.pretrained))
        assert any("_lora." in weight for weight in trainable) == bool(
            re.match("lora|internvideo2|vjepa2", variant)
        )


@pytest.mark.parametrize(("variant", "tower"), [("internvideo2", 88), ("internvideo2_1b", 1021)])
def test_internvideo2s_sizes_in_millions(variant, tower):
    """Counted by hand from the published widths and depths. LoRA has rank 16 on three matrices."""
    model = Recogniser(outline.architecture(load_config(f"sthcom:{variant}")))
    sizes = {name: math.prod(shape) for name, shape in model.shapes().items()}
    blocks = model.architecture.video.transformer
    lora = sum(size for name, size in sizes.items() if "_lora." in name)
    assert lora == blocks.layers * 16 * (6 * blocks.width + 2 * blocks.mlp_width)
    video = sum(size for name, size in sizes.items() if name.startswith("video."))
    assert (video - lora) / 1e6 == pytest.approx(tower, rel=0.02)


def internvideo2(once, text):
    folder = once("internvideo2", model_folders.write_internvideo2)
    return {
        "model.video.pretrained": folder / "both.pt",
        "model.video.overlay": None,
        "model.video.scratch.layers": 1,
        "model.video.lora.rank": 2,
        "model.labels.pretrained": folder / text,
        "model.labels.tokenizer": folder if text == "both.pt" else None,
    }


SYSTEMS = {
    "sthcom:internvideo2,best": lambda once: (
        internvideo2(once, "bert") | {"model.head.pooling": "attention", "train.remat": True}
    ),
    "sthcom:internvideo2,lora": lambda once: (
        internvideo2(once, "both.pt") | {"model.towers": "independent"}
    ),
    "meccano:k4": lambda _: {
        "model.video.pretrained": None,
        "model.video.scratch.width": 4,
        "model.video.scratch.heads": 1,
        "model.video.scratch.layers": 4,
        "data.frames": 2,
        "data.resolution": 32,
    },
    "demo:joint,atomic": lambda _: {"model.video.scratch.layers": 1, "loss.label_smoothing": 0.1},
    "custom:c2c_shared": lambda once: {
        "model.video.pretrained": once("dinov2", model_folders.write_dinov2),
        "model.head.width": 6,
    },
    "custom:siglip": lambda once: {
        "model.video.pretrained": once("siglip", model_folders.write_siglip)
    },
    "custom:vjepa2": lambda once: {
        "model.video.pretrained": once("vjepa2", model_folders.write_vjepa2),
        "model.video.lora.rank": 2,
    },
    "sthcom:lora": lambda once: {
        "model.video.pretrained": once("clip", model_folders.write_clip),
        "model.video.lora.targets": "qkv,out",
    },
    "sthcom:aim": lambda once: {
        "model.video.pretrained": once("vit", model_folders.write_vit),
        "model.labels.pretrained": once("internvideo2", model_folders.write_internvideo2) / "1b.pt",
        "model.labels.tokenizer": once("internvideo2", model_folders.write_internvideo2) / "bert",
    },
}


def parts_of(config):
    """By registry, the names of those that train in this config."""
    architecture, _ = building.load(config, VOCABULARY, [("",)] * len(config.model.head.extras))
    sources = [
        hub.Pretrained(name)
        for name in (config.model.video.pretrained, config.model.labels.pretrained)
        if name
    ]
    return {
        VIDEO_TOWERS: {config.model.video.kind, architecture.video.kind},
        LABEL_TOWERS: {architecture.labels.kind},
        HEADS: {config.model.head.kind},
        LOSSES: {name for name, term in terms_of(config).items() if term.is_on(config)},
        FAMILIES: {
            name
            for name, family in FAMILIES.built_in().items()
            for model in sources
            if model.config.get("model_type") in family.model_types
            or (model.is_file and not family.model_types and family.text(model))
        },
    }


def test_every_registered_part_is_among_those_that_are_trained_below(
    fields, quick_fields, light_fields, once
):
    used = [parts_of(load_config(name, fields | more(once))) for name, more in SYSTEMS.items()]
    used.append(parts_of(load_config("quick", quick_fields)))
    used.append(parts_of(load_config("quick:light", light_fields)))
    # tests/training/test_sizing.py trains and exports this one.
    used.append(parts_of(load_config("quick", quick_fields | {"model.video.kind": "video_only"})))
    for registry in used[0]:
        assert set().union(*(parts[registry] for parts in used)) == registry.built_in().keys()


def train_resume_and_export(config, fields, folder, video, monkeypatch):
    run, halfway, save = folder / "run", folder / "halfway", Checkpoints.save
    fields = fields | {"train.checkpoint_every_steps": 4}

    def save_and_copy(checkpoints, state, progress):
        save(checkpoints, state, progress)
        if progress.step == 4:
            checkpoints.wait()
            shutil.copytree(run, halfway)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_copy)
        commands.call(*commands.training(run, fields, config))
    assert 4 not in commands.saved_steps(run)
    before, after = commands.final_weights(halfway), commands.final_weights(run)
    changed = [(before[name] != after[name]).any() for name in after]
    assert np.mean(changed) > 0.9
    commands.call(*commands.training(halfway, fields, config))
    commands.assert_same_run(halfway, run)
    return export_and_import(run, fields, folder, video)


def export_and_import(run, fields, folder, video, tolerance=1e-5):
    commands.call("export", f"--model={run}", f"--out={folder / 'out'}")
    module = runpy.run_path(str(folder / "out/rcore_torch.py"))["load"](folder / "out")
    predictor, scores = rcore_jax.Predictor(run), module(module.read_video(video)[None])
    np.testing.assert_allclose(scores["pair"][0].detach(), predictor.scores(video), 1e-5, tolerance)
    best = predictor.predict(video)[0]
    for part, names in module.extras.items():
        assert getattr(best, part) == (names[scores[part].argmax()] or None)

    labels = f"--labels={fields['data.labels']}"
    commands.call("import", folder / "out/model.safetensors", labels, f"--out={folder / 'back'}")
    commands.call("export", f"--model={folder / 'back'}", f"--out={folder / 'again'}")
    np.testing.assert_equal(
        *(read_safetensors(folder / f"{n}/model.safetensors") for n in ("again", "out"))
    )
    return run


def all_right_on_seen_pairs(run, export):
    """By the exported module, one test clip at a time."""
    data, module, hits = RunFolder(run).config.data, rcore_torch.load(export), []
    labels, splits = preparation.prepare(datasets.read(data), ["test"], data)
    names = {"verb": module.verbs, "object": module.objects} | module.extras
    trained = {(clip.verb, clip.object) for clip in labels.split("train")}
    for index, clip in enumerate(labels.split("test")):
        frames = transforms.centre_crop(splits["test"].frames(index), data.resolution)
        scores = module(torch.tensor(frames[None]))
        if (clip.verb, clip.object) in trained:
            hits.append(
                all(names[n][scores[n].argmax()] == (getattr(clip, n) or "") for n in names)
            )
    return 100 * np.mean(hits)


@pytest.mark.parametrize("config", SYSTEMS)
def test_it_trains_resumes_and_exports(config, fields, once, small_set, tmp_path, monkeypatch):
    fields, video = fields | SYSTEMS[config](once), small_set.with_name("1.mp4")
    run = train_resume_and_export(config, fields, tmp_path, video, monkeypatch)
    metrics = commands.metrics(run)
    if "atomic" in config:
        assert set(metrics["reachability"]["unseen_top_k"].values()) == {0}
        assert [p.seen for p in rcore_jax.Predictor(run).predict(video, top_k=9)] == [True] * 6
    if "k4" in config:
        top = {name: part["seen_top_k"] for name, part in metrics["components"].items()}
        assert top["verb"]["1"] == metrics["open_world"]["seen"]["verb"]
        assert top["joint"]["1"] <= min(top[part]["1"] for part in ("object", "target", "tool"))
        assert top["joint"]["1"] == pytest.approx(all_right_on_seen_pairs(run, tmp_path / "out"))
        assert "Each component on its own" in (run / "report.html").read_text()
    if "internvideo2" in config:
        trainable = json.loads((tmp_path / "out/model.json").read_text())["trainable"]
        assert "video_encoder.blocks.0.attn.qkv.weight" in trainable
        assert "video_encoder.blocks.0.attn.proj.weight" not in trainable
        assert not any(
            "lora" in name for name in read_safetensors(tmp_path / "out/model.safetensors")
        )


def test_a_fitted_head_fits_again_alike_and_exports(quick_run, quick_fields, small_set, tmp_path):
    run = shutil.copytree(quick_run, tmp_path / "run")
    commands.call(*commands.training(run, quick_fields, "quick"))
    np.testing.assert_equal(*(RunFolder(folder).best_weights() for folder in (run, quick_run)))
    assert commands.metrics(run) == commands.metrics(quick_run)
    # Names' standard scores magnify the rounding of a small tower's nearly constant logits.
    export_and_import(run, quick_fields, tmp_path, small_set.with_name("1.mp4"), 1e-4)


def test_independent_towers_and_c2c_over_them(fields, small_set, tmp_path, monkeypatch):
    fields, video = fields | {"model.video.scratch.layers": 1}, small_set.with_name("1.mp4")
    solo = train_resume_and_export(
        "demo:independent", fields, tmp_path / "solo", video, monkeypatch
    )
    assert RunFolder(solo).manifest.settings()["train.select"] == "seen_by_component"
    fields |= {"model.start_from": solo, "train.epochs": 1}
    # Unlike the demo, `custom` asks for a frozen tower with adapters.
    words = commands.training(tmp_path / "again", fields, "custom:independent")
    assert "cannot share frozen weights" in commands.refusal(*words)
    commands.call(*commands.training(tmp_path / "c2c", fields, "custom:c2c_indep"))
    towers = {k: w for k, w in RunFolder(solo).best_weights()[0].items() if "video." in k}
    assert (towers["video.positions"] != towers["object_video.positions"]).all()
    np.testing.assert_equal(RunFolder(tmp_path / "c2c").frozen_weights(), towers)


def test_an_independent_component_learns_nothing_from_the_others_labels():
    config = load_config("demo:independent", {"train.gradient_clip": 1e-3, "data.frames": 2})
    step = workload.step(config, Devices.first())
    state = TrainState.initial(noise.weights(step.model))
    constants = Constants({}, Pairs.of(outline.vocabulary()), 0)
    batch, update = noise.batch(config, 4), jax.jit(step.update)
    relabelled = batch | dict.fromkeys(("object", "donor_object"), batch["object"][::-1] // 2)
    ours, theirs = (update(state, constants, b)[0].first_moments for b in (batch, relabelled))
    same = {name for name in ours if np.array_equal(ours[name], theirs[name])}
    assert same == {name for name in ours if name.startswith(("video.", "head.verb_"))}
