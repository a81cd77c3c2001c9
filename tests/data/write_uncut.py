"""Writes `stored/vN/uncut`: a run with a frame model, a new recording, and its timelines.

Run it in a clone of the release that is to store them. Its argument is the folder.
"""

import contextlib
import csv
import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import rcore_jax
from tests import model_folders, numbered_videos

WAYS = {"push": (0, 2), "pull": (0, -2), "lift": (-2, 0)}
COLOURS = {"red": (1, 0.3, 0.3), "blue": (0.3, 0.3, 1)}
PAIRS = [(verb, colour) for verb in WAYS for colour in COLOURS]
# The arguments of `Predictor` and of its `timeline`, by the name of their answer.
CASES = {
    "plain": ({}, {}),
    "keep_idle": ({}, {"keep_idle": True}),
    "new_share": ({"new_share": 0.6}, {}),
    "some_names": ({"verbs": ["push", "lift"], "objects": ["red"]}, {}),
    "windows": ({}, {"window": 2.5}),
}
KEPT = (
    "config.json",
    "vocabulary.json",
    "metrics.json",
    "frozen.safetensors",
    "trainable.safetensors",
    "frame_model.safetensors",
    "known_footage.safetensors",
)


def record(path, pairs, seed):
    """A texture in the object's colour moves the verb's way, and rests after every other action."""
    rng = np.random.default_rng(seed)
    texture = rng.integers(60, 256, (8, 8, 1)).repeat(6, 0).repeat(6, 1)
    frames, rows = [], []
    for number, (verb, colour) in enumerate(rng.permutation(pairs).tolist()):
        start = len(frames)
        for _ in range(rng.integers(16, 28)):
            texture = np.roll(texture, WAYS[verb], (0, 1))
            frames.append((texture * COLOURS[colour]).astype(np.uint8))
        rows.append((path.name, start / 8, len(frames) / 8, verb, colour))
        if number % 2:
            frames += [texture.repeat(3, 2).astype(np.uint8)] * 16
    numbered_videos.write(
        path, len(frames), "libvpx", 8, size=(48, 48), draw=lambda i, *_: frames[i]
    )
    return rows


def timelines(run, video):
    found = {}
    for name, (opening, asking) in CASES.items():
        segments = rcore_jax.Predictor(run, **opening).timeline(video, **asking)
        found[name] = [dataclasses.asdict(segment) for segment in segments]
    return found


def main(out):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with open("segments.csv", "w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["path", "start", "end", "verb", "object"])
            for seed in range(3):
                table.writerows(record(Path(f"{seed}.webm"), PAIRS[:-1], seed))
        fields = {
            "data.labels": "segments.csv",
            "data.cache": "cache",
            "data.resolution": 32,
            "model.video.pretrained": str(model_folders.write_siglip(Path("siglip"))),
            "model.video.options.motion": str(model_folders.write_dinov2(Path("dinov2"))),
        }
        rcore_jax.train(rcore_jax.load_config("quick:light", fields), "run")

        (out / "run").mkdir(parents=True)
        for name in KEPT:
            shutil.copy(f"run/{name}", out / "run")
        for path in (out / "run").glob("*.json"):
            path.write_text(path.read_text().replace(f"{scratch}/", ""))
        record(out / "new.webm", PAIRS, 9)
        found = timelines(out / "run", out / "new.webm")
        (out / "segments.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
