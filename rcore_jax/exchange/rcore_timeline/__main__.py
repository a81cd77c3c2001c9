"""Prints the actions in a video, one JSON object to a line."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.video.playback import Playback
from rcore_jax.exchange.rcore_timeline.model import Model, load
from rcore_jax.timeline.frames.live import StreamEvent


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument(
        "--delay",
        type=float,
        metavar="SECONDS",
        help="play the video to a stream with this delay, as a camera would, and print its events",
    )
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    arguments = parser.parse_args()
    model = load(threads=arguments.threads)
    try:
        if arguments.delay is None:
            for segment in model.timeline(arguments.video):
                print(json.dumps(dataclasses.asdict(segment)))
        else:
            for event in _replayed(model, arguments.video, arguments.delay):
                print(json.dumps(dataclasses.asdict(event)), flush=True)
    except UserError as error:
        sys.exit(f"error: {error}")


def _replayed(model: Model, video: Path, delay: float) -> Iterator[StreamEvent]:
    """Pushes every frame of a video to a stream, on the clock of `Model.timeline`."""
    stream = model.stream(delay=delay)
    playback = Playback.open(video.expanduser())
    first_frame = playback.first_frame(model.time_zero)
    for frame, seconds in playback.frames():
        yield from stream.push(frame, first_frame + seconds)
    yield from stream.close()


if __name__ == "__main__":
    main()
