"""List the cached frames, features, records, towers and compiled programs, or prune them."""

import argparse
import contextlib
import datetime
import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.errors import UserError
from rcore_jax.cli import options

if TYPE_CHECKING:
    from input_pipeline.cache.cache_contents import Section

FORMAT_VERSION = 1
_FOLDER_FIELD = "data.cache"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    parser.add_argument("--json", action="store_true", help="print the table for programs")
    pruning = parser.add_argument_group("what to prune")
    pruning.add_argument(
        "--older_than", type=_days, metavar="DAYS", help="what has not been used for so long"
    )
    pruning.add_argument(
        "--gone",
        action="store_true",
        help="the clips whose footage is missing or has changed, and the towers that no run uses",
    )
    pruning.add_argument("--all", action="store_true", help="everything that is listed")
    pruning.add_argument("--dry_run", action="store_true", help="only say what would be removed")
    options.allow_overrides(parser, f"{_FOLDER_FIELD}=DIR")


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline import cache
    from input_pipeline.cache import cache_contents
    from input_pipeline.settings import DataSettings

    _refuse_unclear_requests(arguments)
    folder = arguments.overrides.get(_FOLDER_FIELD, DataSettings().cache)
    root = cache.root(DataSettings(cache=folder))
    if arguments.action == "prune":
        sections = cache_contents.prune(
            root,
            everything=arguments.all,
            older_than_days=arguments.older_than,
            gone=arguments.gone,
            dry_run=arguments.dry_run,
        )
    else:
        sections = cache_contents.sections(root)
    rows = [_row(section) for section in sections if section.items]
    size = sum(row["bytes"] for row in rows)
    if arguments.json:
        listing = {"format_version": FORMAT_VERSION, "folder": str(root), "bytes": size}
        print(json.dumps(listing | {"contents": rows}, indent=2))
        return
    if rows:
        print(_table(rows))
    amount = _size(size) if rows else "nothing"
    if arguments.action == "list":
        print(f"There is {amount} in the cache at {root}")
    elif arguments.dry_run:
        print(f"Would remove {amount} from the cache at {root}")
    else:
        print(f"Removed {amount} from the cache at {root}")


def _refuse_unclear_requests(arguments: argparse.Namespace) -> None:
    """Raises for flags that would be ignored, and for pruning with no condition."""
    others = sorted(arguments.overrides.keys() - {_FOLDER_FIELD})
    if others:
        raise UserError(
            f"This command takes --config.{_FOLDER_FIELD}, but no --config.{others[0]}."
        )
    has_condition = arguments.all or arguments.gone or arguments.older_than is not None
    if arguments.action == "prune" and not has_condition:
        raise UserError("Say what to prune: --older_than=DAYS, --gone or --all.")
    if arguments.action == "list" and (has_condition or arguments.dry_run):
        raise UserError("--older_than, --gone, --all and --dry_run go with `rcore cache prune`.")


def _row(section: "Section") -> dict[str, Any]:
    """Sums up one section of the cache, as an entry of the JSON's `contents`."""
    used = datetime.datetime.fromtimestamp(max(item.last_used for item in section.items))
    return {
        "kind": section.kind,
        "folder": str(section.folder),
        "settings": section.settings,
        "clips": sum(item.clips for item in section.items),
        "bytes": sum(item.size for item in section.items),
        "last_used": used.astimezone().isoformat(timespec="seconds"),
    }


def _table(rows: Sequence[dict[str, Any]]) -> str:
    """Sets the rows as text, in aligned columns."""
    cells = [("What", "Clips", "Size", "Last used", "Settings")]
    for row in rows:
        settings = ", ".join(f"{name}={value}" for name, value in row["settings"].items())
        clips = f"{row['clips']:,}" if row["clips"] else ""
        day = row["last_used"].partition("T")[0]
        cells.append((row["kind"], clips, _size(row["bytes"]), day, settings))
    width = max(len(row["kind"]) for row in rows)
    lines = [
        f"{kind:{width}}  {clips:>7}  {size:>8}  {day:10}  {settings}".rstrip()
        for kind, clips, size, day, settings in cells
    ]
    return "\n".join(lines)


def _size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.1f} kB"


def _days(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number of days, such as 30")
