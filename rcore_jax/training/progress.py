"""What a run has measured so far. It is saved with each checkpoint, so the two always agree."""

import dataclasses
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass
class Progress:
    step: int = 0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    epoch_sums: dict[str, float] = dataclasses.field(default_factory=dict)
    select: str = "harmonic_mean"

    def add_step(self, scalars: Mapping[str, float]) -> None:
        self.step += 1
        for name, value in scalars.items():
            self.epoch_sums[name] = self.epoch_sums.get(name, 0.0) + value

    def end_epoch(self, validation: dict[str, Any]) -> dict[str, Any]:
        steps = self.step - (self.history[-1]["step"] if self.history else 0)
        means = {name: total / steps for name, total in sorted(self.epoch_sums.items())}
        row = {"epoch": len(self.history) + 1, "step": self.step, "train": means, "val": validation}
        self.history.append(row)
        self.epoch_sums = {}
        return row

    @property
    def best(self) -> dict[str, Any] | None:
        """The epoch with the highest validation H.M., or seen accuracy; of equals, the latest."""
        return max(reversed(self.history), key=lambda row: _merit(row, self.select), default=None)


def _merit(row: Mapping[str, Any], select: str) -> tuple[float, float]:
    """Where H.M. is zero or undefined, as without unseen clips, the accuracies decide."""
    world = row["val"]["open_world"]
    mean, seen, unseen = (
        world[group]["composition"] or 0.0 for group in ("harmonic_mean", "seen", "unseen")
    )
    return (seen, 0.0) if select == "seen" else (mean, seen + unseen)
