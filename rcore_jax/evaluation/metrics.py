"""Everything in `metrics.json`, from the summaries of a split and of the validation split."""

import dataclasses
import functools
from typing import Any

from input_pipeline.vocabulary import Vocabulary
from rcore_jax.evaluation import bootstrap, calibration, components, failures, support, temporal
from rcore_jax.evaluation.calibration import Sweep
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.summaries import Summaries, World
from rcore_jax.evaluation.temporal import OrderProbes

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """One model on one split."""

    vocabulary: Vocabulary
    summaries: Summaries
    probes: OrderProbes | None = None
    component_ranks: dict[str, Any] | None = None

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        """In the open world and without a bias: the headline."""
        return self._outcomes(self.summaries.open_world)

    def brief(self) -> dict[str, Any]:
        """What is worth computing after every epoch."""
        outcomes, probes = self.outcomes, self.probes
        return {
            "clips": {"seen": len(outcomes.seen.truth), "unseen": len(outcomes.unseen.truth)},
            "open_world": outcomes.accuracies(),
            "shortcuts": outcomes.shortcuts() | {"fsp_by_chance": self._fsp_by_chance()},
            "temporal": probes and temporal.diagnose(outcomes, probes, self.vocabulary),
        }

    def metrics(self, validation: "Evaluation | None") -> dict[str, Any]:
        ranks, is_seen = self.component_ranks, self.outcomes.is_seen
        further = {"components": components.accuracies(ranks, is_seen)} if ranks else {}
        return (
            self.brief()
            | further
            | {
                "closed_world": self._closed_world(),
                "calibrated": self._calibrated(validation),
                "reachability": self._reachability(),
                "intervals": bootstrap.intervals(self.outcomes),
                "failures": failures.commonest(self.outcomes, self.vocabulary),
                "format_version": FORMAT_VERSION,
            }
        )

    def _outcomes(self, world: World, bias: float = 0.0) -> Outcomes:
        return Outcomes.of(world.predictions(bias), world.truth, self.vocabulary)

    def _fsp_by_chance(self) -> float | None:
        """The share of seen pairs among the wrong answers to an unseen clip."""
        seen = self.vocabulary.seen
        return None if seen.all() else 100 * int(seen.sum()) / (seen.size - 1)

    def _closed_world(self) -> dict[str, Any]:
        world = self.summaries.closed_world
        area = best = grid_area = grid_best = None
        if calibration.has_trade_off(world):
            curve = Sweep.of(world).curve
            area, best = curve.area, float(curve.harmonic_means.max())
            grid_area, grid_best = calibration.paper_area_and_best(world)
        return self._outcomes(world).accuracies() | {
            "auc": area,
            "best_harmonic_mean": best,
            "rcore_grid": {"auc": grid_area, "best_harmonic_mean": grid_best},
        }

    def _calibrated(self, validation: "Evaluation | None") -> dict[str, Any]:
        bias = grid_bias = on_validation = None
        if validation and calibration.has_trade_off(world := validation.summaries.open_world):
            bias, grid_bias = Sweep.of(world).best_bias, calibration.paper_bias(world)
            on_validation = validation._biased(bias)["harmonic_mean"]
        return self._biased(bias) | {
            "validation_harmonic_mean": on_validation,
            "rcore_grid": self._biased(grid_bias),
        }

    def _biased(self, bias: float | None) -> dict[str, Any]:
        accuracies = self._outcomes(self.summaries.open_world, bias or 0.0).accuracies()
        values = {name: group["composition"] for name, group in accuracies.items()}
        return {"bias": bias} | (dict.fromkeys(values) if bias is None else values)

    def _reachability(self) -> dict[str, Any]:
        is_seen, unseen = self.outcomes.is_seen, self.outcomes.unseen
        pairs = support.PairResults.of(unseen, self.vocabulary, support.MIN_CLIPS)
        spearman, p = pairs.correlation()
        correlation = {
            "support_spearman": spearman,
            "support_p": p,
            "support_pairs": len(pairs.pair),
        }
        return components.top_k(self.summaries.rank, is_seen) | unseen.half_right() | correlation
