"""A folder for each class, with or without folders for the splits: `train/wave/a.mp4`."""

import logging
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import format_rows, split_names, video_search
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.names import folded
from input_pipeline.video import sources

# What archives and file servers leave among a user's folders.
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "lost+found"}
_NO_CLASSES = {"videos", "clips", "frames", "rawframes", "unlabelled", "unlabeled", "unsorted"}
# Maps each clip's path to the names of the folders above it, from the outermost.
_Folders = dict[str, tuple[str, ...]]

log = logging.getLogger(__name__)


def recognises(file: LabelFile) -> bool:
    """Takes any folder whose folders hold clips, since it is asked after the other formats."""
    for folder in _subfolders(file.path):
        if any(clip != folder for clip in sources.clips_under(folder)):
            return True
    return False


def read(file: LabelFile) -> Table:
    """Returns a row for each video or folder of frames. Its class is the folder that it is in."""
    folders = {}
    for found in sources.clips_under(file.path):
        relative = found.relative_to(file.path)
        if relative.parts and _SYSTEM_FOLDERS.isdisjoint(relative.parts):
            folders[relative.as_posix()] = relative.parent.parts
    splits, folders = _without_split_level(file.path, folders)
    folders = _in_classes(file.path, folders)
    _warn_of_empty_classes(file.path, folders)
    _warn_of_tables(file.path, folders)
    nested = {clip: names for clip, names in folders.items() if len(names) > 1}
    is_nested = 2 * len(nested) > len(folders)
    if is_nested and not file.settings.columns:
        _check_outer_folders(file.path, nested)

    entries = []
    for clip, names in folders.items():
        values = {"path": clip, "label": names[0], "split": splits.get(clip)}
        values["recording"] = format_rows.recording_in(clip)
        if is_nested:
            values |= {f"folder{level}": name for level, name in enumerate(names, 1)}
        entries.append(Entry(clip, values))
    return format_rows.as_table(file.path, entries)


def _subfolders(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    visible = [path for path in paths if not path.name.startswith(".")]
    return [path for path in visible if path.is_dir() and path.name not in _SYSTEM_FOLDERS]


def _without_split_level(root: Path, folders: _Folders) -> tuple[dict[str, str | None], _Folders]:
    """Finds the level at which the folders are splits. Returns each clip's split, and the rest.

    A folder called `train` among other classes, with only clips in it, is a class too.
    """
    for level in range(max(map(len, folders.values()))):
        deep_enough = {clip: names for clip, names in folders.items() if len(names) > level}
        split_of = _splits_by_name({names[level] for names in deep_enough.values()})
        splits = {clip: split_of[names[level]] for clip, names in deep_enough.items()}
        in_splits = [names for clip, names in deep_enough.items() if splits[clip]]
        if not in_splits:
            continue
        if level == 0 and len(in_splits) < len(splits) and max(map(len, in_splits)) == 1:
            continue
        strays = [clip for clip, names in folders.items() if names and not splits.get(clip)]
        if strays and level > 0 and len(set(splits.values()) - {None}) == 1:
            continue
        if strays:
            raise UserError(
                f"{root} has folders for splits, such as {in_splits[0][level]!r}, but these clips "
                f"are in none. Move them into one, or out of {root}:{bulleted(strays, 5)}"
            )
        rest = {clip: names[:level] + names[level + 1 :] for clip, names in folders.items()}
        return splits, rest
    return {}, folders


def _splits_by_name(folders: set[str]) -> dict[str, str | None]:
    """Returns each folder's split. Names such as `ucf_train` count only if all are like that."""
    mentioned = {name: split_names.in_name(name) for name in folders}
    if None not in mentioned.values() and len(set(mentioned.values())) > 1:
        return mentioned
    return {name: split_names.of_folder(name) for name in folders}


def _in_classes(root: Path, folders: _Folders) -> _Folders:
    """Leaves out the clips that are in no class's folder, and any folders that wrap all classes."""
    labelled = {clip: names for clip, names in folders.items() if names}
    while len({names[0] for names in labelled.values()}) == 1:
        labelled = {clip: names[1:] for clip, names in labelled.items() if len(names) > 1}
    labelled = {
        clip: names for clip, names in labelled.items() if folded(names[0]) not in _NO_CLASSES
    }
    if len({names[0] for names in labelled.values()}) < 2:
        raise UserError(
            f"{root} has no folder for each of two or more classes. Sort its clips into such "
            "folders, as in wave/a.mp4 or train/wave/a.mp4. If a file lists their labels, give "
            "that file instead."
        )
    loose = [clip for clip in folders if clip not in labelled]
    format_rows.warn_of_left_out(root, "are in no class's folder", loose)
    return labelled


def _warn_of_empty_classes(root: Path, folders: _Folders) -> None:
    """Names the folders with no clips that stand beside those of classes."""
    used = {parent for clip in folders for parent in (root / clip).parents}
    holders = set()
    for clip, names in folders.items():
        parts = Path(clip).parts
        holders.add(root.joinpath(*parts[: parts.index(names[0])]))
    empty = []
    for holder in sorted(holders):
        for folder in _subfolders(holder):
            if folder not in used and not sources.clips_under(folder):
                empty.append(str(folder.relative_to(root)))
    format_rows.warn_of_left_out(root, "folders hold no video", empty)


def _warn_of_tables(root: Path, folders: _Folders) -> None:
    """Names any table or subtitles beside the folders or clips, which may be the labels meant."""
    files = video_search.files_of(root, ".csv", ".tsv", ".xlsx", ".jsonl")
    for folder in sorted({(root / clip).parent for clip in folders} - {root}):
        files += video_search.files_of(folder, ".csv", ".srt", ".vtt", ".eaf")
    names = [str(path.relative_to(root)) for path in files]
    if names:
        log.warning(
            "%s: the names of its folders are read as the classes. To use labels such as %s, give "
            "that file.",
            root,
            names[0],
        )


def _check_outer_folders(root: Path, folders: _Folders) -> None:
    """Refuses two levels of folders if the inner names recur, since either may be the classes."""
    outer, inner = next(iter(folders.values()))[:2]
    choices = (
        f'"label=folder1" to the `columns` setting (--columns, or --config.data.columns) for '
        f'classes such as {outer!r}, "label=folder2" for ones such as {inner!r}, or '
        '"verb=folder1,object=folder2". The other level may be the `recording`.'
    )
    pairs = {names[:2] for names in folders.values()}
    if len({inner_name for _outer, inner_name in pairs}) < len(pairs):
        raise UserError(f"{root} has two levels of folders that may be the classes. Add {choices}")
    log.warning("%s: the outer folders are read as the classes. To choose, add %s", root, choices)


FORMAT = Format("a folder for each class", KnownBy.ELIMINATION, recognises, read)
