"""Small videos and label files, and `rcore convert` as a user runs it on them."""

import csv
import functools
import re
import tempfile
from pathlib import Path

import pytest

from rcore_jax import cli
from tests import numbered_videos


@functools.cache
def _encoded(frames, rate):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.mp4"
        return numbered_videos.write(path, frames, rate=rate, size=(16, 24)).read_bytes()


def write(folder, files, frames=80, rate=10):
    """Writes each file's text, or a video where that is None. Returns the first one's path."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_encoded(frames, rate) if text is None else text.encode())
    return folder / next(iter(files))


def videos(*names):
    return dict.fromkeys(names)


def _convert(labels, out, *flags):
    cli.main(["convert", f"--labels={labels}", f"--out={out}", "--overwrite", *flags])
    with out.open(newline="") as file:
        return list(csv.DictReader(file))


def table(folder, labels, *flags):
    """The converted rows. Converting them once more, with no flags, must change nothing."""
    rows = _convert(labels, folder / "converted.csv", *flags)
    assert _convert(folder / "converted.csv", folder / "again.csv") == rows
    return rows


def segments(folder, labels, *flags):
    rows = table(folder, labels, *flags)
    return [(row["path"], float(row["start"]), float(row["end"]), row["label"]) for row in rows]


def clips(folder, labels, *flags):
    rows = table(folder, labels, *flags)
    assert not any(row["start"] or row["end"] for row in rows)
    return [(row["path"], row["label"], row["split"]) for row in rows]


def refusal(folder, labels, *flags):
    with pytest.raises(SystemExit, match=r"^error: ") as exit_:
        _convert(labels, folder / "converted.csv", *flags)
    return str(exit_.value)


def advice(message):
    """The flags that a message suggests, in its order."""
    pattern = r'"(\w+=[^"]+)"|(--(?:time_unit|empty_times|frame_rate)=[\w.:]*\w)'
    return [flag or f"--columns={columns}" for columns, flag in re.findall(pattern, message)]
