"""How the frame model's training grows with the footage, once its features are cached.

    python -m benchmarks.refit LABELS [--by=recording]        # these recordings
    python -m benchmarks.refit --hours 1 10 [--files 1 60] [--actions 6 60] [--corrections=100]

It times the five folds, the actions' curves and the final fit. Without LABELS the features are
random, of the real ones' sizes, with actions of 2 to 6 s between pauses. `--corrections` adds an
hour of which only so many scattered actions are known. Each case runs in a process of its own,
whose peak includes features.
"""

import dataclasses
import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks import commands, timing, uncut
from benchmarks.output import Row, show
from input_pipeline.labels import painting, read_labels
from input_pipeline.labels.painting import Interval
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames import training
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import APPEARANCE_STRIDE, STEP_SECONDS, FrameFeatures
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action

_FOLDS = 5
_APPEARANCE_WIDTH = 3840
_MOTION_WIDTH = 64


def _recording(number: int, seconds: float, looks: np.ndarray) -> Example:
    """Each action adds its row of `looks` to the motion. The appearance is noise."""
    rng = np.random.default_rng(number)
    step_count = round(seconds / STEP_SECONDS)
    motion = rng.standard_normal((step_count, _MOTION_WIDTH), np.float32)
    actions = []
    start = 8
    while start + 24 < step_count:
        stop = start + int(rng.integers(8, 24))
        kind = rng.integers(len(looks))
        motion[start:stop] += looks[kind]
        actions.append(Action(start * STEP_SECONDS, stop * STEP_SECONDS, f"a{kind}", ""))
        start = stop + int(rng.integers(4, 24))
    scenes = rng.standard_normal((256, _APPEARANCE_WIDTH), np.float32).astype(np.float16)
    appearance = scenes[rng.integers(len(scenes), size=-(-step_count // APPEARANCE_STRIDE))]
    span = LabelledSpan(Path(f"{number}.mp4"), 0, seconds, actions, group=number)
    return Example(span, FrameFeatures(appearance, motion.astype(np.float16), seconds))


def _cut_in_time(example: Example) -> list[Example]:
    """Divides the only recording into a span for each fold, as training does."""
    actions = example.span.actions
    parts = []
    for group, indices in enumerate(np.array_split(range(len(actions)), _FOLDS)):
        own = [actions[index] for index in indices]
        span = LabelledSpan(example.span.path, own[0].start, own[-1].end, own, group)
        parts.append(Example(span, example.features))
    return parts


def _corrected_here_and_there(example: Example, count: int) -> Example:
    span = example.span
    checked = span.actions[:: len(span.actions) // count][:count]
    unknown = painting.uncovered(Interval(0, span.end), [action.interval for action in checked])
    return Example(dataclasses.replace(span, actions=checked, unknown=unknown), example.features)


def _timed(examples: list[Example], names: Vocabulary) -> Row:
    started = time.process_time()
    scores = training.fit_and_test(examples, Method(names), _FOLDS).scores
    return {
        "CPU s": time.process_time() - started,
        "peak MB": timing.peak_resident_bytes() / 1e6,
        "F1@25": scores["f1_25"] if scores else None,
        "curves": sum("curve" in action for action in scores["actions"]) if scores else None,
    }


def _simulated(hours: float, files: int, action_count: int, corrections: int) -> Row:
    looks = np.random.default_rng(0).normal(0, 0.5, (action_count, _MOTION_WIDTH))
    examples = [_recording(number, 3600 * hours / files, looks) for number in range(files)]
    if files == 1:
        examples = _cut_in_time(examples[0])
    if corrections:
        examples.append(
            _corrected_here_and_there(_recording(_FOLDS + files, 3600, looks), corrections)
        )
    rows = [{"path": "a.mp4", "class": f"a{kind}"} for kind in range(action_count)]
    names = read_labels(rows).all_in("train").vocabulary
    return {"hours": hours, "files": files, "actions": action_count} | _timed(examples, names)


def main() -> None:
    parser = commands.parser(__doc__, "quick:light")
    parser.add_argument("labels", type=Path, nargs="?")
    parser.add_argument("--by", default="recording")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--files", type=int, nargs="+", default=[1, 60])
    parser.add_argument("--actions", type=int, nargs="+", default=[6, 60])
    parser.add_argument("--corrections", type=int, default=0)
    arguments, config = commands.parse(parser)
    if arguments.labels:
        rows = [_timed(*uncut.encoded(arguments.labels, arguments.by, config))]
    else:
        cases = itertools.product(arguments.hours, arguments.files, arguments.actions)
        rows = [commands.in_own_process(_simulated, *case, arguments.corrections) for case in cases]
    show(rows, arguments.json)


if __name__ == "__main__":
    commands.run(main)
