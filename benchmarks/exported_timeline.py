"""How fast an export's timeline model is, and whether it finds the segments of its run.

    python -m benchmarks.exported_timeline --export=DIR --video=FILE [--python=FILE] [--model=RUN]

The video is read once as a file, and once frame by frame as a stream. Each time is that of a whole
process of `--python`, which needs only the export's four libraries, and includes its start.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import rcore_jax
from benchmarks import commands
from benchmarks.output import Row, show
from input_pipeline.video.playback import Playback
from rcore_jax.cli import options
from rcore_jax.timeline.frames.online import DEFAULT_DELAY


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _timed(command: list[str], export: Path, seconds: float) -> tuple[Row, list[dict[str, Any]]]:
    """Runs the export's command on so many `seconds` of video. Returns its times and its answer."""
    cpu_before = _cpu_seconds_of_children()
    started = time.perf_counter()
    printed = subprocess.check_output(command, cwd=export, text=True)
    took = time.perf_counter() - started
    row = {
        "video, s": seconds,
        "took, s": took,
        "CPU, s": _cpu_seconds_of_children() - cpu_before,
        "× real time": seconds / took,
    }
    return row, [json.loads(line) for line in printed.splitlines()]


def _beside_the_run(found: list[dict[str, Any]], run: Path, export: Path, video: Path) -> Row:
    """Compares the export's segments with those that the run finds at the same settings."""
    settings = json.loads((export / "rcore_timeline/timeline.json").read_bytes())
    predictor = rcore_jax.Predictor(run, new_share=settings["new_share"])
    segments = predictor.timeline(video, sensitivity=settings["sensitivity"])
    expected = {(s.start, s.end, s.verb, s.object): s.probability for s in segments}
    differences = []
    for segment in found:
        key = segment["start"], segment["end"], segment["verb"], segment["object"]
        if key in expected:
            differences.append(abs(segment["probability"] - expected[key]))
    return {
        "segments of the export": len(found),
        "segments of the run": len(expected),
        "with the same times and name": len(differences),
        "largest difference in probability": max(differences, default=None),
    }


def main() -> None:
    parser = commands.parser(__doc__)
    parser.add_argument("--export", type=options.path, required=True)
    parser.add_argument("--video", type=options.path, required=True)
    parser.add_argument("--python", type=options.path, default=Path(sys.executable))
    parser.add_argument("--model", type=options.path, help="the run to compare the segments with")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    arguments = parser.parse_args()
    video = arguments.video.absolute()
    seconds = Playback.open(video).seconds
    # With -E, no PYTHONPATH lends it more libraries than it has.
    command = [str(arguments.python.absolute()), "-E", "-m", "rcore_timeline", str(video)]
    command.append(f"--threads={arguments.threads}")

    as_file, found = _timed(command, arguments.export, seconds)
    as_stream, _ = _timed([*command, f"--delay={DEFAULT_DELAY}"], arguments.export, seconds)
    results: Row = {}
    if arguments.model:
        results |= _beside_the_run(found, arguments.model, arguments.export, video)
    results["times"] = [{"read as": "a file"} | as_file, {"read as": "a stream"} | as_stream]
    show(results, arguments.json)


if __name__ == "__main__":
    commands.run(main)
