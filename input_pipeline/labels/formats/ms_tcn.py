"""MS-TCN's `groundTruth` folder: a file for each video, with a line for each frame's class.

Beside it, `mapping.txt` numbers the classes, and `splits/train.split1.bundle` lists a split.
"""

import logging
import re
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import class_files, contents, format_rows, frame_runs, split_names
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch, files_of

_FOLDER = re.compile(r"(?i)ground[-_ ]?truths?|gt")

log = logging.getLogger(__name__)


def recognises(file: LabelFile) -> bool:
    """Takes that folder, one of its files, the dataset's folder above it, or a split's bundle."""
    files = _label_files(file.path)
    if not files:
        return False
    # Other formats are kept in folders of this name too, but have several cells on a line.
    first_line = contents.read_text(files[0], file.settings.encoding).partition("\n")[0]
    return not re.search(r"[\t,;]|\d[- ]+\d", first_line)


def read(file: LabelFile) -> Table:
    """Returns a row for each run of frames with one class, other than the background."""
    files = _label_files(file.path)
    root = files[0].parent.parent
    splits = _splits(file, root, files)
    search = VideoSearch(file.videos)
    entries = []
    for path in files:
        labels = _labels(path, root, file.settings.encoding)
        video = search.find(path.stem) or f"{path.stem}.mp4"
        frame_runs.check_count(path, len(labels), file.videos / video, file.settings)
        for run, label in frame_runs.labelled_runs([label] for label in labels):
            values = {
                "path": video,
                "first_frame": run[0],
                "last_frame": run[-1],
                "label": label,
                "split": splits.get(path.stem),
            }
            entries.append(Entry(f"{path.name}, line {run[0] + 1}", values))
    return format_rows.as_table(file.path, entries)


def _label_files(path: Path) -> list[Path]:
    """Returns the files of the `groundTruth` folder that `path` is, holds, is in or is beside."""
    path = path.absolute()
    if path.suffix == ".bundle":
        path = path.parent.parent
    if not path.is_dir():
        return files_of(path, ".txt") if _FOLDER.fullmatch(path.parent.name) else []
    for folder in [path, *sorted(path.iterdir())]:
        if _FOLDER.fullmatch(folder.name):
            return [each for each in files_of(folder, ".txt") if not class_files.is_one(each)]
    return []


def _labels(path: Path, root: Path, encoding: str | None) -> list[str]:
    """Returns each frame's class. A file of numbers gets the names that the mapping gives them."""
    labels = [line.strip() for line in contents.read_text(path, encoding).rstrip().split("\n")]
    # MS-TCN writes its own predictions on one line, under a title.
    labels = [label for label in labels if not label.startswith("###")]
    if len(labels) == 1:
        labels = labels[0].split()
    if not all(label.isdecimal() for label in labels):
        return labels
    names = class_files.names_near(root, encoding)
    unknown = sorted({label for label in labels if int(label) not in names})
    if names and unknown and not set(labels) <= set(names.values()):
        raise UserError(f"{path} has the classes {unknown}. Add them to mapping.txt.")
    return labels if unknown else [names[int(label)] for label in labels]


def _splits(file: LabelFile, root: Path, files: list[Path]) -> dict[str, str]:
    """Maps each video's name to its split, in the fold whose bundle was given or else the first."""
    bundles = {}
    for each in files_of(root / "splits", ".bundle", ".txt", ".train", ".val", ".test"):
        split = split_names.in_name(each.name)
        if split:
            bundles[each] = split
    if not bundles:
        return {}
    folds = {_fold(each) for each in bundles}
    fold = _fold(file.path) if file.suffix == ".bundle" else min(folds)
    if len(folds) > 1:
        log.info("%s: split %d is used. For another, give its bundle as the labels.", root, fold)
    stems = {path.stem for path in files}
    splits = {}
    for bundle, split in bundles.items():
        if _fold(bundle) != fold:
            continue
        for line in contents.read_text(bundle, file.settings.encoding).split("\n"):
            listed = Path(line.strip().replace("\\", "/"))
            splits[listed.name if listed.name in stems else listed.stem] = split
    unlisted = [path.stem for path in files if path.stem not in splits]
    if unlisted:
        log.warning(
            "These are in no bundle of that split, and go to train:%s", bulleted(unlisted, 5)
        )
    return dict.fromkeys(unlisted, "train") | splits


def _fold(bundle: Path) -> int:
    """Returns the last number in a name such as `train.split2.bundle`, or 1 if it has none."""
    numbers = re.findall(r"\d+", bundle.name)
    return int(numbers[-1]) if numbers else 1


FORMAT = Format("MS-TCN's groundTruth folder", KnownBy.LAYOUT, recognises, read)
