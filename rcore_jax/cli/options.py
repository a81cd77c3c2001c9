"""Options and output that several commands share."""

import argparse
import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.errors import UserError

if TYPE_CHECKING:
    from input_pipeline.settings import ReadingSettings

_OVERRIDE = "--config."
_READING_FLAGS = {
    "columns": ("OURS=THEIRS,...", "other names of columns or tiers, as in start=Anfang,end=Ende"),
    "label_map": ("FILE", "a table of label, verb and object, for labels that no rule splits"),
    "label_form": ("{plain,pairs}", "keep each label whole, or split it into a verb and an object"),
    "camera": ("NAME", "which camera of a LeRobot dataset"),
    "subtasks": ("{true,false}", "whether a LeRobot dataset's subtasks are its clips"),
    "encoding": ("NAME", "the code page of text that is not Unicode, such as cp1252"),
    "sheet": ("NAME", "which sheet of a workbook"),
    "frame_rate": ("FPS", "the rate at which the labels count frames, or `video` for its own"),
    "time_unit": ("UNIT", "of start and end: seconds, minutes, hours, mm.ss, mm:ss, mm:ss:ff, ..."),
    "empty_times": ("{next_start,video_edge}", "what an empty start or end stands for"),
    "time_zero": ("{first_frame,player}", "where times count from, if the sound begins first"),
}


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE_OR_NAME[:VARIANT]",
        help="such as demo, sthcom:c2c or my/experiment.py",
    )
    allow_overrides(parser)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=path, required=True, metavar="DIR", help="a run, or an imported model"
    )


def add_new_share(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--new_share",
        type=share,
        metavar="SHARE",
        help="how much of the footage shows unseen pairs, such as 0.2; 0 allows only trained pairs",
    )


def share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError("must be at least 0 and below 1, such as 0.2 for a fifth")


def add_sensitivity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity",
        action=Sensitivities,
        default={},
        metavar="ACTION=NUMBER",
        help="above 0 misses an action less often, below 0 raises fewer false alarms; the report "
        "suggests numbers; may be repeated for other actions",
    )


class Sensitivities(argparse.Action):
    """Gathers each `--sensitivity=ACTION=NUMBER` into a dictionary. A name may hold a `=` too."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        text: object,
        flag: str | None = None,
    ) -> None:
        name, _, number = str(text).rpartition("=")
        value = None
        with contextlib.suppress(ValueError):
            value = float(number)
        if not name or value is None:
            raise argparse.ArgumentError(self, "must be an action and a number, as in fall=2.5")
        earlier = namespace.sensitivity.get(name)
        if earlier is not None and earlier != value:
            raise argparse.ArgumentError(self, f"{name!r} is given both {earlier:g} and {value:g}")
        namespace.sensitivity = namespace.sensitivity | {name: value}


def add_labels(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--labels",
        type=path,
        action=LabelSources,
        required=required,
        metavar="PATH",
        help="a table, an annotation tool's export, or a dataset's folder; may be repeated",
    )


class LabelSources(argparse.Action):
    """The first `--labels` goes to `labels`, and further ones to `more_labels`."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if namespace.labels is None:
            namespace.labels = value
        else:
            namespace.more_labels = (*getattr(namespace, "more_labels", ()), str(value))


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the labels")
    for name, (metavar, text) in _READING_FLAGS.items():
        group.add_argument(f"--{name}", metavar=metavar, help=text)


def reading_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags of `add_reading` that were given, and any further labels, by name."""
    given = {name: getattr(arguments, name, None) for name in (*_READING_FLAGS, "more_labels")}
    return {name: value for name, value in given.items() if value is not None}


def reading(arguments: argparse.Namespace) -> "ReadingSettings":
    """Returns the flags of `add_reading` as settings. An error names the flag that is wrong."""
    import pydantic

    from input_pipeline.settings import ReadingSettings

    try:
        return ReadingSettings.model_validate(reading_fields(arguments))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise UserError(f"--{first['loc'][0]}: {reason}.") from None


def add_videos(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--videos", type=path, metavar="DIR", help="where the clips are, if not beside the labels"
    )


def path(text: str) -> Path:
    """Parses a path and expands `~`, which shells leave alone in `--out=~/x`."""
    return Path(os.path.expanduser(text))


def print_outcome(metrics: Mapping[str, Any], folder: Path) -> None:
    """Prints the summary of an evaluation, and where its report is."""
    from rcore_jax.report.summary import summary

    print(summary(metrics))
    print(f"\nSee {folder / 'report.html'}")


def allow_overrides(parser: argparse.ArgumentParser, example: str = "seed=1") -> None:
    """Lets a command take `--config.FIELD=VALUE`, and says so in its help."""
    parser.epilog = f"Set a config field with --config.FIELD=VALUE, as in --config.{example}."
    parser.set_defaults(overrides={})


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Returns the other words, and the values of `--config.a.b=x` or `--config.a.b x` by field.

    A repeated field takes its last value, but labels add up.
    """
    words = []
    overrides: dict[str, Any] = {}
    remaining = list(argv)
    while remaining:
        word = remaining.pop(0)
        if not word.startswith(_OVERRIDE):
            words.append(word)
            continue
        name, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        if not equals:
            has_value = remaining and not remaining[0].startswith("--")
            value = remaining.pop(0) if has_value else "true"
        if name == "data.labels" and name in overrides:
            overrides["data.more_labels"] = (*overrides.get("data.more_labels", ()), value)
        else:
            overrides[name] = value
    return words, overrides
