"""Timelines: how right and how fast they are, and which clips a model rejects.

python -m benchmarks.timeline rendered --model=DEMO       # segmental F1, with pauses
python -m benchmarks.timeline joined --model=RUN          # its test clips, end to end
python -m benchmarks.timeline speed --model=RUN [--video=FILE] [--seconds=3600]
python -m benchmarks.timeline rejection --model=RUN [--foreign LABELS...]
"""

import argparse
import contextlib
import dataclasses
import io
import itertools
import tempfile
import time
import typing
from pathlib import Path

import numpy as np

import rcore_jax
from benchmarks import commands, output, recordings, timing
from benchmarks.output import Row
from benchmarks.recordings import Pause
from input_pipeline import datasets
from input_pipeline.clips import Clip, Source
from input_pipeline.labels import read_labels
from input_pipeline.video.recording import Recording
from rcore_jax import cli
from rcore_jax.cli import options
from rcore_jax.inference import inputs, training_statistics
from rcore_jax.inference.classifier import ClipClassifier, InferenceOptions
from rcore_jax.inference.idle import ACTION_THRESHOLD
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action

_PAUSES = typing.get_args(Pause)
_BARS = 191 * np.array(
    [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1]]
)


def rendered(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    """Every pair, seen or not, twice in each video."""
    predictor, rows = rcore_jax.Predictor(arguments.model), []
    pairs = 2 * list(itertools.product(predictor.verbs, predictor.objects))
    for pause, seed in itertools.product(_PAUSES, arguments.seeds):
        order, path = np.random.default_rng(seed).permutation(len(pairs)), scratch / "long.mp4"
        truth = recordings.rendered(path, [pairs[i] for i in order], pause, seed)
        rows.append({"pauses": pause, "seed": seed} | _judged(predictor, path, truth))
    return rows


def joined(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    predictor, path = rcore_jax.Predictor(arguments.model), scratch / "joined.mp4"
    clips = _test_clips(arguments)
    truth = recordings.joined(
        path, clips, round(1 / Recording.open(clips[0].source.path).frame_seconds)
    )
    return [_judged(predictor, path, truth)]


def speed(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    """The command on a tenth of the video and on all of it, each time in a process of its own."""
    piece, rows = arguments.video or scratch / "piece.mp4", []
    if arguments.video is None:
        vocabulary = RunFolder(arguments.model).vocabulary
        recordings.rendered(
            piece, [*itertools.product(vocabulary.verbs, vocabulary.objects)], "at rest", 0
        )
    for seconds in arguments.seconds / 10, arguments.seconds:
        recordings.repeated(piece, scratch / "long.mp4", seconds)
        for state in "new", "cached":
            row = commands.in_own_process(_timed, arguments.model, scratch / "long.mp4")
            rows.append({"video": state} | row)
    return rows


def rejection(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    run, rng = RunFolder(arguments.model), np.random.default_rng(0)
    classifier = ClipClassifier(run, InferenceOptions(reject=True))
    shape = 8, 180, 322, 3
    groups: dict[str, list[Source]] = {"test, seen pairs": [], "test, unseen pairs": []}
    for clip in _test_clips(arguments):
        is_seen = run.vocabulary.seen.flat[run.vocabulary.pair_indices([clip])[0]]
        groups[f"test, {'seen' if is_seen else 'unseen'} pairs"].append(clip.source)
    for name, frames in {
        "black": np.zeros(shape),
        "dark noise": rng.integers(12, size=shape),
        "colour bars": np.broadcast_to(_BARS.repeat(46, axis=0), shape),
    }.items():
        recordings.write(scratch / f"{name}.mp4", np.ascontiguousarray(frames, np.uint8), 8)
        groups[name] = [Source(scratch / f"{name}.mp4")]
    for table in arguments.foreign:
        found = read_labels(table).clips
        chosen = rng.permutation(len(found))[: arguments.foreign_clips]
        groups[table.parent.name] = [found[i].source for i in chosen]

    clips = [Clip("", "", "", source, None) for group in groups.values() for source in group]
    reader = inputs.of(run.config.data, run.config.train)
    descriptors = training_statistics.describe_clips(run, clips, classifier.weights, reader)
    assert classifier.statistics
    scores = classifier.statistics.idle_detector.action_scores(descriptors)
    is_kept = iter(scores >= ACTION_THRESHOLD)
    return [
        {
            "clips": name,
            "count": len(group),
            "kept %": 100 * np.mean([next(is_kept) for _ in group]),
        }
        for name, group in groups.items()
        if group
    ]


def _judged(predictor: rcore_jax.Predictor, path: Path, truth: list[Action]) -> Row:
    started, segments = time.perf_counter(), predictor.timeline(path)
    took, span = time.perf_counter() - started, LabelledSpan(path, 0, truth[-1].end, truth)
    found = [Action(s.start, s.end, s.verb, s.object) for s in segments]
    baseline = dataclasses.replace(BlindBaseline.fit([span]), template=())
    scores = scores_beside_blind([Trial(span, found)], [baseline])
    times, true_times = ([a._replace(verb="", object="") for a in x] for x in (found, truth))
    unnamed = scoring.figures([Trial(dataclasses.replace(span, actions=true_times), times)])
    return {
        "actions": len(truth),
        "segments": len(found),
        "F1@50": scores["f1_50"],
        "without the video": scores["blind"]["f1_50"],
        "times alone": unnamed["f1_50"],
        "frames": scores["frames"],
        "× real time": truth[-1].end / took,
    }


def _timed(model: Path, path: Path) -> Row:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["timeline", f"--model={model}", str(path)])
    took, seconds = time.perf_counter() - started, Recording.open(path).seconds
    peak = timing.peak_resident_bytes() / 1e6
    return {"video s": seconds, "took s": took, "share": took / seconds, "peak MB": peak}


def _test_clips(arguments: argparse.Namespace) -> list[Clip]:
    clips = datasets.read(RunFolder(arguments.model).config.data).split("test")
    return [clips[i] for i in np.random.default_rng(0).permutation(len(clips))[: arguments.clips]]


def main() -> None:
    tasks = {task.__name__: task for task in (rendered, joined, speed, rejection)}
    parser = commands.parser(__doc__)
    parser.add_argument("task", choices=tasks)
    options.add_model(parser)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--clips", type=int, help="how many of the test clips; default: all")
    parser.add_argument(
        "--video", type=options.path, help="for speed, to repeat; default: rendered"
    )
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--foreign", type=options.path, nargs="+", default=[], metavar="LABELS")
    parser.add_argument("--foreign_clips", type=int, default=100, help="from each table")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        output.show(tasks[arguments.task](arguments, Path(scratch)), arguments.json)


if __name__ == "__main__":
    commands.run(main)
