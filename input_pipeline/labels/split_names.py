"""The words by which tables, files and folders say train, val or test."""

import dataclasses
import logging
import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.labels.time_headers import IGNORED, snake_case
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
# These can mean nothing else, whereas `is_valid` may say that a row can be used.
_SURE_FLAG_HEADER = re.compile(r"i[sn]_?(?P<split>train|training|test|testing|val|validation)")
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False}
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
    return in_name(path.stem)


def in_name(name: str) -> str | None:
    """Returns the one split among a name's words, as in `ucf_test` or `myTestList`, or None."""
    words = [word.removesuffix("list") for word in _words(snake_case(name))]
    splits = {"train" if word == "trainval" else of_word(word) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


def named_column(header: list[str], rows: list[Row]) -> int | None:
    """Returns the first column with a header such as `split` or `subset` that holds a split."""
    for index, cell in enumerate(header):
        is_named_so = _OTHER_HEADERS.fullmatch(header_key(cell))
        if is_named_so and any(in_name(row.cells[index]) for row in rows):
            return index
    return None


def with_split_column(path: Path, table: Table) -> Table:
    """Returns the table with a column such as `subset` as its split, if `split` is absent or empty.

    Under any other header, a column counts only if it holds nothing but two or three splits.
    """
    if any(table.cell(row, "split") for row in table.rows):
        return table
    unused = {}
    for index, header in enumerate(table.header):
        if index not in table.columns.values() and not header_key(header).startswith(IGNORED):
            unused[index] = header
    for index, header in unused.items():
        words = {row.cells[index].strip() for row in table.rows} - {""}
        splits = {of_word(word) for word in words}
        is_named_so = bool(_OTHER_HEADERS.fullmatch(header_key(header)))
        if (is_named_so and any(map(in_name, words))) or (None not in splits and len(splits) > 1):
            log.info("%s: the column %r is read as the split.", path.name, header)
            return dataclasses.replace(table, columns=table.columns | {"split": index})
    return _with_split_of_flags(path, table, unused)


def _with_split_of_flags(path: Path, table: Table, unused: dict[int, str]) -> Table:
    """Adds the split that yes-or-no columns such as `is_test` give, if there are any.

    A row with no flag set is of train or, if train has a flag itself, of test.
    """
    columns = {}
    for index, header in unused.items():
        if not _FLAG_HEADER.fullmatch(header_key(header)):
            continue
        match = _SURE_FLAG_HEADER.fullmatch(header_key(header))
        are_flags = {folded(row.cells[index]) for row in table.rows} <= _FLAGS.keys()
        if match and are_flags:
            columns[_SPELLINGS[match["split"]]] = index
        else:
            log.warning(
                "%s: %r is not read, so test rows may be trained on. Write train, val or test in a "
                "column called `split`.",
                path,
                header,
            )
    if not columns:
        return table
    rows = []
    for row in table.rows:
        splits = [split for split, index in columns.items() if _FLAGS[folded(row.cells[index])]]
        if len(splits) > 1:
            raise UserError(f"{path}, {row.place}: is marked as both {' and '.join(splits)}.")
        otherwise = "test" if "train" in columns else "train"
        rows.append(row.with_more_cells(splits[0] if splits else otherwise))
    headers = [table.header[index] for index in columns.values()]
    log.info("%s: the split is read from %s.", path.name, headers)
    new_header = list(table.header)
    if "split" in table.columns:
        new_header[table.columns["split"]] = f"{IGNORED} split"
    new_columns = table.columns | {"split": len(new_header)}
    return Table([*new_header, "split"], new_columns, rows, table.delimiter, table.above)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folded(name))
