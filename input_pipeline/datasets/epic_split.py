"""The recipe of the paper's Appendix B, which makes EK100-com out of EPIC-KITCHENS-100's tables."""

import collections
import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline import files
from input_pipeline.datasets import epic_tables
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, read_labels, tables
from input_pipeline.splits.holding_out import Pair, TrainingPairs

_FEWEST_CLIPS = 6
_VAL_PARTS, _TEST_PARTS = 3, 4


class Action(NamedTuple):
    id: str
    verb: str
    object: str

    @property
    def pair(self) -> Pair:
        return self.verb, self.object


def write(annotations: Path, out: Path, *, seed: int, swap_share: float) -> Labels:
    """Splits the tables in `annotations`, writes `*_pairs.json` to `out`, and reads them back."""
    train, validation = filtered(
        _actions(annotations, "train"), _actions(annotations, "validation")
    )
    splits = split(train, validation, random.Random(seed), swap_share)
    empty = [name for name, actions in splits.items() if not actions]
    if empty:
        raise UserError(
            f"The tables in {annotations} leave no {' or '.join(empty)} clips, since only pairs "
            f"with {_FEWEST_CLIPS} clips or more are kept. Are they complete?"
        )
    with files.staged(out) as stage:
        for name, actions in splits.items():
            files.write_json(stage / f"{name}_pairs.json", [action._asdict() for action in actions])
    return read_labels(out)


def filtered(
    train: Sequence[Action], validation: Sequence[Action]
) -> tuple[list[Action], list[Action]]:
    """Drops pairs that are rare over both tables, and validation's names that train lacks."""
    counts = collections.Counter(action.pair for action in itertools.chain(train, validation))
    train = [action for action in train if counts[action.pair] >= _FEWEST_CLIPS]
    validation = [action for action in validation if counts[action.pair] >= _FEWEST_CLIPS]
    return train, _with_trained_names(validation, train)


def split(
    train: Sequence[Action], validation: Sequence[Action], rng: random.Random, swap_share: float
) -> dict[str, list[Action]]:
    """Swaps a share of each table's pairs, then deals what is not train to val and test, 3:4."""
    staying, leaving = _split_off_pairs(train, rng, swap_share)
    held, joining = _split_off_pairs(validation, rng, swap_share)
    train = staying + joining
    held = _with_trained_names(held + leaving, train)
    # Dealing pair by pair gives val and test the same pairs, as far as their clips go round.
    rng.shuffle(held)
    held.sort(key=lambda action: action.pair)
    splits: dict[str, list[Action]] = {"train": train, "val": [], "test": []}
    for index, action in enumerate(held):
        # Of every seven in a row, this picks three that are spread out.
        is_val = index * _VAL_PARTS % (_VAL_PARTS + _TEST_PARTS) < _VAL_PARTS
        splits["val" if is_val else "test"].append(action)
    return {name: sorted(actions) for name, actions in splits.items()}


def _split_off_pairs(
    actions: Sequence[Action], rng: random.Random, share: float
) -> tuple[list[Action], list[Action]]:
    """Draws a share of the pairs. Returns the actions of the other pairs, then those of these."""
    pairs = sorted({action.pair for action in actions})
    drawn = set(rng.sample(pairs, round(share * len(pairs))))
    ordered = sorted(actions)
    staying = [action for action in ordered if action.pair not in drawn]
    leaving = [action for action in ordered if action.pair in drawn]
    return staying, leaving


def _with_trained_names(actions: Sequence[Action], train: Sequence[Action]) -> list[Action]:
    """Keeps the actions whose verb and object both occur in `train`, if not as that pair."""
    trained = TrainingPairs(action.pair for action in train)
    return [action for action in actions if trained.has_names_of(action.pair)]


def _actions(annotations: Path, name: str) -> list[Action]:
    """Reads the table `train` or `validation`, with names in place of the classes' ids."""
    path, table = epic_tables.read(annotations, name, ("narration_id", "verb_class", "noun_class"))
    names = {kind: _class_names(annotations, kind) for kind in ("verb", "noun")}

    def name_of(row: tables.Row, kind: str) -> str:
        number = table.cell(row, f"{kind}_class")
        if number not in names[kind]:
            raise UserError(f"the {kind}_class {number!r} is no id of EPIC_100_{kind}_classes.csv.")
        return names[kind][number]

    def action(row: tables.Row) -> Action:
        return Action(table.cell(row, "narration_id"), name_of(row, "verb"), name_of(row, "noun"))

    return tables.parse_rows(path, table.rows, action)


def _class_names(annotations: Path, kind: str) -> dict[str, str]:
    """Returns names by class id, with `board:chopping` as EK100-com's `board or chopping`."""
    _, table = epic_tables.read(annotations, f"{kind}_classes", ("id", "key"))
    return {
        table.cell(row, "id"): table.cell(row, "key").replace(":", " or ") for row in table.rows
    }
