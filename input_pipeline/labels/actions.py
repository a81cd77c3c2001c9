"""Decides whether a table's one `label` column holds plain classes, or verbs and objects.

"Sit down" is a plain class, which is stored as a verb with an empty object. "Open drawer" is a pair
of a verb and an object. All of a table's labels must be of one kind.
"""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import phrases
from input_pipeline.labels.label_maps import LabelMap
from input_pipeline.labels.tables import Table, header_key
from input_pipeline.names import folded, is_action_verb
from input_pipeline.settings import ReadingSettings

_HOW_TO_MAP = (
    "`rcore audit --draft_map=map.csv` drafts a verb and an object for each, to correct and to "
    "give as `label_map` (--label_map, or --config.data.label_map)."
)
# On a grid, at least this share of the labels share their verb with another, and so their object.
_RECURRING_SHARE = 1 / 3
_Pair = tuple[str, str]
# Maps labels to the verb and object that the rules of English find in them, or to None.
_Splits = Mapping[str, _Pair | None]

log = logging.getLogger(__name__)


def with_verbs_and_objects(path: Path, table: Table, settings: ReadingSettings) -> Table:
    """Returns a table that has a `label` column with a verb, and perhaps an object, in each row.

    The user's `label_map` decides whether the labels are plain, or else the `label_form` setting
    does. With neither, they are pairs only if `are_pairs` says so and the column is not called
    `class`. The rows that the map leaves empty are dropped.
    """
    first_places = _first_places(path, table)
    mapped = _mapped_pairs(list(first_places), settings)
    unmapped = [label for label in first_places if label not in mapped]
    no_actions = _labels_of_no_action(table, unmapped, settings)
    splits = {label: phrases.split_label(label) for label in unmapped if label not in no_actions}
    unclear = _unclear_labels(splits, pairs_were_asked_for=settings.label_form == "pairs")

    is_called_class = header_key(table.header[table.columns["label"]]) == "class"
    is_plain_by_default = is_called_class or not are_pairs(splits)
    mapped_objects = [
        object_ for verb, object_ in mapped.values() if verb and (object_ or is_action_verb(verb))
    ]
    if mapped_objects:
        is_plain = not any(mapped_objects)
    elif settings.label_form:
        is_plain = settings.label_form == "plain"
    else:
        is_plain = is_plain_by_default
        if splits:
            _log_the_decision(path, splits, unclear, is_plain)

    if unclear and not is_plain:
        raise UserError(
            f"{path} has labels that are not plainly one verb and one object:"
            + bulleted(f"{first_places[label]}: {label!r}" for label in unclear)
            + f"\nWrite them as in 'take out: bin bag', or list them in a map. {_HOW_TO_MAP} "
            "There, an empty verb and object leave a label's rows out."
        )
    if is_plain and is_plain_by_default and not mapped:
        # If this table is saved it will be read alike, so it needs no further columns.
        return dataclasses.replace(table, columns=table.columns | {"verb": table.columns["label"]})

    pairs = mapped | {label: (label, "") for label in no_actions}
    for label, pair in splits.items():
        pairs[label] = (label, "") if is_plain or pair is None else pair
    return _with_pair_columns(table, pairs)


def are_pairs(labels: Iterable[str]) -> bool:
    """Whether labels are verbs and objects, when nothing else says so.

    Every one must split. Unless each has a separator, their parts must also recur as on a grid,
    since "bench press" and "TableTennis" have two words too.
    """
    splits = {label: phrases.split_label(label) for label in set(labels)}
    if _unclear_labels(splits, pairs_were_asked_for=False):
        return False
    if all(phrases.has_separator(label) for label in splits):
        return True
    pairs = {(folded(pair[0]), folded(pair[1])) for pair in splits.values() if pair}
    for parts in zip(*pairs, strict=True):
        counts = collections.Counter(parts)
        recurring = sum(count for count in counts.values() if count > 1)
        if recurring < _RECURRING_SHARE * len(pairs):
            return False
    return True


