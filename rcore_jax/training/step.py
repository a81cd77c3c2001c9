"""One update: the losses of a whole batch, their gradients, and AdamW."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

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
LabelSets = Bool[Array, "B V O"]
# With respect to the trainable weights, and to the label embeddings.
Gradients = tuple[Weights, LabelEmbeddings | None]
Part = TypeVar("Part")
Result = TypeVar("Result")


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
    """One update of a model, whose batch is taken in `accumulation_steps` passes."""

    model: Recogniser
    config: Config
    steps_per_epoch: int
    accumulation_steps: int = 1

    @property
    def clips_per_pass(self) -> int:
        """The clips that each device takes in one pass of gradient accumulation."""
        return self.config.train.batch_size // self.model.compute.devices // self.accumulation_steps

    def jitted(self) -> jax.stages.Wrapped:
        """Returns `update` for the model's devices. It takes over the old state's memory."""
        mesh = self.model.compute.mesh
        replicated = jax.NamedSharding(mesh, jax.P()) if mesh else None
        return jax.jit(
            self.update,
            donate_argnums=0,
            out_shardings=replicated,
            compiler_options=self._compiler_options(),
        )

    def _compiler_options(self) -> dict[str, bool] | None:
        """Returns XLA options that keep `remat`'s saving on several GPUs, or None.

        On H100s this estimator turns on the latency-hiding scheduler, which recomputes blocks ahead
        of their turn. Sharded weights hold it back, and need it to hide their gathers.
        """
        compute = self.model.compute
        settings = self.config.train
        on_gpus = compute.mesh and compute.mesh.devices.flat[0].platform == "gpu"
        if on_gpus and compute.devices > 1 and settings.remat and not settings.shard_frozen:
            return {"xla_gpu_enable_analytical_sol_latency_estimator": False}
        return None

    def update(
        self, state: TrainState, constants: Constants, batch: Batch
    ) -> tuple[TrainState, Scalars]:
        """Takes one optimiser step on the batch. Returns the new state, and scalars to log."""
        key = jax.random.fold_in(jax.random.key(constants.seed), state.step)
        examples = with_randomness(batch, key)
        epoch = state.step // self.steps_per_epoch
        gradients, scalars = self.gradients(state.trainable, constants, examples, epoch)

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
        """Returns the batch's gradients and mean losses.

        The label tower runs once for all passes. Each pass gives the gradient of its loss with
        respect to the label embeddings, and their mean goes back through the tower at the end.
        """
        label_sets = composition.label_sets(constants.pairs, examples.targets, self.config.cpr)

        def embed_labels(weights: Weights) -> LabelEmbeddings | None:
            return self.model.embed_labels(weights | constants.frozen)

        if self.accumulation_steps > 1 and self.model.compute.selective_remat:
            # Its activations would otherwise take up the device's memory through every pass.
            embed_labels = jax.checkpoint(embed_labels)
        labels, back_through_label_tower = jax.vjp(embed_labels, trainable)

        def one_pass(part: tuple[Examples, LabelSets]) -> tuple[Gradients, Scalars]:
            gradient = jax.grad(self._loss, argnums=(0, 1), has_aux=True)
            return gradient(trainable, labels, constants, *part, epoch)

        (direct, of_labels), scalars = _mean_over_passes(
            one_pass, (examples, label_sets), self.accumulation_steps
        )
        (through_labels,) = back_through_label_tower(of_labels)
        return optax.tree.add(direct, through_labels), scalars

    def _loss(
        self,
        trainable: Weights,
        labels: LabelEmbeddings | None,
        constants: Constants,
        examples: Examples,
        label_sets: LabelSets,
        epoch: Int[Array, ""],
    ) -> tuple[Float[Array, ""], Scalars]:
        """Returns the weighted loss of one pass, and each term's mean over its clips."""
        weights = trainable | constants.frozen
        features = self.model.features(weights, examples.clips, examples.clip_keys)
        inputs = losses.LossInputs(
            scores=self.model.score(weights, features, labels),
            targets=examples.targets,
            pairs=constants.pairs,
            label_set=label_sets,
            config=self.config,
            features=features,
            labels=labels,
            probe=self.model.probe_order(weights, features, labels, examples.permutation),
        )
        available = parts.available(self.config, self.model.architecture.video)
        with jax.default_matmul_precision("highest"):
            terms = losses.values(inputs, available)
        means = {name: term.mean() for name, term in terms.items()}
        total = losses.total(means, epoch, self.config)
        return total, means | {"loss": total}


def with_randomness(batch: Batch, key: Key[Array, ""]) -> Examples:
    """Draws, for each clip of a batch, TORC's order of shuffled frames and a key for dropout."""
    arrays = {name: jnp.asarray(array) for name, array in batch.items()}
    clips = arrays.pop("clips")
    count, frames = clips.shape[:2]
    order_keys, clip_keys = jax.random.split(key, (2, count))
    return Examples(
        clips=clips,
        targets=losses.Targets(**arrays),
        permutation=jax.vmap(lambda key: jax.random.permutation(key, frames))(order_keys),
        clip_keys=clip_keys,
    )


def _mean_over_passes(function: Callable[[Part], Result], batch: Part, passes: int) -> Result:
    """Splits each array of `batch` into equal parts, and averages `function` over the parts."""
    if passes == 1:
        return function(batch)
    # Each pass takes every `passes`-th clip, which leaves all clips on the devices that hold them.
    stacked = jax.tree.map(lambda x: einops.rearrange(x, "(b n) ... -> n b ...", n=passes), batch)
    # Jitted, so that finding the sums' shapes and the loop share one trace.
    jitted = jax.jit(function)
    first_part = jax.tree.map(lambda x: x[0], stacked)
    zeros = optax.tree.zeros_like(jax.eval_shape(jitted, first_part))

    def add_pass(sums: Result, part: Part) -> tuple[Result, None]:
        return optax.tree.add(sums, jitted(part)), None

    sums, _ = jax.lax.scan(add_pass, zeros, stacked)
    return optax.tree.scale(1 / passes, sums)
