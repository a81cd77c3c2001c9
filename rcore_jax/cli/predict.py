"""Name the verb and the object in videos."""

import argparse
import dataclasses
import json
import logging
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.errors import UserError
from input_pipeline.names import pair_name
from rcore_jax.cli import names, options

if TYPE_CHECKING:
    from input_pipeline.clips import Source, TimeZero
    from rcore_jax.inference.classifier import ClipClassifier, ClipOutput
    from rcore_jax.inference.training_statistics import Durations

# A video is too long for one answer if it lasts so many times a long training clip, or, where
# their lengths are not known, so many seconds.
_TOO_LONG_FACTOR = 4
_TOO_LONG_SECONDS = 30

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "videos",
        nargs="*",
        metavar="VIDEO",
        help="a file, a segment (long.mp4@12.5-1:03), a folder of frames, or a folder of these",
    )
    parser.add_argument("--top_k", type=_positive, default=5, metavar="K")
    parser.add_argument(
        "--calibrated", action="store_true", help="add the bias tuned on val to unseen pairs"
    )
    options.add_new_share(parser)
    parser.add_argument(
        "--reject", action="store_true", help='answer "none of these" for idle or unfamiliar clips'
    )
    parser.add_argument(
        "--time_zero",
        choices=("first_frame", "player"),
        help="where a segment's times count from, if the sound begins first",
    )
    names.add_arguments(parser)
    parser.add_argument(
        "--nearest",
        type=_positive,
        metavar="K",
        help="list the most alike training clips",
    )
    parser.add_argument("--json", action="store_true", help="print a list, for programs")


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.inference import training_statistics
    from rcore_jax.inference.classifier import ClipClassifier, InferenceOptions
    from rcore_jax.runs.folder import RunFolder

    folder = RunFolder(arguments.model)
    asked = names.parse(arguments, folder.vocabulary)
    if not asked.videos:
        raise UserError("Give at least one VIDEO.")
    chosen = InferenceOptions(
        calibrated=arguments.calibrated,
        time_zero=arguments.time_zero,
        verbs=asked.verbs,
        objects=asked.objects,
        reject=arguments.reject,
        new_share=arguments.new_share,
    )
    classifier = ClipClassifier(folder, chosen)
    statistics = training_statistics.read(folder)
    durations = statistics.durations if statistics else None

    answers = []
    for answer in _answers(classifier, _expand(asked.videos), arguments.top_k, arguments.nearest):
        answers.append(answer)
        if "error" in answer:
            print(f"error: {answer['error']}", file=sys.stderr)
            continue
        if not arguments.json:
            print(_table(answer), flush=True)
        _warn_if_long(answer["path"], durations, arguments.model)
    if arguments.json:
        print(json.dumps(answers, indent=2))
    failed = [answer for answer in answers if "error" in answer]
    if failed:
        raise UserError(f"{len(failed)} of {len(answers)} clips could not be read.")


def _expand(given: list[str]) -> list[str]:
    """Replaces each folder that holds clips by those clips."""
    from input_pipeline.video.sources import clips_under

    clips = []
    for name in given:
        path = options.path(name)
        inside = [str(clip) for clip in clips_under(path)] if path.is_dir() else []
        clips += inside or [name]
    return clips


def _answers(
    classifier: "ClipClassifier", clips: list[str], top_k: int, nearest: int | None
) -> Iterator[dict[str, Any]]:
    """Yields each clip's entry of `--json`, with an `error` for one that cannot be read."""
    from rcore_jax.inference.neighbours import NeighbourIndex
    from rcore_jax.inference.predictions import best_predictions

    index = NeighbourIndex.of(classifier) if nearest else None
    for name, output in zip(clips, _outputs(classifier, clips), strict=True):
        if isinstance(output, Exception):
            yield {"path": name, "predictions": [], "error": str(output)}
            continue
        predictions = best_predictions(classifier, output, top_k)
        answer = {"path": name, "predictions": [dataclasses.asdict(each) for each in predictions]}
        if index and nearest:
            neighbours = index.nearest(output.embedding, nearest)
            answer["nearest"] = [dataclasses.asdict(each) for each in neighbours]
        yield answer


def _outputs(classifier: "ClipClassifier", clips: list[str]) -> Iterator["ClipOutput | Exception"]:
    """Yields each named clip's output, or the error of parsing its name or of reading it."""
    parsed: list[Source | Exception] = []
    for name in clips:
        try:
            parsed.append(_source(name, classifier.data.time_zero))
        except (OSError, UserError) as error:
            parsed.append(error)
    sources = [source for source in parsed if not isinstance(source, Exception)]
    outputs = classifier.outputs_or_errors(sources)
    for source in parsed:
        yield source if isinstance(source, Exception) else next(outputs)


def _source(name: str, time_zero: "TimeZero | None") -> "Source":
    """Reads a path, or a segment such as `long.mp4@12.5-1:03` unless a file has that name."""
    from input_pipeline.clips import Source
    from input_pipeline.labels.times import parse_seconds

    segment = names.SEGMENT.fullmatch(name)
    if options.path(name).exists() or not segment:
        return Source(options.path(name), time_zero=time_zero)
    start = parse_seconds(segment["start"]) if segment["start"] else None
    end = parse_seconds(segment["end"]) if segment["end"] else None
    return Source(options.path(segment["path"]), start, end, time_zero=time_zero)


def _warn_if_long(name: str, durations: "Durations | None", model: Path) -> None:
    """Points to `rcore timeline` if the video is far longer than the training clips."""
    from input_pipeline.video import timing

    path = options.path(name)
    if not path.is_file():
        return
    seconds = timing.length(path)
    longest = _TOO_LONG_FACTOR * durations.long if durations else _TOO_LONG_SECONDS
    if seconds > longest:
        log.warning(
            "%s is %.0f s long%s, and got one answer from a few of its frames. To find each action "
            "in it, run: %s",
            name,
            seconds,
            f", where a training clip is about {durations.typical:.1f} s" if durations else "",
            shlex.join(["rcore", "timeline", f"--model={model}", name]),
        )


def _table(answer: dict[str, Any]) -> str:
    """Formats one entry of `--json` for the terminal."""
    lines = [answer["path"]]
    lines += [_prediction_line(prediction) for prediction in answer["predictions"]]
    if not answer["predictions"]:
        lines.append("  none of these")
    for clip in answer.get("nearest", []):
        pair = pair_name(clip["verb"], clip["object"])
        lines.append(f"  like {clip['id']} ({pair}): {clip['similarity']:.2f}")
    return "\n".join(lines)


def _prediction_line(prediction: dict[str, Any]) -> str:
    line = f"  {prediction['probability']:6.1%}  "
    if prediction["confidence"] is not None:
        line += f"(confidence {prediction['confidence']:6.1%})  "
    if prediction["object"]:
        line += "seen    " if prediction["seen"] else "unseen  "
    line += pair_name(prediction["verb"], prediction["object"])
    for component in "target", "tool":
        if prediction.get(component):
            line += f" · {component}: {prediction[component]}"
    return line


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)
