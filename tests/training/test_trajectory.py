"""Thirty steps of the whole recipe, against a plain PyTorch loop that works as the authors' does.

The loop shares the run's initial weights, its batches and its orders of shuffled frames. The
losses, the label sets, the ramps, the schedule and the optimiser's groups are written out here.
"""

import math

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rcore_jax
from input_pipeline import datasets
from input_pipeline.cache import preparation
from input_pipeline.loading import loader
from input_pipeline.loading.training_set import TrainingSet
from rcore_jax.exchange import layout, rcore_torch
from rcore_jax.training import starting
from rcore_jax.training import step as training_step
from tests import commands, model_folders

# Only the first pair is frequent, and three are unseen.
COUNTS = torch.tensor([[12, 1, 1, 0], [1, 2, 0, 2], [0, 2, 2, 1]])
FREQUENT = [(0, 0)]
EPOCHS, STEPS_PER_EPOCH, BATCH, GROUP, WARMUP_EPOCHS = 10, 3, 8, 4, 2
RATE, DECAY, TEXT_RATE, TEXT_DECAY = 2e-3, 0.3, 5e-4, 0.1
RECIPE = {
    "model.video.stochastic_depth": 0,
    "cpr.group_size": GROUP,
    "cpr.mixing.probability": 0.8,
    "cpr.margin_loss.start_epoch": 4,
    "cpr.margin_loss.end_epoch": 4,
    "torc.start_epoch": 1,
    "torc.end_epoch": 5,
    "train.epochs": EPOCHS,
    "train.batch_size": BATCH,
    # Each pass takes every other clip, so it cuts across the groups.
    "train.device_batch_size": BATCH // 2,
    "train.warmup_epochs": WARMUP_EPOCHS,
    "train.learning_rate": RATE,
    "train.weight_decay": DECAY,
    "train.text_learning_rate": TEXT_RATE,
    "train.text_weight_decay": TEXT_DECAY,
}


def write_labels(path, videos):
    pairs = [pair for pair, count in np.ndenumerate(COUNTS.numpy()) for _ in range(count)]
    rows = [(pair, "train") for pair in pairs]
    rows += [(pair, split) for split in ("val", "test") for pair in [(0, 0), (0, 3)]]
    lines = [
        f"{videos}/{number}.mp4,{'abc'[verb]},{'wxyz'[object_]},{split}"
        for number, ((verb, object_), split) in enumerate(rows, 1)
    ]
    path.write_text("\n".join(["path,verb,object,split", *lines]))
    return path


def losses_of_a_group(module, clips, verb, own, donor, weight, order):
    features, labels = module.features(clips), module.embed_labels()
    logits = {name: 14 * scores for name, scores in module.score(features, labels).items()}

    label_set = COUNTS > 0
    label_set[verb[weight > 0], donor[weight > 0]] = True
    pairs = logits["pair"].masked_fill(~label_set, -torch.inf).flatten(1)

    def mixed(logits, own, donor):
        own, donor = (F.cross_entropy(logits, y, reduction="none") for y in (own, donor))
        return ((1 - weight) * own + weight * donor).mean()

    margin = torch.zeros(())
    for grid, v, o, d, share in zip(logits["pair"], verb, own, donor, weight, strict=True):
        for rival in FREQUENT:
            if share > 0 and (rival[0] == v or rival[1] == d) and rival not in [(v, o), (v, d)]:
                margin = margin + F.relu(grid[rival] - grid[v, d] + 0.5) / len(clips)

    frames, encode = features["verb"], module.c2c_VE1
    shuffled = encode(frames[torch.arange(len(frames))[:, None], order])
    p = (7 * F.normalize(shuffled) @ labels[0].T).softmax(dim=1)
    return {
        "verb": F.cross_entropy(logits["verb"], verb),
        "object": mixed(logits["object"], own, donor),
        "composition": mixed(pairs, 4 * verb + own, 4 * verb + donor),
        "cpr_margin": margin,
        "torc_cosine": F.cosine_similarity(encode(frames), encode(frames.flip(1))).mean(),
        "torc_negative_entropy": (p * p.log()).sum(dim=1).mean(),
    }


