"""What a run has measured so far. It is saved with each checkpoint, so the two always agree."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Final, Literal, TypedDict

# The rules that choose the best epoch on val: by the harmonic mean of seen and unseen accuracy, by
# seen accuracy, or, for independent towers, each tower's own by its component's seen accuracy.
Selection = Literal["harmonic_mean", "seen", "seen_by_component"]
BY_COMPONENT: Final = "seen_by_component"


class EpochRecord(TypedDict):
    """One line of a run's history.

    Attributes:
        epoch: Its number, from 1.
        step: The updates done by its end.
        train: The mean of each loss and other scalar over its steps.
        val: The validation metrics after it, or None if the run has no val split.
    """

    epoch: int
    step: int
    train: dict[str, float]
    val: dict[str, Any] | None


@dataclasses.dataclass
class Progress:
    """The steps done, the finished epochs, and the sums of the scalars of the epoch under way."""

    step: int = 0
    history: list[EpochRecord] = dataclasses.field(default_factory=list)
    epoch_sums: dict[str, float] = dataclasses.field(default_factory=dict)
    select: Selection = "harmonic_mean"

    def add_step(self, scalars: Mapping[str, float]) -> None:
        """Counts one update, and adds its losses to the sums that `end_epoch` will average."""
        self.step += 1
        for name, value in scalars.items():
            self.epoch_sums[name] = self.epoch_sums.get(name, 0.0) + value

    def end_epoch(self, validation: dict[str, Any] | None) -> EpochRecord:
        """Adds the epoch that has just ended to the history, and returns its record."""
        first_step = self.history[-1]["step"] if self.history else 0
        steps = self.step - first_step
        means = {name: total / steps for name, total in sorted(self.epoch_sums.items())}
        record = EpochRecord(
            epoch=len(self.history) + 1, step=self.step, train=means, val=validation
        )
        self.history.append(record)
        self.epoch_sums = {}
        return record

    @property
    def best(self) -> EpochRecord | None:
        """The best epoch by the rule `select`, and of equals the latest. None before the first.

        Where each component has a best epoch of its own, it is the later of those.
        """
        by_component = self.best_by_component
        if by_component:
            return max(by_component.values(), key=lambda record: record["epoch"])
        latest_first = reversed(self.history)
        return max(latest_first, key=lambda record: _merit(record, self.select), default=None)

    @property
    def best_by_component(self) -> dict[str, EpochRecord]:
        """With independent towers, the best epoch for `verb` and for `object`. Otherwise empty."""
        is_validated = self.history and self.history[0]["val"]
        if self.select != BY_COMPONENT or not is_validated:
            return {}
        return {component: self._best_for(component) for component in ("verb", "object")}

    @property
    def best_steps(self) -> set[int]:
        """The steps whose checkpoints hold the best weights, and so must be kept."""
        steps = {record["step"] for record in self.best_by_component.values()}
        if self.best:
            steps.add(self.best["step"])
        return steps

    def _best_for(self, component: str) -> EpochRecord:
        """Returns the last epoch in which the component had its best accuracy on seen pairs."""
        latest_first = reversed(self.history)
        return max(latest_first, key=lambda record: _accuracy(record, "seen", component))


def _merit(record: EpochRecord, select: Selection) -> tuple[float, float]:
    """Returns a key by which better epochs sort higher: a score, and then a tie-breaker.

    The harmonic mean is 0 whenever either accuracy is, so their sum breaks its ties.
    """
    seen = _accuracy(record, "seen", "composition")
    if select == "seen":
        return seen, 0.0
    unseen = _accuracy(record, "unseen", "composition")
    harmonic_mean = _accuracy(record, "harmonic_mean", "composition")
    return harmonic_mean, seen + unseen


def _accuracy(record: EpochRecord, group: str, component: str) -> float:
    """Returns an epoch's open-world accuracy on val, or 0 where val has no such clips."""
    if record["val"] is None:
        return 0.0
    return record["val"]["open_world"][group][component] or 0.0
