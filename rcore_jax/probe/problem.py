"""What the ridge head is fitted on: a vector for each training clip, its verb and its object."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

# Some of the clips, by their indices or by a mask.
Rows = Int[np.ndarray, " K"] | Bool[np.ndarray, " N"]


@dataclasses.dataclass(frozen=True)
class Component:
    """The verbs, or the objects, as a classification of N clips into C classes.

    Attributes:
        labels: Each clip's class.
        columns: Which columns of a clip's vector its regression reads.
        name_directions: For each class, the direction in a clip's vector that its name stands for.
            It is all zeros for a name that is not read.
    """

    labels: Int[np.ndarray, " N"]
    columns: Bool[np.ndarray, " E"]
    name_directions: Float[np.ndarray, "E C"]

    @property
    def classes(self) -> int:
        """The number of verbs, or of objects."""
        return self.name_directions.shape[1]

    @property
    def one_hot(self) -> Float[np.ndarray, "N C"]:
        """The labels as the targets of a regression."""
        return np.eye(self.classes)[self.labels]


@dataclasses.dataclass(frozen=True)
class Problem:
    """Labelled training clips.

    Attributes:
        x: Each clip's vector.
        verbs: Their verbs.
        objects: Their objects.
        object_names: The objects' text embeddings less their mean, or zeros for a name that is not
            read. They tell which objects are alike.
    """

    x: Float[np.ndarray, "N E"]
    verbs: Component
    objects: Component
    object_names: Float[np.ndarray, "O D"]

    def only(self, rows: Rows) -> Self:
        """Returns the same problem, with all its classes, but with only these clips."""
        return dataclasses.replace(
            self,
            x=self.x[rows],
            verbs=dataclasses.replace(self.verbs, labels=self.verbs.labels[rows]),
            objects=dataclasses.replace(self.objects, labels=self.objects.labels[rows]),
        )

    def pair_counts(self, is_train: Bool[np.ndarray, " N"]) -> Float[np.ndarray, "V O"]:
        """Counts the marked clips of each (verb, object) pair."""
        counts = np.zeros((self.verbs.classes, self.objects.classes))
        np.add.at(counts, (self.verbs.labels[is_train], self.objects.labels[is_train]), 1)
        return counts

    def clip_weights(self, is_train: Bool[np.ndarray, " N"]) -> Float[np.ndarray, " train"]:
        """Weights each marked clip by 1 / √(its pair's clips), so common pairs do not dominate."""
        counts = self.pair_counts(is_train)
        return counts[self.verbs.labels[is_train], self.objects.labels[is_train]] ** -0.5
