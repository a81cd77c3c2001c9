"""The prior on unseen pairs: how much of the footage shows pairs that a model never trained on."""

import dataclasses
import numbers
from typing import Self

import numpy as np
import scipy
from jaxtyping import Bool, Float

from input_pipeline.errors import UserError

# The share at which composition is judged, and at which a head's own scores are taken to stand.
EVEN_SHARE = 0.5


def is_share(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) < 1


def not_a_share(name: str, value: object) -> str:
    """Returns the message for a setting `name` whose `value` fails `is_share`."""
    return (
        f"{name} is {value!r}, but must be at least 0 and below 1. It is the share of the footage "
        "that shows unseen pairs, such as 0.2 for a fifth."
    )


@dataclasses.dataclass(frozen=True)
class PairPrior:
    """A prior on unseen pairs that applies to any head's scores, with no refit.

    The flags `new_share` and `calibrated` only build one, with `at` and `calibrated`. It reaches
    the scores through `offsets`.

    Attributes:
        new_share: The expected share of clips that show an unseen pair. None leaves the scores as
            the head gives them, and 0 rules unseen pairs out.
        fitted_log_odds: The log odds of an unseen pair that the head's scores hold already.
    """

    new_share: float | None = None
    fitted_log_odds: float = 0.0

    @property
    def fitted_share(self) -> float:
        """The share of unseen clips that the head's own scores expect."""
        return float(scipy.special.expit(self.fitted_log_odds))

    @property
    def expected_share(self) -> float:
        """The share of unseen clips that the model expects under this prior."""
        return self.fitted_share if self.new_share is None else self.new_share

    def at(self, new_share: float | None) -> Self:
        """Returns this prior with a `new_share` that a user gave, or unchanged for None."""
        if new_share is None:
            return self
        if not is_share(new_share):
            raise UserError(not_a_share("new_share", new_share))
        return dataclasses.replace(self, new_share=float(new_share))

    def as_fitted(self) -> Self:
        """Returns the prior that the head's own scores hold, which adds nothing to them."""
        return dataclasses.replace(self, new_share=self.fitted_share)

    def calibrated(self, bias: float, logit_scale: float, new_share: float | None = None) -> Self:
        """Returns the prior that adds a tuned `bias` to the head's scores of unseen pairs.

        If adding the bias balances seen and unseen pairs, then the head's logits held log odds of
        −bias × `logit_scale` against unseen ones. A `new_share` that a user gave applies on top.
        """
        log_odds = -bias * logit_scale
        if new_share is None:
            return type(self)(EVEN_SHARE, log_odds)
        return type(self)(None, self.fitted_log_odds + log_odds).at(new_share)

    def bias(self, logit_scale: float) -> float:
        """Returns what the prior adds to an unseen pair's score. It is −inf for a share of 0.

        By Bayes' rule, a change of prior adds the change in its log odds to the logits, which are
        `logit_scale` × the scores.
        """
        if self.expected_share == self.fitted_share:
            return 0.0
        log_odds = float(scipy.special.logit(self.expected_share))
        return (log_odds - self.fitted_log_odds) / logit_scale

    def offsets(
        self, seen: Bool[np.ndarray, "V O"], logit_scale: float
    ) -> Float[np.ndarray, "V O"]:
        """Returns what to add to a head's pair scores: 0 where `seen`, and the bias elsewhere."""
        return np.where(seen, 0, self.bias(logit_scale)).astype(np.float32)
