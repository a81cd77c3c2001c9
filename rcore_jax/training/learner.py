"""What the two ways of learning have in common: step by step, and in closed form."""

import abc
import contextlib
import dataclasses
from typing import Any, Protocol

from input_pipeline.labels import Labels
from rcore_jax.core.config import Config
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.recogniser import Weights
from rcore_jax.runs.folder import RunFolder
from rcore_jax.weights.frozen import FrozenWeights


@dataclasses.dataclass(frozen=True)
class Learnt:
    """A model's weights on their devices, and what evaluates it on the splits of its labels.

    A model that was fitted on cached features has its towers apart, as `frozen`, so that they are
    read only if needed. Others have them in `weights`.
    """

    evaluator: Evaluator
    weights: Weights
    frozen: FrozenWeights | None


@dataclasses.dataclass(frozen=True)
class FinalModel(Learnt, abc.ABC):
    """The model that a run is to keep, which its folder does not hold yet.

    Only process 0 stores it and announces it.
    """

    @abc.abstractmethod
    def stored_in(self, run: RunFolder) -> contextlib.AbstractContextManager[RunFolder]:
        """Opens a draft of `run` that holds this model, for the caller to add its results to.

        The draft replaces the run's files together when the block ends, and only if it succeeds.
        """

    @abc.abstractmethod
    def announce(self, metrics: dict[str, Any]) -> None:
        """Passes the model's test metrics to the callbacks and to TensorBoard."""


class TestResults(Protocol):
    """How a model did on its test clips, before that is written anywhere."""

    def publish(self, model: RunFolder, epoch: int | None) -> dict[str, Any]:
        """Writes the metrics, predictions and report, and returns the metrics. One process does so.

        `model` is a folder that holds the model, and `epoch` is its weights', if it has epochs.
        """


class Learner(Protocol):
    """A way of learning a config's model."""

    @property
    def has_steps(self) -> bool:
        """Whether it trains step by step, which makes each fold of a cross-validation dear."""

    @property
    def required_splits(self) -> tuple[str, ...]:
        """The splits that its labels must have."""

    @classmethod
    def cache_features(cls, config: Config, labels: Labels) -> int:
        """Caches the frozen towers' features that it will need, and returns of how many clips."""

    def learn(self, labels: Labels, run: RunFolder, cross_validated: bool = False) -> FinalModel:
        """Locks `run`, and learns its model from the train split.

        `cross_validated` records that the run's results will be those of its folds.
        """

    def learn_fold(self, labels: Labels, run: RunFolder) -> Learnt:
        """Learns a model that is only to be tested. It may keep checkpoints in `run`, to resume."""
