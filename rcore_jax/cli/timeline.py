"""Find the actions in long videos, and score them if their labels are known."""

import argparse
import dataclasses
import json
import logging
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.errors import UserError
from rcore_jax.cli import names, options

if TYPE_CHECKING:
    from rcore_jax.report.timeline_files import ReviewFolder
    from rcore_jax.timeline.ground_truth import GroundTruth
    from rcore_jax.timeline.model import TimelineModel
    from rcore_jax.timeline.segments import Timeline

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "videos",
        nargs="*",
        metavar="VIDEO",
        help="a file, or a folder of them; default: the videos of --labels",
    )
    parser.add_argument("--json", action="store_true", help="print the answer for programs")
    parser.add_argument(
        "--out",
        type=options.path,
        metavar="DIR",
        help="write a label table, and each video's subtitles, ELAN file and page",
    )
    options.add_labels(parser, required=False)
    parser.add_argument(
        "--window",
        type=_seconds,
        metavar="SECONDS",
        help="go by sliding windows of this length, which is how long an action takes",
    )
    parser.add_argument("--keep_idle", action="store_true", help="label idle stretches too")
    parser.add_argument(
        "--calibrated", action="store_true", help="add the bias tuned on val to unseen pairs"
    )
    options.add_sensitivity(parser)
    options.add_new_share(parser)
    names.add_arguments(parser)
    options.add_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline.labels import read_labels
    from rcore_jax.inference.classifier import InferenceOptions
    from rcore_jax.report.timeline_files import ReviewFolder
    from rcore_jax.runs.folder import RunFolder
    from rcore_jax.timeline import scoring
    from rcore_jax.timeline.ground_truth import GroundTruth
    from rcore_jax.timeline.model import open_timeline_model

    folder = RunFolder(arguments.model)
    asked = names.parse(arguments, folder.vocabulary)
    videos = _expand(asked.videos)
    truth = None
    if arguments.labels:
        reading = options.reading(arguments).for_labels_like(folder.vocabulary.has_objects)
        labels = read_labels(arguments.labels, None, reading)
        truth = GroundTruth.of(labels, list(videos), folder)
        videos = videos or {path: str(path) for path in truth.spans}
    if not videos:
        raise UserError("Give at least one VIDEO, or --labels.")

    chosen = InferenceOptions(
        calibrated=arguments.calibrated,
        verbs=asked.verbs,
        objects=asked.objects,
        new_share=arguments.new_share,
    )
    model = open_timeline_model(folder, chosen, arguments.window)
    model = model.with_sensitivity(arguments.sensitivity)
    review = ReviewFolder(arguments.out, list(videos), folder.vocabulary) if arguments.out else None
    timelines, answers = _find_all(model, videos, truth, review, arguments)

    scores = truth.scores(timelines) if truth else None
    if arguments.json:
        print(json.dumps({"scores": scores, "videos": answers} if truth else answers, indent=2))
    elif scores:
        print("", *scoring.lines(scores), sep="\n")
    if len(timelines) < len(videos):
        failed = len(videos) - len(timelines)
        raise UserError(f"{failed} of {len(videos)} videos could not be read.")


def _find_all(
    model: "TimelineModel",
    videos: dict[Path, str],
    truth: "GroundTruth | None",
    review: "ReviewFolder | None",
    arguments: argparse.Namespace,
) -> tuple[list["Timeline"], list[dict[str, Any]]]:
    """Finds each video's timeline, and prints and writes it at once, so that Ctrl-C loses little.

    Returns the timelines of the readable videos, and every video's entry of `--json`.
    """
    timelines = []
    answers: list[dict[str, Any]] = []
    logged_notes = set()
    for path, name in videos.items():
        try:
            timeline = model.timeline(path, arguments.keep_idle)
        except (OSError, UserError) as error:
            print(f"error: {error}", file=sys.stderr)
            answers.append({"path": name, "segments": [], "error": str(error)})
            continue
        timelines.append(timeline)
        for note in timeline.notes:
            if note not in logged_notes:
                log.info("%s", note)
                logged_notes.add(note)
        segments = [dataclasses.asdict(segment) for segment in timeline.segments]
        answer: dict[str, Any] = {"path": name, "segments": segments}
        if truth:
            answer["scores"] = truth.scores([timeline])
        answers.append(answer)
        if not arguments.json:
            print(name, *_lines(timeline), sep="\n", flush=True)
        if review:
            log.info("See %s", review.add(timeline, truth))
    return timelines, answers


def _expand(given: list[str]) -> dict[Path, str]:
    """Maps each video to the name that is printed for it. A folder stands for its video files."""
    from input_pipeline.video.sources import clips_under

    videos = {}
    for name in given:
        path = options.path(name)
        if not path.is_dir():
            videos[path] = name
            continue
        files = [clip for clip in clips_under(path) if not clip.is_dir()]
        if not files:
            raise UserError(f"{name} holds no video files. A folder of frames has no times.")
        videos |= {file: str(file) for file in files}
    return videos


def _lines(timeline: "Timeline") -> list[str]:
    """Formats the segments for the terminal, one to a line."""
    from input_pipeline.names import pair_name
    from rcore_jax.timeline.formats import clock_time

    if not timeline.segments:
        return ["  No action was found. --keep_idle labels idle stretches too."]
    lines = []
    for segment in timeline.segments:
        times = f"{clock_time(segment.start)} - {clock_time(segment.end)}"
        line = f"  {times}  {segment.probability:6.1%}  "
        if segment.object:
            line += "seen    " if segment.seen else "unseen  "
        lines.append(line + pair_name(segment.verb, segment.object))
    return lines


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)
