"""The size that a Matroska or WebM file states, which FFmpeg does not hold it to.

The file is a row of EBML elements (RFC 8794), each an id, a size and its content. One of the first
is the Segment, which holds all the rest.
"""

import os
from pathlib import Path
from typing import BinaryIO

_SEGMENT_ID = 0x8538067
# The EBML header comes before the Segment, and so may some padding.
_MOST_ELEMENTS_TO_SEARCH = 8


def stated_size(path: Path) -> int | None:
    """Returns the bytes that the file should have, or None if it is a live recording with none."""
    with path.open("rb") as file:
        for _ in range(_MOST_ELEMENTS_TO_SEARCH):
            element_id = _read_number(file)
            size = _read_number(file)
            if size is None:
                return None
            if element_id == _SEGMENT_ID:
                return file.tell() + size
            file.seek(min(size, path.stat().st_size), os.SEEK_CUR)
    return None


def _read_number(file: BinaryIO) -> int | None:
    """Reads a variable-size integer. Returns None if it is invalid, or all ones for "unknown".

    It has one more byte than it has leading zero bits, and seven bits of value for each byte.
    """
    first = file.read(1)
    if first in (b"", b"\0"):
        return None
    width = 9 - first[0].bit_length()
    all_ones = 2 ** (7 * width) - 1
    value = int.from_bytes(first + file.read(width - 1)) & all_ones
    return None if value == all_ones else value