def _first_places(path: Path, table: Table) -> dict[str, str]:
    """Maps each label of the table to where it first occurs, for messages. None may be empty."""
    places: dict[str, str] = {}
    for row in table.rows:
        label = table.cell(row, "label")
        if not label:
            raise UserError(f"{path}, {row.place}: the label is empty.")
        places.setdefault(label, row.place)
    return places


def _labels_of_no_action(table: Table, labels: list[str], settings: ReadingSettings) -> list[str]:
    """Returns labels such as `idle`, which need no object, and so say nothing of the others' kind.

    Among clips that are cut already, such a label is a plain class unless pairs were asked for.
    """
    has_times = any(name.startswith(("start", "end", "first_frame")) for name in table.columns)
    if has_times or settings.label_form == "pairs":
        return [label for label in labels if not is_action_verb(label)]
    return []


def _mapped_pairs(labels: list[str], settings: ReadingSettings) -> dict[str, _Pair]:
    """Returns the verb and object of those labels that the user's `label_map` lists, if any."""
    if not settings.label_map:
        return {}
    label_map = LabelMap.read(Path(settings.label_map).expanduser(), settings.encoding)
    pairs = {}
    for label in labels:
        pair = label_map.get(label)
        if pair is not None:
            pairs[label] = pair
    return pairs


def _unclear_labels(splits: _Splits, pairs_were_asked_for: bool) -> list[str]:
    """Returns the labels that cannot be taken for a verb and an object.

    Those are the ones that do not split. Unless the user asked for pairs or wrote a separator, they
    are also those whose last word is no thing ("move forward"), and numbered classes ("step 1").
    A number before a name ("01 - wave") is no verb, even with a separator.
    """
    pairs = [pair for pair in splits.values() if pair]
    verbs = {verb for verb, _object in pairs}
    are_numbered = len(verbs) == 1 and all(object_.isdecimal() for _verb, object_ in pairs)
    unclear = []
    for label, pair in splits.items():
        if pair is None:
            unclear.append(label)
            continue
        verb, object_ = pair
        if verb.isdecimal() and not object_.isdecimal() and not pairs_were_asked_for:
            unclear.append(label)
            continue
        is_meant_as_a_pair = pairs_were_asked_for or phrases.has_separator(label)
        if not is_meant_as_a_pair and (are_numbered or phrases.cannot_be_an_object(object_)):
            unclear.append(label)
    return unclear


def _log_the_decision(path: Path, splits: _Splits, unclear: list[str], is_plain: bool) -> None:
    """Tells the user whether the labels were read as plain classes, and how to overrule that."""
    if not is_plain:
        label, pair = next(iter(splits.items()))
        log.info(
            "%s: each label is read as a verb and an object, such as %r as %s. To keep them whole, "
            "set `label_form` to plain.",
            path.name,
            label,
            " · ".join(pair or ()),
        )
    elif 2 * len(unclear) >= len(splits):
        log.info("%s: the labels are read as plain classes.", path.name)
    elif unclear:
        # Most labels do split, so the user probably meant all of them to.
        log.warning(
            "%s: the labels are read as plain classes, since %r does not split into a verb and an "
            "object. %s",
            path.name,
            unclear[0],
            _HOW_TO_MAP,
        )
    else:
        log.info(
            "%s: the labels are read as plain classes. To split each into a verb and an object, "
            "set `label_form` to pairs.",
            path.name,
        )


def _with_pair_columns(table: Table, pairs: Mapping[str, _Pair]) -> Table:
    """Adds the columns `verb` and `object` by each row's label, and drops rows with neither."""
    rows = []
    for row in table.rows:
        verb, object_ = pairs[table.cell(row, "label")]
        if verb or object_:
            rows.append(row.with_more_cells(verb, object_))
    width = len(table.header)
    columns = table.columns | {"verb": width, "object": width + 1}
    return Table([*table.header, "verb", "object"], columns, rows, table.delimiter)
