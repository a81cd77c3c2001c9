"""One update: the losses of a whole batch, their gradients, and AdamW."""

import dataclasses
from collections.abc import Callable
from typing import Any

import einops
import flax.struct
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, Key, UInt8

from input_pipeline.loading.training_set import Batch
from rcore_jax import losses
from rcore_jax.core.config import Config
from rcore_jax.core.scores import LabelEmbeddings
from rcore_jax.experiments import parts
from rcore_jax.losses import composition
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs.state import TrainState
from rcore_jax.training import optimiser

Scalars = dict[str, Float[Array, ""]]


@flax.struct.dataclass
class Constants:
    """A step's fixed inputs. They are an argument, since jit compiles in what it closes over."""

    frozen: Weights
    pairs: losses.Pairs
    seed: Int[Array, ""]


@flax.struct.dataclass
class Examples:
    """Clips with all their randomness, so that any split of a batch gives the same gradients."""

    clips: UInt8[Array, "B T R R 3"]
    targets: losses.Targets
    permutation: Int[Array, "B T"]
    clip_keys: Key[Array, " B"] | None


@dataclasses.dataclass(frozen=True)
class Step:
    model: Recogniser
    config: Config
    steps_per_epoch: int
    accumulation_steps: int = 1

    @property
    def clips_per_pass(self) -> int:
        """The clips that each device takes in one pass of gradient accumulation."""
        return self.config.train.batch_size // self.model.compute.devices // self.accumulation_steps

    def jitted(self) -> jax.stages.Wrapped:
        mesh = self.model.compute.mesh
        replicated = jax.NamedSharding(mesh, jax.P()) if mesh else None
        return jax.jit(
            self.update,
            donate_argnums=0,
            out_shardings=replicated,
            compiler_options=self._compiler_options(),
        )

    def _compiler_options(self) -> dict[str, Any] | None:
        """Returns XLA options that keep `remat`'s saving on several GPUs, or None.

        On H100s this estimator turns on the latency-hiding scheduler, which recomputes blocks ahead
        of their turn. Sharded weights hold it back, and need it to hide their gathers.
        """
        compute, settings = self.model.compute, self.config.train
        on_gpus = compute.mesh and compute.mesh.devices.flat[0].platform == "gpu"
        if on_gpus and compute.devices > 1 and settings.remat and not settings.shard_frozen:
            return {"xla_gpu_enable_analytical_sol_latency_estimator": False}
        return None

    def update(
        self, state: TrainState, constants: Constants, batch: Batch
    ) -> tuple[TrainState, Scalars]:
        """Takes one optimiser step on the batch. Returns the new state, and scalars to log."""
        key = jax.random.fold_in(jax.random.key(constants.seed), state.step)
        epoch = state.step // self.steps_per_epoch
        gradients, scalars = self.gradients(state.trainable, constants, _draw(batch, key), epoch)
        settings = self.config.train
        schedule = optimiser.schedule(settings.learning_rate, settings, self.steps_per_epoch)
        scalars["gradient_norm"] = optax.tree.norm(gradients)
        scalars["learning_rate"] = jnp.asarray(schedule(state.step))
        adamw = optimiser.adamw(self.model, settings, self.steps_per_epoch)
        state = optimiser.apply_gradients(adamw, state, gradients)
        # Lets the loop see that a state is spoilt before it saves it.
        scalars["weight_norm"] = optax.tree.norm(state.trainable)
        return state, scalars

    def gradients(
        self, trainable: Weights, constants: Constants, examples: Examples, epoch: Int[Array, ""]
    ) -> tuple[Weights, Scalars]:
        """Returns the batch's gradients and mean losses. All passes share one label tower run."""
        label_sets = composition.label_sets(constants.pairs, examples.targets, self.config.cpr)

        def embed_labels(weights: Weights) -> LabelEmbeddings | None:
            return self.model.embed_labels(weights | constants.frozen)

        # Its activations would otherwise take up the device's memory through every pass.
        is_recomputed = self.accumulation_steps > 1 and self.model.compute.selective_remat
        labels, through_label_tower = jax.vjp(
            jax.checkpoint(embed_labels) if is_recomputed else embed_labels, trainable
        )

        def loss(
            weights: Weights,
            labels: LabelEmbeddings | None,
            part: Examples,
            label_set: Bool[Array, "B V O"],
        ) -> tuple[Float[Array, ""], Scalars]:
            weights = weights | constants.frozen
            features = self.model.features(weights, part.clips, part.clip_keys)
            scores = self.model.score(weights, features, labels)
            probe = self.model.probe_order(weights, features, labels, part.permutation)
            inputs = losses.LossInputs(
                scores,
                part.targets,
                constants.pairs,
                label_set,
                self.config,
                features,
                labels,
                probe,
            )
            with jax.default_matmul_precision("highest"):
                available = parts.available(self.config, self.model.architecture.video)
                terms = losses.values(inputs, available)
            means = {name: term.mean() for name, term in terms.items()}
            total = losses.total(means, epoch, self.config)
            return total, means | {"loss": total}

        gradient = jax.grad(loss, argnums=(0, 1), has_aux=True)
        (direct, of_labels), scalars = _mean_over_passes(
            lambda part: gradient(trainable, labels, *part),
            (examples, label_sets),
            self.accumulation_steps,
        )
        return optax.tree.add(direct, *through_label_tower(of_labels)), scalars


def _draw(batch: Batch, key: Key[Array, ""]) -> Examples:
    """Adds each clip's frame permutation and dropout key to a batch."""
    arrays: Any = batch
    clips, frames = batch["clips"].shape[:2]
    order_keys, clip_keys = jax.random.split(key, (2, clips))
    return Examples(
        clips=arrays["clips"],
        targets=losses.Targets(**{name: arrays[name] for name in arrays if name != "clips"}),
        permutation=jax.vmap(lambda key: jax.random.permutation(key, frames))(order_keys),
        clip_keys=clip_keys,
    )


def _mean_over_passes(function: Callable[[Any], Any], examples: Any, passes: int) -> Any:
    if passes == 1:
        return function(examples)
    # Each pass takes every `passes`-th clip, which leaves all clips on the devices that hold them.
    stacked = jax.tree.map(
        lambda x: einops.rearrange(x, "(b n) ... -> n b ...", n=passes), examples
    )
    # Jitted, so that finding the sums' shapes and the loop share one trace.
    function = jax.jit(function)
    shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], stacked))
    sums, _ = jax.lax.scan(
        lambda sums, part: (optax.tree.add(sums, function(part)), None),
        optax.tree.zeros_like(shapes),
        stacked,
    )
    return optax.tree.scale(1 / passes, sums)
