"""Pretrained towers against transformers, and the loader's strictness."""

import json
import shutil
import subprocess
import sys

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.experiments import building
from rcore_jax.experiments.config_files import parse
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.towers import prompts
from rcore_jax.weights import hub
from tests import model_folders
from tests.marks import slow
from tests.reference import DATA

VERBS, OBJECTS = ("close [it]", "open", "turn upside down"), ("door", "tin can")
VOCABULARY = Vocabulary(VERBS, OBJECTS, np.ones((3, 2), int))
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load(name, resolution=32, labels="text", vocabulary=VOCABULARY):
    fields = {"model.video.pretrained": str(name), "model.labels.kind": labels}
    return building.load(parse({}, fields | {"data.resolution": resolution}), vocabulary)


def fresh_model(*arguments):
    """Adapters start at zero, so the adapted tower must equal the pretrained one."""
    architecture, given = load(*arguments)
    assert architecture.video.first_adapted_layer is not None
    model = Recogniser(architecture)
    return model, model.initialise(0, given)


def assert_same_features(model, weights, theirs, statistics, tolerance):
    side = model.architecture.video.resolution
    frames = np.random.default_rng(0).integers(0, 256, (2, side, side, 3), np.uint8)
    pixels = (
        torch.tensor((frames / 255 - statistics[0]) / statistics[1]).float().permute(0, 3, 1, 2)
    )
    with torch.no_grad():
        expected = torch.nn.functional.normalize(theirs(pixels), dim=-1)
    (features,) = jax.jit(model.tower_features)(weights, frames[None])
    np.testing.assert_allclose(features, expected, 0, tolerance)


def legacy_folder(folder, keep):
    folder.mkdir(exist_ok=True)
    for name in "config.json", keep:
        shutil.copy(DATA / "legacy_clip" / name, folder)
    model_folders.write_tokenizer(folder)
    return folder


CLIP_FORMATS = {
    "safetensors": model_folders.write_clip,
    "sharded": lambda folder: model_folders.write_clip(folder, max_shard_size="60kB"),
    "bfloat16": lambda folder: model_folders.write_clip(folder, torch.bfloat16),
    "flax": lambda folder: legacy_folder(folder, "flax_model.msgpack"),
    "pytorch": lambda folder: legacy_folder(folder, "pytorch_model.bin"),
}


@pytest.fixture
def clip_folder(tmp_path):
    return model_folders.write_clip(tmp_path)


