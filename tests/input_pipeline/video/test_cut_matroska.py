"""A WebM or Matroska file that lacks some of the bytes that its header states."""

import pytest

from input_pipeline import video
from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.video import matroska
from tests import numbered_videos

SEGMENT_ID = bytes.fromhex("18538067")
UNKNOWN_SIZE = bytes.fromhex("01ffffffffffffff")


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.webm", "libvpx")])
def test_it_is_damaged_unless_it_states_no_size(tmp_path, name, codec):
    path = numbered_videos.write(tmp_path / name, 60, codec)
    whole = path.read_bytes()
    assert matroska.stated_size(path) == len(whole)

    kept = len(whole) * 3 // 4
    path.write_bytes(whole[:kept])
    for source in Source(path), Source(path, 0, 1):
        with pytest.raises(UserError, match="damaged or cut short"):
            video.read_frames(source, 4, 48)

    size_at = whole.index(SEGMENT_ID) + len(SEGMENT_ID)
    path.write_bytes(whole[:size_at] + UNKNOWN_SIZE + whole[size_at + 8 : kept])
    assert numbered_videos.indices(video.read_frames(Source(path, 0, 1), 12, 48)) == list(range(12))
