"""V-JEPA 2 against transformers, on seeded weights and on the real ones."""

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import traverse_util

from rcore_jax import UserError, load_config
from rcore_jax.planning import outline
from rcore_jax.pretrained import vjepa2
from rcore_jax.training import transfer
from rcore_jax.weights import hub
from tests import model_folders
from tests.marks import slow


def both(name, kind, frames, height, width):
    """Our vectors and logits for the clip and for each tubelet, their model, and its pixels."""
    published = vjepa2.published(hub.Pretrained(str(name)))
    spec = published.spec.model_copy(
        update={"frames": frames, "resolution": width, "height": height}
    )
    clip = np.random.default_rng(0).integers(0, 256, (1, frames, width, width, 3), np.uint8)
    tubelets, rows, columns = spec.token_grid
    groups = np.vstack([np.ones(tubelets), np.eye(tubelets)]).repeat(rows * columns, axis=1)
    variables = {"params": traverse_util.unflatten_dict(published.weights(), sep=".")["video"]}
    ours = jax.jit(lambda v: spec.module().apply(v, clip, groups, method="encode"))(variables)

    theirs = kind.from_pretrained(name)
    # transformers takes every grid to be square, so it is told each token's place on a wide one.
    side = theirs.config.crop_size // theirs.config.patch_size
    places = torch.tensor([side**2, side, 1]) @ torch.tensor(np.indices(spec.token_grid)).flatten(1)
    for layer in getattr(theirs, "vjepa2", theirs).encoder.layer:
        layer.attention.register_forward_pre_hook(
            lambda _, x, __: (x, {"position_mask": places[None]}), with_kwargs=True
        )
    pixels = torch.tensor((clip[0] / 255 - spec.pixel_mean) / spec.pixel_std).permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(
        pixels, (height, width), mode="bilinear", antialias=True
    )
    return ours, theirs.requires_grad_(False), pixels[None].float()


def check_classifier(name, *sizes, tolerance):
    ours, theirs, pixels = both(name, transformers.VJEPA2ForVideoClassification, *sizes)
    pooled = []
    theirs.pooler.cross_attention_layer.register_forward_pre_hook(lambda _, x: pooled.append(x))
    np.testing.assert_allclose(ours.logits[:, 0], theirs(pixels).logits, 0, tolerance)
    query, tokens = pooled[0]
    groups = tokens, *tokens.chunk(sizes[0] // 2, dim=1)
    expected = torch.cat([theirs.pooler.cross_attention_layer(query, g)[0] for g in groups], dim=1)
    np.testing.assert_allclose(ours.vectors, expected, tolerance, tolerance)


@pytest.mark.parametrize("sizes", [(4, 32, 32), (6, 16, 24)])
def test_a_seeded_classifier_on_any_grid(sizes, once):
    check_classifier(once("vjepa2", model_folders.write_vjepa2), *sizes, tolerance=1e-5)


def test_an_encoder_alone_gives_the_mean_of_each_tubelets_tokens(tmp_path):
    model_folders.write_vjepa2(tmp_path, transformers.VJEPA2Model)
    ours, theirs, pixels = both(tmp_path, transformers.VJEPA2Model, 4, 24, 32)
    entering = []
    second_half = theirs.encoder.layer[len(theirs.encoder.layer) // 2]
    second_half.register_forward_pre_hook(lambda _, x: entering.append(x[0]))
    tokens = theirs(pixels, skip_predictor=True).last_hidden_state
    midway = torch.nn.functional.layer_norm(entering[0], tokens.shape[-1:], eps=1e-6)
    np.testing.assert_allclose(ours.midway_means[:, 0], midway.mean(1), 0, 1e-5)
    np.testing.assert_allclose(ours.vectors[:, 1:], tokens.unflatten(1, (2, -1)).mean(2), 0, 1e-5)


@slow
def test_the_real_classifier():
    model_folders.require_download(vjepa2.ON_SOMETHING_SOMETHING)
    check_classifier(vjepa2.ON_SOMETHING_SOMETHING, 8, 160, 224, tolerance=1e-4)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("sthcom:vjepa2", {"model.video.pretrained": vjepa2.ON_SOMETHING_SOMETHING}),
        ("quick", {"data.dataset": "sthcom"}),
    ],
)
def test_a_checkpoint_that_knows_sthcoms_test_clips_is_refused_there(name, fields):
    with pytest.raises(UserError, match="trained on Something-Something's clips and labels"):
        outline.architecture(load_config(name, fields))


@pytest.mark.parametrize("parent", ["custom:vjepa2", "quick"])
def test_starting_from_a_model_on_that_checkpoint_is_refused_there_too(parent):
    source = outline.architecture(load_config(parent))
    transfer.video_tower(load_config("ek100com"), source, "parent")
    with pytest.raises(UserError, match="trained on Something-Something's clips and labels"):
        transfer.video_tower(load_config("sthcom"), source, "parent")


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("custom:vjepa2", {"data.frames": 7}, "multiple of the tower's tubelet, 2"),
        ("custom:vjepa2", {"model.video.pretrained": "facebook/dinov2-small"}, "not a V-JEPA 2"),
        ("quick", {"model.video.options.action": vjepa2.SELF_SUPERVISED}, "no pooler"),
        ("quick", {"model.video.options.video": "x"}, "only motion, action, sentences"),
    ],
)
def test_what_does_not_fit_is_named(name, fields, message):
    with pytest.raises(UserError, match=message):
        outline.architecture(load_config(name, fields))
