"""LeRobot's datasets, in the layouts that its source writes."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from input_pipeline import video
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from input_pipeline.settings import ReadingSettings
from tests import numbered_videos
from tests.input_pipeline.labels.test_columns import read

CAMERAS = "observation.images.wrist", "observation.images.top"
TASKS, LENGTHS = ["Open the top drawer.", "Wipe the table."], [10, 13]


def parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def dataset(folder, version="v3.0", episode=lambda n: {}, frame=lambda n, i: {}):
    (folder / "meta").mkdir()
    rows = [
        {"episode_index": n, "tasks": [TASKS[n]], "length": LENGTHS[n]} | episode(n) for n in (0, 1)
    ]
    frames = [{"episode_index": n} | frame(n, i) for n in (0, 1) for i in range(LENGTHS[n])]
    features = {name: {"dtype": "int64"} for name in frames[0]}
    info = {"codebase_version": version, "fps": 30, "chunks_size": 1, "splits": {"train": "0:2"}}
    info["features"] = features | {camera: {"dtype": "video"} for camera in CAMERAS}
    if version == "v2.1":
        info["video_path"] = (
            "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        )
        (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    else:
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        for row, zero in zip(rows, (0, 10 / 30), strict=True):
            for part in "data", *(f"videos/{camera}" for camera in CAMERAS):
                row |= {
                    f"{part}/chunk_index": 0,
                    f"{part}/file_index": 2,
                    f"{part}/from_timestamp": zero,
                }
        parquet(folder / "meta/episodes/chunk-000/file-000.parquet", rows)
        parquet(folder / "data/chunk-000/file-002.parquet", frames)
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def in_frames(labels):
    return [(*(round(30 * edge) for edge in c.source.span), c.verb) for c in labels.clips]


def test_a_template_of_v2_with_the_names_of_v3(tmp_path):
    expected = read_labels(dataset(tmp_path, "v2.1")).clips
    info = tmp_path / "meta/info.json"
    info.write_text(info.read_text().replace("episode_chunk", "chunk_index"))
    assert read_labels(tmp_path).clips == expected
    assert expected[1].source.path.parts[-3] == "chunk-001"


def test_episodes_with_a_file_each(tmp_path):
    first, second = read(dataset(tmp_path, "v2.1")).clips
    assert (
        second.source.path
        == tmp_path / "videos/chunk-001/observation.images.top/episode_000001.mp4"
    )
    assert (first.verb, second.verb, second.source.end) == (*TASKS, None)
    assert "images.wrist" in str(read(tmp_path, camera="Wrist").clips[0].source.path)
    with pytest.raises(UserError, match=r"no camera 'side', only observation\.images\.wrist"):
        read(tmp_path, camera="side")
    for part in "meta", "meta/info.json":
        with pytest.raises(UserError, match="part of a LeRobot dataset"):
            read_labels(tmp_path / part)


def test_episodes_that_share_a_video_get_their_own_frames_and_recordings(tmp_path):
    clips = read(dataset(tmp_path)).clips
    clips[0].source.path.parent.mkdir(parents=True)
    numbered_videos.write(
        tmp_path / "videos/observation.images.top/chunk-000/file-002.mp4", 23, rate=30
    )
    found = [video.read_frames(c.source, n, 48) for c, n in zip(clips, LENGTHS, strict=True)]
    assert [*map(numbered_videos.indices, found)] == [[*range(10)], [*range(10, 23)]]
    assert [clip.recording for clip in clips] == [f"{tmp_path.name} episode {n}" for n in (0, 1)]


SPOKEN = [
    {"style": style, "content": text, "timestamp": time}
    for style, text, time in [
        ("subtask", "pull", 4 / 30),
        ("subtask", "reach", 0.0),
        ("plan", "x", 0.0),
    ]
]
LISTED = {"names": ["reach", "pull"], "start_frames": [0, 4], "end_frames": [4, 99]}


@pytest.mark.parametrize(
    "layout",
    [
        {"episode": lambda n: {f"dense_subtask_{key}": value for key, value in LISTED.items()}},
        {"frame": lambda n, i: {"subtask_index": int(i >= 4)}},
        {"frame": lambda n, i: {"language_persistent": SPOKEN}},
        {"episode": lambda n: {"tasks": TASKS}, "frame": lambda n, i: {"task_index": int(i >= 4)}},
    ],
    ids=["by episode", "by index", "as language", "as several tasks"],
)
def test_subtasks_are_segments(tmp_path, layout):
    dataset(tmp_path, **layout)
    for kind in "task", "subtask":
        rows = [{f"{kind}_index": i, "__index_level_0__": x} for i, x in enumerate(LISTED["names"])]
        parquet(tmp_path / f"meta/{kind}s.parquet", rows)
    expected = [(0, 4, "reach"), (4, 10, "pull"), (10, 14, "reach"), (14, 23, "pull")]
    assert in_frames(read(tmp_path)) == expected
    if len(layout) == 1:
        assert in_frames(read(tmp_path, subtasks=False)) == [(0, 10, TASKS[0]), (10, 23, TASKS[1])]


def test_real_datasets(assets):
    folder = assets / "annotations/lerobot"
    clips = read_labels(folder / "v21_g1").clips
    assert (len(clips), clips[1].source.path.is_file()) == (100, True)
    found = read_labels(folder / "v30_so101", None, ReadingSettings(camera="top"))
    assert [row[:2] for row in in_frames(found)] == [
        (0, 373),
        (373, 747),
        (747, 1119),
        (1119, 1492),
    ]
