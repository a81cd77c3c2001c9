"""A new format of labels takes one file."""

import sys

import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import formats, read_labels

A_FORMAT = """
from input_pipeline.labels import rows
from input_pipeline.labels.formats import Format, KnownBy

def read(file):
    lines = (line.split() for line in file.text.splitlines())
    return rows.as_table({"path": path, "label": label} for label, path in lines)

FORMAT = Format("a list of takes", KnownBy.SUFFIX, lambda file: file.suffix == ".takes", read)
"""


@pytest.fixture
def one_more_format(tmp_path, monkeypatch):
    (tmp_path / "takes.py").write_text(A_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    formats.all_formats.cache_clear()
    yield
    formats.all_formats.cache_clear()
    sys.modules.pop(f"{formats.__name__}.takes", None)


def test_a_file_in_the_folder_is_all_that_a_format_takes(tmp_path, one_more_format):
    (tmp_path / "day.takes").write_text("open:box a.mp4\nshut:door b.mp4\n")
    clips = read_labels(tmp_path / "day.takes").clips
    assert [(clip.verb, clip.object, clip.source.path) for clip in clips] == [
        ("open", "box", tmp_path / "a.mp4"),
        ("shut", "door", tmp_path / "b.mp4"),
    ]
    (tmp_path / "notes.txt").write_text("nothing")
    with pytest.raises(UserError, match=r"These are read: .*a list of takes"):
        read_labels(tmp_path / "notes.txt")
