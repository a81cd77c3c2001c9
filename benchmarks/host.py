"""What a fully mixed training clip costs the host: on one core, by stage, and with more workers.

    python -m benchmarks.host [--videos=DIR] [--json]

The baseline is decoding the clip's video file, with no conversion, resizing or mixing.
"""

import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import commands, footage
from benchmarks.output import Row, show
from input_pipeline import decoding, loader, mixing, motion, preparation, transforms
from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from input_pipeline.training_set import TrainingSet
from rcore_jax.config import Config

_ROUNDS, _BATCH, _BATCHES_PER_WORKER = 7, 16, 12


def main() -> None:
    parser = commands.parser(__doc__, "sthcom")
    footage.add_option(parser)
    arguments, config = commands.parse(parser)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as scratch:
        paths = footage.videos(arguments.videos, Path(scratch))
        training_set = _prepared(paths, config, scratch)
        stages = _stages(paths, training_set)
        decode, whole = stages["decode the video (baseline)"], stages["a whole mixed clip"]
        results = {
            "ms_per_clip": whole,
            "times_decoding": whole / decode,
            **_mask_overlap(training_set),
            "stages": [
                {"stage": name, "ms_per_clip": ms, "times_decoding": ms / decode}
                for name, ms in stages.items()
            ],
            "workers": _scaling(training_set, config.data.thread_count),
        }
    show(results, arguments.json)


def _prepared(paths: Sequence[Path], config: Config, cache: str) -> TrainingSet:
    """Each video under two objects, so that even one has a donor."""
    clips = [Clip(f"{p}{o}", "verb", o, Source(p), "train") for o in "ab" for p in paths]
    data = config.data.model_copy(update={"cache": cache})
    labels, records = preparation.prepare(Labels(Path(cache), tuple(clips)), ["train"], data)
    return TrainingSet.of(labels, records["train"], data, config.cpr.mixing).with_probability(1)


def _stages(paths: Sequence[Path], training_set: TrainingSet) -> dict[str, float]:
    """The best of several rounds, which take turns so that all stages meet the same machine."""
    data, rng, indices = training_set.data, np.random.default_rng(0), range(len(paths))
    wanted = range(0, data.frames * data.jitter, data.jitter)
    frames = [training_set.clips.frames(index, wanted) for index in indices]
    clips = [_crop(clip, data.resolution, rng) for clip in frames]
    masks, cells = [*map(motion.motion_masks, clips)], training_set.mixing.mask_resolution

    def decode(index: int) -> int:
        with decoding.opened(Source(paths[index])) as decoder:
            return sum(1 for _ in decoder.frames())

    stages: dict[str, Callable[[int], Any]] = {
        "decode the video (baseline)": decode,
        "read its record": lambda i: training_set.clips.frames(i, wanted),
        "crop and resize": lambda i: _crop(frames[i], data.resolution, rng),
        "motion masks": lambda i: motion.motion_masks(clips[i], cells),
        "the donor's frame": lambda i: _crop(
            training_set.clips.frames(i, [0]), data.resolution, rng
        ),
        "mix": lambda i: mixing.mix_in_place(clips[i], masks[i], clips[i - 1][0], 0.25),
        "a whole mixed clip": lambda i: training_set.example(i, rng),
        "exact masks, instead": lambda i: motion.motion_masks(clips[i]),
    }
    rounds = [
        [timeit.timeit(lambda s=stage: [*map(s, indices)], number=1) for stage in stages.values()]  # type: ignore[misc]
        for _ in range(_ROUNDS)
    ]
    return dict(zip(stages, (1000 * np.min(rounds, axis=0) / len(paths)).tolist(), strict=True))


def _crop(frames: transforms.Frames, resolution: int, rng: np.random.Generator) -> np.ndarray:
    height, width, _ = frames[0].shape
    return transforms.draw_crop(height, width, rng).apply(frames, resolution)


def _mask_overlap(training_set: TrainingSet) -> dict[str, float]:
    """Against the exact masks, on training crops."""
    unmixed, rng, overlaps = training_set.with_probability(0), np.random.default_rng(0), []
    for index in range(len(training_set.verbs)):
        clip = unmixed.example(index, rng)["clips"]
        exact = motion.motion_masks(clip)
        fast = motion.motion_masks(clip, training_set.mixing.mask_resolution)
        overlaps.append((exact & fast).sum() / (exact | fast).sum())
    return {"mask_iou": float(np.mean(overlaps)), "worst_clip_mask_iou": float(min(overlaps))}


def _scaling(training_set: TrainingSet, cores: int) -> list[Row]:
    """Through the real loader, from the moment when every worker has started."""
    rates = {}
    for workers in sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)}):
        steps = range((_BATCHES_PER_WORKER + 2) * workers)
        batches = loader.training_batches(
            training_set, batch_size=_BATCH, steps=steps, seed=0, workers=workers
        )
        times = [time.perf_counter() for _ in batches][2 * workers - 1 :]
        rates[workers] = _BATCH * (len(times) - 1) / (times[-1] - times[0])
    return [
        {"workers": workers, "clips_per_s": rate, "times_one_worker": rate / rates[1]}
        for workers, rate in rates.items()
    ]


if __name__ == "__main__":
    commands.run(main)
