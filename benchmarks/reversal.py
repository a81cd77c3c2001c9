"""Whether trained adapters learn the direction of an action, on real clips of new recordings.

    python -m benchmarks.reversal --labels=events.csv --verb=sitdown --opposite=standup

The labels need a `recording` column. The recordings are dealt into as many parts as there are
seeds, and each seed tests another part, so every clip is tested once and the spread covers both the
seed and the recordings. A fifth of the other recordings choose the epoch. Finished runs are read,
so the command can be stopped and run again.
"""

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import rcore_jax
from benchmarks import commands, experiments
from benchmarks.output import Row, show
from input_pipeline import video
from input_pipeline.clips import Clip
from input_pipeline.labels import read_labels, tables
from rcore_jax.cli import options
from rcore_jax.evaluation import headline

_VAL_RECORDINGS = slice(None, None, 5)


def main() -> None:
    parser = commands.parser(__doc__)
    experiments.add_options(parser, "runs/reversal", (1, 2, 3))
    parser.add_argument("--labels", type=options.path, required=True)
    parser.add_argument("--verb", required=True, help="whose clips are played backwards")
    parser.add_argument("--opposite", required=True, help="which they should then be called")
    parser.add_argument("--methods", nargs="+", default=("c2c", "rcore"))
    parser.add_argument("--shuffled", action="store_true", help="train on shuffled labels")
    arguments = parser.parse_args()
    clips = read_labels(arguments.labels).clips
    out = arguments.out / ("shuffled" if arguments.shuffled else "true")

    rows = []
    for method in arguments.methods:
        measured = []
        for part, seed in enumerate(arguments.seeds):
            split = _split_by_recording(clips, part, max(len(arguments.seeds), 3))
            if arguments.shuffled:
                split = _with_shuffled_labels(split, seed)
            measured.append(_measure(split, method, seed, out, arguments.verb, arguments.opposite))
        figures = {
            name: experiments.spread([each[name] for each in measured]) for name in measured[0]
        }
        rows.append(Row(method=method) | figures)
    show(rows, arguments.json)


def _split_by_recording(clips: Sequence[Clip], part: int, parts: int) -> list[Clip]:
    recordings = sorted({str(clip.recording) for clip in clips})
    tested = recordings[part::parts]
    others = [name for name in recordings if name not in tested]
    split_of = dict.fromkeys(others, "train")
    split_of |= dict.fromkeys(others[_VAL_RECORDINGS], "val")
    split_of |= dict.fromkeys(tested, "test")
    return [dataclasses.replace(clip, split=split_of[str(clip.recording)]) for clip in clips]


def _with_shuffled_labels(clips: Sequence[Clip], seed: int) -> list[Clip]:
    """Shuffles the labels of train and val. Test keeps the truth."""
    learnt = [clip for clip in clips if clip.split != "test"]
    verbs = np.random.default_rng(seed).permutation([clip.verb for clip in learnt]).tolist()
    shuffled = [dataclasses.replace(c, verb=verb) for c, verb in zip(learnt, verbs, strict=True)]
    return shuffled + [clip for clip in clips if clip.split == "test"]


def _measure(
    clips: Sequence[Clip], method: str, seed: int, out: Path, verb: str, opposite: str
) -> dict[str, float]:
    """Trains one model, and returns its figures on the test clips, in percent."""
    table = out / f"labels-seed{seed}.csv"
    _write_table(table, clips)
    (run,) = experiments.train(f"custom:small,{method}", [seed], out, {"data.labels": table})
    tested = [clip for clip in clips if clip.split == "test"]
    trained = collections.Counter(clip.verb for clip in clips if clip.split == "train")
    commonest, _ = trained.most_common(1)[0]

    predictor = rcore_jax.Predictor(run.folder)
    data = predictor.config.data
    forwards, backwards = [], []
    for clip in tested:
        if clip.verb == verb:
            frames = video.read_frames(clip.source, data.frames, data.short_side)
            forwards.append(predictor.predict(frames)[0].verb)
            backwards.append(predictor.predict(frames[::-1])[0].verb)
    return {
        "accuracy": headline.look_up(run.metrics, headline.PATHS["seen"]),
        "commonest class": 100 * statistics.mean(clip.verb == commonest for clip in tested),
        "reverse cosine × 100": 100 * headline.look_up(run.metrics, "temporal.reverse_cosine"),
        f"{verb} called {opposite}": 100 * forwards.count(opposite) / len(forwards),
        "the same, reversed": 100 * backwards.count(opposite) / len(backwards),
    }


def _write_table(path: Path, clips: Sequence[Clip]) -> None:
    cells = [["path", "label", "recording", "start", "end", "split"]]
    for clip in clips:
        source = clip.source
        row = source.path, clip.verb, clip.recording, source.start, source.end, clip.split
        cells.append(["" if value is None else str(value) for value in row])
    path.parent.mkdir(parents=True, exist_ok=True)
    tables.write_table(path, cells)


if __name__ == "__main__":
    commands.run(main)
