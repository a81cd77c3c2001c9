"""What the ridge head is fitted on: a vector for each training clip, its verb and its object."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

# Some of the clips, by their indices or by a mask.
Rows = Int[np.ndarray, " K"] | Bool[np.ndarray, " N"]


@dataclasses.dataclass(frozen=True)
class Component:
    """The verbs, or the objects, as a classification of N clips into C classes.

    Attributes:
        labels: Each clip's class.
        scales: What its regression multiplies each column of a clip's vector by. It does not read
            those with 0.
        name_directions: For each class, the direction in a clip's vector that its name stands for.
            It is all zeros for a name that is not read.
    """

    labels: Int[np.ndarray, " N"]
    scales: Float[np.ndarray, " E"]
    name_directions: Float[np.ndarray, "E C"]

    @property
    def columns(self) -> Bool[np.ndarray, " E"]:
        """Marks the columns that its regression reads."""
        return self.scales > 0

    def inputs(self, x: Float[np.ndarray, "N E"]) -> Float[np.ndarray, "N columns"]:
        """Returns what its regression reads of these clips' vectors."""
        return x.compress(self.columns, axis=1) * self.scales[self.columns]

    @property
    def classes(self) -> int:
        """The number of verbs, or of objects."""
        return self.name_directions.shape[1]

    @property
    def one_hot(self) -> Float[np.ndarray, "N C"]:
        """The labels as the targets of a regression."""
        return np.eye(self.classes)[self.labels]


class Reversed(NamedTuple):
    """The vectors `x` of M of the clips when played backwards, and which `rows` those clips are."""

    x: Float[np.ndarray, "M E"]
    rows: Int[np.ndarray, " M"]


@dataclasses.dataclass(frozen=True)
class Problem:
    """Labelled training clips.

    Attributes:
        x: Each clip's vector.
        verbs: Their verbs.
        objects: Their objects.
        object_names: The objects' text embeddings less their mean, or zeros for a name that is not
            read. They tell which objects are alike.
        opposites: Each verb's opposite, or `NO_OPPOSITE`.
        reversed: Some clips whose verb has an opposite. They teach the regressions, but are never
            counted as clips, so they make no pair a seen one.
    """

    x: Float[np.ndarray, "N E"]
    verbs: Component
    objects: Component
    object_names: Float[np.ndarray, "O D"]
    opposites: Int[np.ndarray, " V"]
    reversed: Reversed

    def only(self, rows: Rows) -> Self:
        """Returns the same problem, with all its classes, but with only these clips."""
        kept = np.arange(len(self.x))[rows]
        new_row = np.full(len(self.x), -1)
        new_row[kept] = np.arange(len(kept))
        reversed_rows = new_row[self.reversed.rows]
        stays = reversed_rows >= 0
        return dataclasses.replace(
            self,
            x=self.x[kept],
            verbs=dataclasses.replace(self.verbs, labels=self.verbs.labels[kept]),
            objects=dataclasses.replace(self.objects, labels=self.objects.labels[kept]),
            reversed=Reversed(self.reversed.x[stays], reversed_rows[stays]),
        )

    def both_ways(self) -> Self:
        """Returns a problem of the N clips, and then the M reversed ones with the opposite verb."""
        rows = self.reversed.rows
        verbs = np.append(self.verbs.labels, self.opposites[self.verbs.labels[rows]])
        objects = np.append(self.objects.labels, self.objects.labels[rows])
        return dataclasses.replace(
            self,
            x=np.vstack([self.x, self.reversed.x]),
            verbs=dataclasses.replace(self.verbs, labels=verbs),
            objects=dataclasses.replace(self.objects, labels=objects),
            reversed=Reversed(self.reversed.x[:0], rows[:0]),
        )

    def weights_both_ways(self, is_train: Bool[np.ndarray, " N"]) -> Float[np.ndarray, " N+M"]:
        """Weights the rows of `both_ways`, each direction by itself as `clip_weights` does.

        A clip that is not marked gets 0 in both directions.
        """
        is_reversed = np.zeros(len(self.x), bool)
        is_reversed[self.reversed.rows] = True
        forwards, backwards = np.zeros((2, len(self.x)))
        forwards[is_train] = self.clip_weights(is_train)
        backwards[is_train & is_reversed] = self.clip_weights(is_train & is_reversed)
        return np.append(forwards, backwards[self.reversed.rows])

    def pair_counts(self, is_train: Bool[np.ndarray, " N"]) -> Float[np.ndarray, "V O"]:
        """Counts the marked clips of each (verb, object) pair."""
        counts = np.zeros((self.verbs.classes, self.objects.classes))
        np.add.at(counts, (self.verbs.labels[is_train], self.objects.labels[is_train]), 1)
        return counts

    def clip_weights(self, is_train: Bool[np.ndarray, " N"]) -> Float[np.ndarray, " train"]:
        """Weights each marked clip by 1 / √(its pair's clips), so common pairs do not dominate."""
        counts = self.pair_counts(is_train)
        return counts[self.verbs.labels[is_train], self.objects.labels[is_train]] ** -0.5
