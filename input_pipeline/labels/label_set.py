"""`Labels`: the labelled clips that a model is trained and tested on."""

import collections
import dataclasses
import functools
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import label_files, row_kinds, spellings
from input_pipeline.labels.copies import copies_across_splits
from input_pipeline.labels.row_kinds import RowKind
from input_pipeline.labels.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Labels:
    """The clips of a label file. Either all have a verb and an object, or all a plain class.

    Attributes:
        path: The label file, which messages name.
        clips: The clips, in the file's order. A plain class is a verb with the object `''`.
        skipped: The clips whose video cannot be read, each with the reason.
        guesses: A model's labels that nobody checked. Nothing is trained or tested on them.
        idle: Rows that say that nothing happens in their footage, and that are no clips.
        unknown: Rows that say that their footage has not been labelled.
    """

    path: Path
    clips: tuple[Clip, ...]
    skipped: tuple[tuple[Clip, str], ...] = ()
    guesses: tuple[Clip, ...] = ()
    idle: tuple[Clip, ...] = ()
    unknown: tuple[Clip, ...] = ()

    @classmethod
    def of_rows(cls, path: Path, rows: Sequence[Clip]) -> Self:
        """Sorts the rows that were read from `path` into the clips and the other kinds."""
        by_kind = collections.defaultdict(list)
        for row, kind in zip(rows, row_kinds.of(rows), strict=True):
            by_kind[kind].append(row)
        return cls(
            path,
            clips=tuple(by_kind[RowKind.CLIP]),
            guesses=tuple(by_kind[RowKind.GUESS]),
            idle=tuple(by_kind[RowKind.IDLE]),
            unknown=tuple(by_kind[RowKind.UNKNOWN]),
        )

    def __post_init__(self) -> None:
        """Refuses no clips, a mixture of plain classes and pairs, and a name spelt in two ways."""
        if not self.clips and self.guesses:
            raise UserError(
                f"{self.path} holds only a model's guesses, and a guess is not taken for the "
                "truth. Check or correct some in their page, or set their `checked` to 1."
            )
        if not self.clips and self.idle:
            raise UserError(f"{self.path} marks only idle footage. Give the first labels too.")
        if not self.clips:
            raise UserError(f"{self.path} lists no clips.")
        plain = next((clip for clip in self.clips if not clip.object), None)
        pair = next((clip for clip in self.clips if clip.object), None)
        if plain and pair:
            raise UserError(
                f"The labels mix plain classes, such as {plain.verb!r} ({plain.place}), with verbs "
                f"and objects, such as {pair.verb} · {pair.object} ({pair.place}). Use one kind."
            )
        if pair:
            spellings.refuse_look_alikes(self.path, "verb", self.clips)
            spellings.refuse_look_alikes(self.path, "object", self.clips)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_clips(self.clips)

    def descriptions(self) -> dict[str, str]:
        """Returns the text that describes each object, for the objects that some row describes.

        Skipped rows count too, since one of them may be the only row with the text.
        """
        skipped_clips = [clip for clip, _reason in self.skipped]
        texts: dict[str, str] = {}
        places: dict[str, str] = {}
        for clip in list(self.clips) + skipped_clips:
            if not clip.object_description:
                continue
            text = texts.setdefault(clip.object, clip.object_description)
            place = places.setdefault(clip.object, clip.place)
            if clip.object_description != text:
                raise UserError(
                    f"{self.path} describes the object {clip.object!r} in two ways: {text!r} "
                    f"({place}) and {clip.object_description!r} ({clip.place}). Keep one; other "
                    "rows may be empty."
                )
        return texts

    def split(self, name: str) -> list[Clip]:
        """Returns the clips of `train`, `val` or `test`, in order."""
        return [clip for clip in self.clips if clip.split == name]

    def all_in(self, split: str) -> Self:
        """Returns the same labels with every clip moved into this one split."""
        clips = tuple(dataclasses.replace(clip, split=split) for clip in self.clips)
        idle = tuple(dataclasses.replace(row, split=split) for row in self.idle)
        return dataclasses.replace(self, clips=clips, idle=idle)

    def pair_indices(self, split: str) -> Int[np.ndarray, " N"]:
        """Returns the index in the vocabulary of the verb-object pair of each clip of a split."""
        return self.vocabulary.pair_indices(self.split(split))

    def require_splits(self, *names: str) -> None:
        """Raises an error that says what to do, if any of these splits has no clip."""
        present = {clip.split for clip in self.clips}
        missing = [name for name in names if name not in present]
        if not missing:
            return
        if self.skipped:
            raise UserError(f"None of the {' or '.join(missing)} clips can be read.")
        if self.path.is_dir() and not label_files.is_table(self.path):
            remedy = f"It needs {', '.join(f'{name}_pairs.json' for name in missing)}."
        else:
            remedy = "Its `split` column must say train, val or test; `rcore split` makes one."
            if None not in present:
                remedy += " Add --start_over there, since every row has a split already."
        raise UserError(f"{self.path} has no {' or '.join(missing)} clips. {remedy}")

    def without(self, skipped: Sequence[tuple[Clip, str]]) -> Self:
        """Returns these labels with unreadable clips, each with its reason, moved to `skipped`."""
        unreadable = {clip for clip, _reason in skipped}
        clips = tuple(clip for clip in self.clips if clip not in unreadable)
        return dataclasses.replace(self, clips=clips, skipped=self.skipped + tuple(skipped))

    def duplicate_ids(self) -> dict[str, list[str]]:
        """Maps each id that several rows share to those rows' places in the file."""
        places = collections.defaultdict(list)
        for clip in self.clips:
            places[clip.id].append(clip.place)
        return {id_: found for id_, found in places.items() if len(found) > 1}

    def warn_of_oddities(self) -> None:
        """Logs what is allowed but is probably a mistake, and would distort the results."""
        self._warn_of_copies_across_splits()
        self._warn_of_footage_with_several_labels()
        self._warn_of_duplicate_ids()
        self._warn_of_untrained_names()

    def extra_names(self, component: str) -> tuple[str, ...]:
        """Returns the sorted classes of a further part of an action: `target` or `tool`.

        A clip that has none is of the class `''`.
        """
        named = [clip for clip in self.clips if getattr(clip, component)]
        if not named:
            raise UserError(
                f"No clip of {self.path} has a {component}. Add a `{component}` column, or lower "
                "model.head.components."
            )
        spellings.refuse_look_alikes(self.path, component, named)
        return tuple(sorted({getattr(clip, component) or "" for clip in self.clips}))

    def extra_indices(
        self, split: str, classes: Mapping[str, Sequence[str]]
    ) -> Int[np.ndarray, "N extras"]:
        """Returns the training targets for the further parts of an action, such as its tool.

        There is a row for each clip of the split, and a column for each key of `classes`, `target`
        or `tool`. It holds the index of the clip's class among that key's names.
        """
        clips = self.split(split)
        indices = np.zeros((len(clips), len(classes)), np.int32)
        for column, (component, names) in enumerate(classes.items()):
            index_of = {name: index for index, name in enumerate(names)}
            given = [getattr(clip, component) or "" for clip in clips]
            unknown = sorted(set(given) - index_of.keys())
            if unknown:
                raise UserError(
                    f"The model knows no such {component}s:{bulleted(map(repr, unknown))}"
                )
            indices[:, column] = [index_of[name] for name in given]
        return indices

    def digest(self, extras: Sequence[str] = ()) -> str:
        """Returns a hash by which a stored run can tell whether its labels have changed.

        It covers the rows that a person gave, their order, their splits and their labels, with the
        further parts that `extras` names. It leaves out the videos' folder, so that they may move.
        """
        rows = []
        marked_unknown = tuple(row for row in self.unknown if not row.is_guess)
        for clip in self.clips + self.idle + marked_unknown:
            source = clip.source
            row = [clip.id, clip.verb, clip.object, clip.split, source.start, source.end]
            if source.frames:
                row.extend(source.span)
            if source.time_zero == "player":
                row.append("player")
            row.extend(getattr(clip, component) for component in extras)
            rows.append(row)
        if len(rows) > len(self.clips):
            # The same rows are other labels where `unknown` or `idle` is read as a class.
            rows.append([len(self.clips)])
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]

    def _warn_of_copies_across_splits(self) -> None:
        """A test clip whose file is a copy of a training clip's would flatter the model."""
        lines = []
        for copies in copies_across_splits(self.clips):
            lines.append(" and ".join(f"{clip.id} ({clip.split})" for clip in copies[:3]))
        if lines:
            log.warning("Identical files are in several splits:%s", bulleted(lines, 5))

    def _warn_of_footage_with_several_labels(self) -> None:
        """Rows with the same footage and different labels usually lack their segments' times."""
        pairs = collections.defaultdict(set)
        for clip in self.clips:
            pairs[clip.source].add((clip.verb, clip.object))
        conflicting = [str(source.path) for source, found in pairs.items() if len(found) > 1]
        if conflicting:
            log.warning(
                "The same footage has several labels. Are times missing?%s",
                bulleted(conflicting, 5),
            )

    def _warn_of_duplicate_ids(self) -> None:
        """A clip that is listed twice counts twice."""
        duplicates = self.duplicate_ids()
        lines = [f"{id_}: {'; '.join(places[:5])}" for id_, places in duplicates.items()]
        if lines:
            log.warning("%d clips are listed more than once:%s", len(lines), bulleted(lines, 5))

    def _warn_of_untrained_names(self) -> None:
        """A verb, object or class that only val or test shows cannot be learnt."""
        verbs, objects = self.vocabulary.untrained_names()
        if self.vocabulary.has_objects:
            untrained = {"verbs": verbs, "objects": objects}
        else:
            untrained = {"classes": verbs}
        for kind, names in untrained.items():
            if not names:
                continue
            shown = ", ".join(map(repr, names[:10]))
            if len(names) > 10:
                shown += ", ..."
            log.warning("No training clip shows %d of the %s: %s.", len(names), kind, shown)