def total(losses, epoch):
    torc = losses["torc_cosine"] + losses["torc_negative_entropy"]
    return (
        0.2 * (losses["verb"] + losses["object"])
        + losses["composition"]
        + min(max((epoch - 1) / 4, 0), 1) * torc
        + (0.1 if epoch >= 4 else 0) * losses["cpr_margin"]
    )


def rate_factor(step):
    warmup, steps = WARMUP_EPOCHS * STEPS_PER_EPOCH, EPOCHS * STEPS_PER_EPOCH
    if step < warmup:
        return 0.1 + 0.9 * step / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def optimiser_of(module):
    groups = []
    for name, weight in module.named_parameters():
        if name.startswith("prompt_learner"):
            groups.append({"params": weight, "lr": TEXT_RATE, "weight_decay": TEXT_DECAY})
        elif "temporal_embedding" in name or "ln_post" in name:
            groups.append({"params": weight, "lr": RATE, "weight_decay": 0})
        elif "Adapter" in name or name.startswith("c2c_"):
            groups.append({"params": weight, "lr": RATE, "weight_decay": DECAY})
    return torch.optim.AdamW(groups, eps=1e-8)


def train_in_pytorch(module, batches, seed):
    """Returns each step's losses."""
    optimiser = optimiser_of(module.train())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate_factor)
    logged = []
    for step, batch in enumerate(batches):
        key = jax.random.fold_in(jax.random.key(seed), step)
        order = np.array(training_step.with_randomness(batch, key).permutation)
        indices = (torch.tensor(batch[name]).long() for name in ("verb", "object", "donor_object"))
        arrays = [batch["clips"], *indices, batch["mix_weight"], order]
        groups = zip(*(torch.as_tensor(array).split(GROUP) for array in arrays), strict=True)
        by_group = [losses_of_a_group(module, *group) for group in groups]
        losses = {name: sum(g[name] for g in by_group) / len(by_group) for name in by_group[0]}
        losses["loss"] = total(losses, step // STEPS_PER_EPOCH)
        optimiser.zero_grad()
        losses["loss"].backward()
        optimiser.step()
        schedule.step()
        logged.append({name: value.item() for name, value in losses.items()})
    return logged


def test_a_run_follows_pytorchs_trajectory(small_fields, small_set, once, tmp_path):
    places = {
        "data.labels": write_labels(tmp_path / "labels.csv", small_set.parent),
        "model.video.pretrained": once("clip", model_folders.write_clip),
    }
    config = rcore_jax.load_config("sthcom", small_fields | places | RECIPE)
    events = []
    rcore_jax.train(config, tmp_path / "run", callbacks=[events.append])
    ours = [event.metrics for event in events if event.kind == "step"]

    commands.call("export", f"--model={tmp_path / 'run'}", f"--out={tmp_path / 'export'}")
    module = rcore_torch.load(tmp_path / "export")
    labels = datasets.read(config.data)
    model, initial = starting.initial_model(config, labels)
    start = layout.to_state_dict(initial, model.architecture)
    module.load_state_dict({name: torch.tensor(value) for name, value in start.items()})
    frames = preparation.prepare(labels, ["train"], config.data)[1]["train"]
    batches = loader.training_batches(
        TrainingSet.of(labels, frames, config.data, config.cpr.mixing),
        batch_size=BATCH,
        steps=range(30),
        seed=config.seed,
        workers=0,
    )
    theirs = train_in_pytorch(module, batches, config.seed)

    for step, (logged, expected) in enumerate(zip(ours, theirs, strict=True)):
        assert {name: logged[f"train/{name}"] for name in expected} == pytest.approx(
            expected, abs=1e-4
        ), step
    assert sum(losses["cpr_margin"] > 0 for losses in theirs[12:]) > 9

    end = layout.to_state_dict(
        initial | commands.final_weights(tmp_path / "run"), model.architecture
    )
    for name, weight in module.state_dict().items():
        moved = np.linalg.norm(weight.numpy() - start[name])
        assert np.linalg.norm(end[name] - weight.numpy()) <= 1e-3 * moved, name
