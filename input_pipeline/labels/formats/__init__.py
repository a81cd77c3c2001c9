"""The formats that labels come in, with a file in this folder for each.

A format's file defines `FORMAT`, which says whether it recognises a path, and reads its rows. The
files are found by listing the folder, so nothing else changes for a new one.
"""

import dataclasses
import enum
import functools
import importlib
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from input_pipeline.labels import columns, contents, table_files
from input_pipeline.labels.tables import Table
from input_pipeline.labels.tracks import Annotation
from input_pipeline.settings import ReadingSettings

_PATH_HEADER = re.compile(r"(?im)(^|[,;\t|])\W*path\W*([,;\t|]|$)")


class NoLabelsError(Exception):
    """A file has no table of labels. The message, if any, is a sentence on what it has instead."""


@dataclasses.dataclass(frozen=True)
class LabelFile:
    """A file or folder of labels, the folder of its videos, and the user's settings for it.

    Its text is read at most once, however many formats look at it.
    """

    path: Path
    videos: Path
    settings: ReadingSettings

    @property
    def suffix(self) -> str:
        """The suffix in lower case, such as `.csv`. A folder has none."""
        return "" if self.path.is_dir() else self.path.suffix.lower()

    @functools.cached_property
    def text(self) -> str:
        """The file's text. That of a folder is empty."""
        return "" if self.path.is_dir() else contents.read_text(self.path, self.settings.encoding)

    @functools.cached_property
    def json(self) -> Any:
        """The file's text, parsed as JSON."""
        return contents.parse_json(self.path, self.text)

    @functools.cached_property
    def first_row(self) -> list[str]:
        """The cells of the text's first row, for a quick look at what may be its header."""
        return table_files.first_row(self.text)

    @property
    def may_be_a_text_export(self) -> bool:
        """Whether it may be delimited text that an annotation tool wrote.

        With a `path` column near its top it is the user's own table, whatever else it resembles.
        """
        return self.suffix != ".json" and not _PATH_HEADER.search(self.text[:4096])

    def is_header(self, cells: list[str]) -> bool:
        """Whether a row is the header of a label table, given the user's names for the columns."""
        return columns.is_header(cells, self.settings)

    def path_header(self, cells: list[str]) -> str:
        """Returns the header of the column of paths, as the file spells it, or `''` if none is."""
        index = columns.path_column(columns.renamed(cells, self.settings))
        return "" if index is None else cells[index]


class KnownBy(enum.IntEnum):
    """How a format recognises a path. Formats are asked in this order, the surest first."""

    LAYOUT = enum.auto()
    SUFFIX = enum.auto()
    CONTENT = enum.auto()
    ELIMINATION = enum.auto()


@dataclasses.dataclass(frozen=True)
class Format:
    """One format of labels.

    Attributes:
        description: What to call it in the list of the formats that are read.
        known_by: The kind of evidence that `recognises` goes by.
        recognises: Says whether a file or folder is in this format.
        read: Returns its rows: a table of text, or else an annotation tool's spans on tracks.
    """

    description: str
    known_by: KnownBy
    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], Table | list[Annotation]]


@functools.cache
def all_formats() -> list[Format]:
    """Returns the format of each file in this folder, in the order in which they are asked."""
    found = []
    for module in pkgutil.iter_modules(__path__):
        found.append(importlib.import_module(f"{__name__}.{module.name}").FORMAT)
    return sorted(found, key=lambda each: each.known_by)


def format_of(file: LabelFile) -> Format | None:
    """Returns the first format that recognises the file or folder, or None."""
    return next((each for each in all_formats() if each.recognises(file)), None)


def read(file: LabelFile) -> Table | list[Annotation]:
    """Reads a file or folder in whichever format recognises it, or raises `NoLabelsError`."""
    found = format_of(file)
    if found is None:
        raise NoLabelsError
    return found.read(file)
