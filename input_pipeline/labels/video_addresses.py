"""Finds the local file for a video that an annotation tool knew by a path or URL elsewhere."""

import collections
import re
import unicodedata
import urllib.parse
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.video import sources

# Label Studio puts eight hexadecimal digits before the name of each file that is uploaded.
_UPLOAD_PREFIX = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-")


def local_paths(addresses: list[str], videos: Path) -> dict[str, str]:
    """Maps each exported path or URL to the path of its file from `videos`. Nothing is fetched.

    A video that is not found gets its bare name, so that the later error says which is missing.
    """
    finder = sources.Finder()
    files_by_upload_name = {}
    if any(_UPLOAD_PREFIX.search(address) for address in addresses):
        files_by_upload_name = _files_by_upload_name(videos)

    paths = {}
    for address in addresses:
        spellings = _spellings(address, videos, files_by_upload_name)
        paths[address] = spellings[-1].rpartition("/")[2]
        for spelling in spellings:
            found = finder.tail(videos, spelling)
            if found:
                paths[address] = found
                break

    # Two videos of one name, such as cam1/a.mp4 and cam2/a.mp4, must not become one file.
    uses = collections.Counter(paths.values())
    return {address: path if uses[path] == 1 else address for address, path in paths.items()}


def _spellings(address: str, videos: Path, files_by_upload_name: dict[str, list[str]]) -> list[str]:
    """Returns the paths that an address may stand for, in the order in which to look for them."""
    path = _as_path(address)
    # ELAN leaves the spaces in its file URLs as they are, and other programs escape them.
    unescaped = urllib.parse.unquote(path)
    spellings = [path, unescaped]
    if _UPLOAD_PREFIX.search(path):
        originals = files_by_upload_name.get(_UPLOAD_PREFIX.split(unescaped)[-1], [])
        if len(originals) > 1:
            raise UserError(
                f"The upload {address} could be any of {originals}, in {videos}. Move all but one."
            )
        spellings += originals
    spellings.append(_UPLOAD_PREFIX.split(path)[-1])
    return spellings


def _as_path(address: str) -> str:
    """Reduces a Windows path, a URL or a Label Studio link to a path with forward slashes."""
    text = address.replace("\\", "/")
    if "/local-files/?d=" in text:
        text = urllib.parse.unquote(text.partition("?d=")[2])
    elif "://" in text and not text.startswith("file:"):
        text = urllib.parse.unquote(text.partition("?")[0])
    return re.sub("^file:/*", "/", text).removeprefix("./")


def _files_by_upload_name(videos: Path) -> dict[str, list[str]]:
    """Maps the name that a file would get when uploaded to Label Studio to the files that get it.

    Label Studio is built on Django, which turns spaces into underscores and drops punctuation.
    """
    files = collections.defaultdict(list)
    for file in sorted(videos.iterdir()):
        name = unicodedata.normalize("NFC", file.name).strip().replace(" ", "_")
        files[re.sub(r"[^-\w.]", "", name)].append(file.name)
    return files
