"""A timeline with awkward names, and its review folder."""

import pytest

from input_pipeline.labels import read_labels
from input_pipeline.settings import ReadingSettings
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline
from tests import numbered_videos

SEGMENTS = [
    Segment(0.5, 2.25, "öffnen", "<b>Tür</b> & </script>", 0.91, True),
    Segment(2.25, 4.0, "=1+1", 'a "lid", --> big', 0.5, False),
    Segment(7.125, 9.0, "pick up", "cup", 0.337, True),
]


@pytest.fixture
def timeline(tmp_path):
    (tmp_path / "my videos").mkdir()
    path = tmp_path / "my videos" / "day #1 50%.webm"
    numbered_videos.write(path, 120, "libvpx", options={"deadline": "realtime"})
    return Timeline(path, SEGMENTS, 10.0, frame_seconds=1 / 12, notes=("Windows are 2 s long.",))


def names():
    rows = [{"path": "a.mp4", "verb": s.verb, "object": s.object} for s in SEGMENTS]
    return read_labels(rows).all_in("train").vocabulary


def written(timeline, folder, truth=None):
    return ReviewFolder(folder, [timeline.path], names()).add(timeline, truth)


def guesses_in(review):
    first = [{"path": "other.mp4", "verb": "v", "object": "o"}]
    return read_labels(first, None, ReadingSettings(more_labels=review)).guesses


def rows_of(labels):
    return sorted((*clip.source.span, clip.verb, clip.object) for clip in labels.clips)
