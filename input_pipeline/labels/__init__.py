"""A labelled set of clips, and how it is read from the files that people and their tools write.

    a file → `formats` → a table → `columns` → `row_clips` → clips → `Labels`

A format turns a file into a table of text. `columns` works out what each column means, and
`row_clips` makes a clip of each row. `reading` joins the clips of several files.
"""

from input_pipeline.labels.label_set import Labels
from input_pipeline.labels.reading import read_labels, video_folder

__all__ = ["Labels", "read_labels", "video_folder"]
