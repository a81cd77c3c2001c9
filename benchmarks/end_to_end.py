"""The real training command, from the cache: how long its device waits, and how soon it restarts.

    python -m benchmarks.end_to_end [--videos=DIR] [--config=sthcom] [--json]

The baseline is the same step on one device, on a batch that is already there. The command's time
beyond that is the device's wait. Show it one device, as with CUDA_VISIBLE_DEVICES=0.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import commands, footage, in_jax
from benchmarks.output import show
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels, tables
from rcore_jax.core.config import Config
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import noise, outline
from rcore_jax.runs import writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest


def main() -> None:
    parser = commands.parser(__doc__, "sthcom")
    footage.add_option(parser)
    parser.add_argument("--clips", type=int, help="in a batch (default: 16, and on a CPU, 1)")
    parser.add_argument("--steps", type=int, help="to time (default: 200, and on a CPU, 3)")
    arguments, config = commands.parse(parser)
    about = commands.in_own_process(in_jax.describe, config, arguments.clips)
    clips, steps = about["clips"], arguments.steps or (3 if about["on_cpu"] else 200)
    _, alone, _ = commands.in_own_process(in_jax.measure, config, "train", clips, steps)

    # The batches that pile up during compilation would flatter the loader, so they go untimed.
    laps = -(-(2 * config.data.worker_count + 3) // steps)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        videos = footage.videos(arguments.videos, scratch)
        _write_labels(scratch / "labels.csv", videos, (laps + 3) * steps * clips)
        commands.in_own_process(_write_model, scratch, config)
        fields = arguments.overrides | {
            "data.dataset": "custom",
            "data.labels": scratch / "labels.csv",
            "data.cache": scratch / "cache",
            "model.start_from": scratch / "model",
            "train.batch_size": clips,
            "train.device_batch_size": clips,
            "train.log_every_steps": steps,
        }
        words = [f"--config={arguments.config}", f"--workdir={scratch / 'run'}"]
        words += [f"--config.{field}={value}" for field, value in fields.items()]
        first = _train_until(words, (laps + 1) * steps)
        (restart,) = _train_until(words, 0).values()

    seconds = (first[(laps + 1) * steps] - first[laps * steps]) / steps
    results = {
        "device": about["device"],
        "workers": config.data.worker_count,
        "step_alone_clips_per_s": clips / alone,
        "command_clips_per_s": clips / seconds,
        "percent_of_the_steps_rate": 100 * alone / seconds,
        "device_waits_percent": max(100 * (1 - alone / seconds), 0.0),
        "start_to_first_step_s": first[1] - seconds,
        "restart_to_first_step_s": restart - seconds,
    }
    show(results, arguments.json)


def _write_labels(path: Path, videos: Sequence[Path], training_clips: int) -> None:
    """Every name occurs, so that the label tower has all of its work."""
    names = outline.vocabulary()
    splits = ["val", "test", *["train"] * max(training_clips, outline.OBJECTS)]
    rows = [
        (
            i,
            videos[i % len(videos)],
            names.verbs[i % outline.VERBS],
            names.objects[i % outline.OBJECTS],
            split,
        )
        for i, split in enumerate(splits)
    ]
    tables.write_table(path, [("id", "path", "verb", "object", "split"), *rows])


def _write_model(scratch: Path, config: Config) -> None:
    model, folder = Recogniser(outline.architecture(config)), RunFolder(scratch / "model")
    trainable, frozen = model.partition(noise.weights(model))
    with writing.locked(folder):
        labels = read_labels(scratch / "labels.csv")
        writing.start(folder, Manifest.new(config, model.architecture, labels), labels, frozen)
        folder.write_best_weights(trainable)


def _train_until(words: list[str], last_step: int) -> dict[int, float]:
    """The seconds from the command's start to the end of each logged step. Then it is stopped."""
    started, times, log = time.perf_counter(), {}, []
    command = [sys.executable, "-m", "rcore_jax", "train", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            log.append(line)
            if match := re.match(r"step (\d+)/", line):
                times[int(match[1])] = time.perf_counter() - started
                if int(match[1]) >= last_step:
                    process.terminate()
                    process.communicate()
                    return times
    raise UserError(f"Training ended early:\n{''.join(log[-20:])}")


if __name__ == "__main__":
    commands.run(main)
