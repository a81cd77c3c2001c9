"""A video beside its timeline, to watch and to correct. It needs the video file, and no network."""

import dataclasses
import urllib.parse
from pathlib import Path
from typing import Any

from input_pipeline.labels import reviews
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.report import pages, review_summary
from rcore_jax.timeline import formats
from rcore_jax.timeline.ground_truth import GroundTruth
from rcore_jax.timeline.segments import Timeline


def page(
    timeline: Timeline, folder: Path, stem: str, names: Vocabulary, truth: GroundTruth | None
) -> str:
    """Returns a timeline's HTML, to be saved in `folder` beside the other files of this `stem`.

    `names` are offered for corrections. With `truth`, the page shows the labels and the scores too.
    """
    linked_files = reviews.TABLE, f"{stem}.vtt", f"{stem}.eaf"
    return pages.render(
        "timeline.html",
        name=timeline.path.name,
        video=urllib.parse.quote(formats.relative_path(timeline.path, folder)),
        notes=timeline.notes,
        index=review_summary.index_name(folder),
        files={name: urllib.parse.quote(name) for name in linked_files},
        scores=truth.scores([timeline]) if truth else None,
        has_objects=names.has_objects,
        data=_script_data(timeline, stem, names, truth),
    )


def _script_data(
    timeline: Timeline, stem: str, names: Vocabulary, truth: GroundTruth | None
) -> dict[str, Any]:
    """Returns the JSON that the page's scripts draw and edit. Its times are the player's."""
    first_frame = timeline.first_frame + timeline.player_offset
    segments = formats.on_player_clock(timeline)
    found = [dataclasses.asdict(segment) for segment in segments]
    labelled = []
    if truth:
        for action in truth.actions(timeline.path):
            times = {"start": action.start + first_frame, "end": action.end + first_frame}
            labelled.append(action._asdict() | times)
    [seen_pairs] = names.seen.ravel().nonzero()
    return {
        "seconds": round(timeline.seconds + timeline.player_offset, 3),
        "firstFrame": first_frame,
        "frameSeconds": timeline.frame_seconds,
        "found": found,
        "truth": labelled,
        "names": {"verb": names.verbs, "object": names.objects},
        "seen": [names.names(pair) for pair in seen_pairs.tolist()],
        "path": timeline.path.absolute().as_posix(),
        "columns": formats.columns(names.has_objects),
        "saveAs": f"{stem}{reviews.CORRECTED}.csv",
    }