@pytest.mark.parametrize("file_format", CLIP_FORMATS)
def test_clip_in_each_file_format(file_format, tmp_path):
    folder = CLIP_FORMATS[file_format](tmp_path)
    assert (folder / "model.safetensors.index.json").exists() == (file_format == "sharded")
    source = DATA / "legacy_clip" if file_format == "flax" else folder
    theirs = transformers.CLIPModel.from_pretrained(source, dtype=torch.float32)
    model, weights = fresh_model(folder)

    def image_features(pixels):
        return theirs.get_image_features(pixels).pooler_output

    assert_same_features(model, weights, image_features, IMAGENET, 2e-6)

    for kind in "verb", "object":
        weights[f"labels.{kind}_projection.kernel"] = np.eye(theirs.config.projection_dim)
        weights[f"labels.{kind}_projection.bias"] = np.zeros(theirs.config.projection_dim)
    ours = jax.jit(model.embed_labels)(weights)
    names = ["close it", *VERBS[1:], *OBJECTS]
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
    tokens = tokenizer(
        [f"a photo of x {name}." for name in names], padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        expected = torch.nn.functional.normalize(theirs.get_text_features(**tokens).pooler_output)
    np.testing.assert_allclose(np.concatenate([ours.verbs, ours.objects]), expected, 0, 2e-6)


def check_image_model(name, kind, resolution, tolerance):
    if kind == "vit":
        theirs = transformers.ViTModel.from_pretrained(name, add_pooling_layer=False)
        options, statistics = {"interpolate_pos_encoding": True}, (0.5, 0.5)
    else:
        theirs, options, statistics = transformers.Dinov2Model.from_pretrained(name), {}, IMAGENET
    model, weights = fresh_model(name, resolution, "table")

    def class_token(pixels):
        return theirs(pixels, **options).last_hidden_state[:, 0]

    assert_same_features(model, weights, class_token, statistics, tolerance)


@pytest.mark.parametrize(("kind", "resolution"), [("vit", 48), ("dinov2", 24), ("dinov2", 32)])
def test_seeded_image_models(kind, resolution, tmp_path):
    folder = getattr(model_folders, f"write_{kind}")(tmp_path)
    check_image_model(folder, kind, resolution, 2e-6)


@pytest.mark.parametrize(
    ("name", "kind", "resolution"),
    [
        ("facebook/dinov2-small", "dinov2", 112),
        pytest.param("google/vit-base-patch16-224", "vit", 224, marks=slow),
    ],
)
def test_real_image_models(name, kind, resolution):
    model_folders.require_download(name)
    check_image_model(name, kind, resolution, 5e-6)


def test_openai_clip_downloads_only_its_flax_file_and_needs_no_pytorch(tmp_path):
    repository = legacy_folder(tmp_path / "hub", "flax_model.msgpack")
    shutil.copy(DATA / "legacy_clip" / "pytorch_model.bin", repository)
    program = f"""
import importlib.machinery, pathlib, shutil
finder = importlib.machinery.PathFinder
find = finder.find_spec
finder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
import huggingface_hub, numpy as np
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.experiments.config_files import load_config
from rcore_jax.experiments import building

def download(name, file, **options):
    assert name == "openai/clip-vit-base-patch16"
    if not (path := pathlib.Path({str(repository)!r}, file)).exists():
        raise huggingface_hub.errors.LocalEntryNotFoundError(file)
    return shutil.copy(path, {str(tmp_path)!r})

huggingface_hub.hf_hub_download = download
vocabulary = Vocabulary(("open",), ("door",), np.ones((1, 1)))
print(building.load(load_config("sthcom"), vocabulary)[1]["video.positions"].shape)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.strip() == "(785, 16)", result.stderr
    assert not (tmp_path / "pytorch_model.bin").exists()


def test_missing_extra_and_misshapen_tensors_are_all_named(clip_folder):
    tensors = safetensors.numpy.load_file(clip_folder / "model.safetensors")
    del tensors["vision_model.post_layernorm.bias"]
    tensors["vision_model.surprise"] = np.zeros(3, np.float32)
    tensors["visual_projection.weight"] = np.zeros((24, 31), np.float32)
    safetensors.numpy.save_file(tensors, clip_folder / "model.safetensors")
    with pytest.raises(UserError) as error:
        load(clip_folder)
    assert "Missing:\n  vision_model.post_layernorm.bias" in str(error.value)
    assert "Extra:\n  vision_model.surprise" in str(error.value)
    assert "visual_projection.weight is [24, 31], expected [24, 32]" in str(error.value)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("vocab.json", None, "has no tokenizer"),
        ("merges.txt", "#version: 0.2\n", "is not CLIP's"),
        ("model.safetensors", None, "has no weights"),
        ("model.safetensors", "cut short", "damaged or incomplete"),
        ("config.json", None, "config.json is missing"),
        ("config.json", json.dumps({"model_type": "bert"}), "is a 'bert' model"),
    ],
)
def test_broken_folders(clip_folder, file, content, message):
    (clip_folder / file).unlink()
    if content:
        (clip_folder / file).write_text(content)
    with pytest.raises(UserError, match=message):
        load(clip_folder)


def test_clip_refuses_a_berts_tokenizer(tmp_path):
    bert = model_folders.write_bert(tmp_path)
    assert len(prompts.tokenize(["a photo of x"], bert, is_clip=False)[0]) == 6
    with pytest.raises(UserError, match="is not CLIP's"):
        prompts.tokenize(["a photo of x"], bert)


def test_settings_that_do_not_fit_the_tower(clip_folder, tmp_path):
    with pytest.raises(UserError, match=r"multiple of the tower's patch, 8\. Try 40"):
        load(clip_folder, 36)
    with pytest.raises(UserError, match="'zzzzz"):
        load(clip_folder, vocabulary=Vocabulary(("z" * 71,), ("door",), np.ones((1, 1))))
    with pytest.raises(UserError, match=r"model\.labels\.kind=table"):
        load(model_folders.write_dinov2(tmp_path / "dinov2"))
    with pytest.raises(UserError, match="no model folder"):
        load(tmp_path / "absent")


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    (tmp_path / "config.json").write_text("{}")
    torch.save({"weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="could run code"):
        _ = hub.Pretrained(str(tmp_path)).tensors
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "fields", "message"),
    [
        ({"model_type": "siglip2"}, {}, "is a 'siglip2' model"),
        ({"vision_config": {"hidden_act": "relu"}}, {}, "MLPs use relu"),
        ({"text_config": {"hidden_act": "relu"}}, {}, "MLPs use relu"),
        ({}, {"data.resolution": 36}, "multiple of the tower's patch"),
        ({"model_type": "vit", "patch_size": 8}, {}, "has no text encoder"),
    ],
)
def test_what_the_config_shows_is_refused_before_weights_are_fetched(
    clip_folder, changes, fields, message, monkeypatch
):
    config, asked = json.loads((clip_folder / "config.json").read_text()), []
    (clip_folder / "config.json").write_text(json.dumps(config | changes))

    def download(name, file, **options):
        asked.append(file)
        if not (clip_folder / file).exists():
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return str(clip_folder / file)

    monkeypatch.setattr(hub, "_commits", {})
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(UserError, match=message):
        building.load(parse({}, {"data.resolution": 32} | fields), VOCABULARY)
    assert "config.json" in asked
    assert not [pattern for pattern in asked if "model" in pattern]


def test_what_goes_wrong_on_the_hub_is_named(tmp_path, monkeypatch):
    class Gated(huggingface_hub.errors.GatedRepoError):
        __init__ = Exception.__init__

    def failing_with(error, unless=()):
        def download(name, file, **options):
            if file not in unless:
                raise error
            return str(legacy_folder(tmp_path, "pytorch_model.bin") / file)

        monkeypatch.setattr(hub, "_commits", {})
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        return hub.Pretrained("some/model").tensors

    with pytest.raises(UserError, match=r"is gated\. Accept its terms"):
        failing_with(Gated("401"))
    with pytest.raises(UserError, match=r"\(peer closed connection\).*run this again"):
        failing_with(RuntimeError("peer closed connection"), unless=["config.json"])
    offline = huggingface_hub.errors.LocalEntryNotFoundError("offline")
    assert "logit_scale" in failing_with(offline, ["config.json", "pytorch_model.bin"])
