"""`--verbs` and `--objects`, which take any number of words, also right before the videos."""

import argparse
import re
from typing import TYPE_CHECKING, NamedTuple

from rcore_jax.cli import options

if TYPE_CHECKING:
    from input_pipeline.labels.vocabulary import Vocabulary

# Such as long.mp4@12.5-1:03. Either time may be left out.
SEGMENT = re.compile(r"(?P<path>.+)@(?P<start>[\d:.,]*)-(?P<end>[\d:.,]*)")


class Asked(NamedTuple):
    """The names to choose among, or None for the model's own, and the videos."""

    verbs: list[str] | None
    objects: list[str] | None
    videos: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for kind in "verbs", "objects":
        parser.add_argument(
            f"--{kind}",
            nargs="+",
            metavar="NAME",
            help=f"the {kind} to choose among; new ones need a text tower",
        )


def parse(arguments: argparse.Namespace, known: "Vocabulary") -> Asked:
    """Returns the names and the videos, though argparse took some videos for names."""
    verbs, after_verbs = _split(arguments.verbs, known.verbs)
    objects, after_objects = _split(arguments.objects, known.objects)
    return Asked(verbs, objects, list(arguments.videos) + after_verbs + after_objects)


def _split(words: list[str] | None, known: tuple[str, ...]) -> tuple[list[str] | None, list[str]]:
    """Splits the words after a flag into its names, and the paths of videos that follow them.

    Commas part names too, unless the whole word is a `known` name.
    """
    if words is None:
        return None, []
    count = len(words)
    while count > 1 and words[count - 1] not in known and _is_a_path(words[count - 1]):
        count -= 1
    names = []
    for word in words[:count]:
        names += [word] if word in known else word.split(",")
    return names, words[count:]


def _is_a_path(word: str) -> bool:
    """Says whether a word is a video or a path. A bare word is not, even if a folder has it."""
    from input_pipeline.video.sources import VIDEO_SUFFIXES

    segment = SEGMENT.fullmatch(word)
    path = options.path(segment["path"] if segment else word)
    is_bare_word = word == path.name
    return path.suffix.lower() in VIDEO_SUFFIXES or (not is_bare_word and path.exists())
