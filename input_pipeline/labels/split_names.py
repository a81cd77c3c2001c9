"""The words by which tables, files and folders say train, val or test."""

import dataclasses
import logging
import re
from pathlib import Path

from input_pipeline.labels.tables import Table, header_key
from input_pipeline.labels.time_headers import IGNORED
from input_pipeline.names import folded

_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
    "eval": "test",
    "evaluation": "test",
}
_OTHER_HEADERS = re.compile(r"(?:data_?)?(?:subset|set|partition|splits?)(?:_name|_type)?")
_FLAG_HEADER = re.compile(r"(?:is_?|in_)?(?:train|test|val|valid)(?:ing|ation)?(?:_set)?")
# These may stand beside the split's word in a folder's name, as in `train_videos`.
_FILLERS = ("set", "data", "videos", "video", "clips", "split")

log = logging.getLogger(__name__)


def of_word(word: str) -> str | None:
    """Returns the split that a word spells, as `Validation` does `val`, or None."""
    return _SPELLINGS.get(folded(word))


def of_folder(name: str) -> str | None:
    """Returns the split of a folder such as `test` or `train_videos`, but not `test_drive`."""
    words = [word for word in _words(name) if word not in _FILLERS]
    return of_word(words[0].removesuffix("set")) if len(words) == 1 else None


def of_file(path: Path) -> str | None:
    """Returns the one split that a file's name mentions, as `trainlist01.txt` does, or None."""
    splits = {of_word(word.removesuffix("list")) for word in _words(path.stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def with_split_column(path: Path, table: Table) -> Table:
    """Returns the table with a column such as `subset` as its split, if it has no `split`.

    Under any other header, a column counts only if it holds nothing but two or three splits.
    """
    if "split" in table.columns:
        return table
    for index, header in enumerate(table.header):
        key = header_key(header)
        if index in table.columns.values() or key.startswith(IGNORED):
            continue
        if _FLAG_HEADER.fullmatch(key):
            log.warning(
                "%s: %r is not read, so test rows may be trained on. Write train, val or test in a "
                "column called `split`.",
                path,
                header,
            )
        words = {row.cells[index].strip() for row in table.rows} - {""}
        splits = {of_word(word) for word in words}
        is_named_so = bool(_OTHER_HEADERS.fullmatch(key)) and any(map(of_folder, words))
        if is_named_so or (None not in splits and len(splits) > 1):
            log.info("%s: the column %r is read as the split.", path.name, header)
            return dataclasses.replace(table, columns=table.columns | {"split": index})
    return table


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folded(name))
