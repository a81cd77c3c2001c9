"""V-JEPA 2 (Assran et al., 2025): its encoder, its attentive pooler, and transformers' files.

Tokens are tubelets, patches that span a few frames. They attend across all of space and time, and
their positions are rotary, so the same weights take any number of frames and any size of picture.
"""

from typing import Any, NamedTuple, Self

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import Config, LoraSettings, VideoTowerSettings
from rcore_jax.core.roles import Role
from rcore_jax.layers import attention, drop_path, probe_attention, rotary
from rcore_jax.layers.block import ACTIVATIONS, Block, layer_norm
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.layers.stack import run_block
from rcore_jax.pretrained import clip
from rcore_jax.towers.patch_spec import PatchSpec
from rcore_jax.towers.video import Published, VideoTower, register_tower, require_multiple
from rcore_jax.weights import blocks, hub, keys

ON_SOMETHING_SOMETHING = "facebook/vjepa2-vitl-fpc16-256-ssv2"
SELF_SUPERVISED = "facebook/vjepa2-vitl-fpc64-256"

_DEFAULTS: dict[str, Any] = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "mlp_ratio": 4,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "qkv_bias": True,
    "crop_size": 256,
    "patch_size": 16,
    "tubelet_size": 2,
    "num_pooler_layers": 3,
}
_ENCODER_BLOCK = blocks.BlockNames(
    norms=("norm1", "norm2"),
    qkv=("attention.query", "attention.key", "attention.value"),
    out="attention.proj",
    mlp=("mlp.fc1", "mlp.fc2"),
)
_POOLER_MLP_RATIO = 4


class Vjepa2Spec(PatchSpec):
    """Its sizes. A checkpoint that was trained to classify has `pooler_layers` and `classes`.

    The frames are first resized to `resolution` columns, and to `height` rows if that is given.
    """

    kind: str = "vjepa2"
    frames: int
    tubelet: int
    height: int | None = None
    pooler_layers: int | None = None
    classes: tuple[str, ...] = ()
    lora: LoraSettings | None = LoraSettings()

    @property
    def feature_width(self) -> int:
        return self.transformer.width

    @property
    def has_frame_features(self) -> bool:
        return self.feature_frames > 1

    @property
    def feature_frames(self) -> int:
        return self.frames // self.tubelet

    @property
    def token_grid(self) -> tuple[int, int, int]:
        """How many tokens there are along time, height and width."""
        return self.feature_frames, (self.height or self.resolution) // self.patch, self.grid

    @property
    def pooler(self) -> TransformerSpec:
        """The sizes of the pooler's blocks, which follow the encoder's in their numbering."""
        own = {"layers": self.pooler_layers or 0, "qkv_bias": True}
        return self.transformer.model_copy(
            update=own | {"mlp_width": _POOLER_MLP_RATIO * self.transformer.width}
        )

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        require_multiple("data.frames", data.frames, "tubelet", self.tubelet)
        self.refuse_its_own_training_data(data.dataset)
        return super().configured(settings, data)

    def refuse_its_own_training_data(self, dataset: str) -> None:
        """Raises `UserError` if the checkpoint learnt the labels of the dataset's test clips."""
        if dataset == "sthcom" and any("something" in name for name in self.classes):
            raise UserError(
                "This V-JEPA 2 was trained on Something-Something's clips and labels, from which "
                "Sth-com's test split is drawn, so no pair would be unseen. Use "
                f"{SELF_SUPERVISED}, as `sthcom:vjepa2` does, or `quick:light`."
            )


class Pooled(NamedTuple):
    """What the model makes of each group of tokens.

    Attributes:
        vectors: Its pooled feature.
        means: The mean of its tokens as they leave the encoder.
        midway_means: The same after half of the encoder's blocks, with each token standardised.
        logits: Its scores for the checkpoint's classes.
    """

    vectors: Float[Array, "B G D"]
    means: Float[Array, "B G D"]
    midway_means: Float[Array, "B G D"]
    logits: Float[Array, "B G C"]


class CrossAttention(nn.Module):
    """The pooler's last layer. Unlike a block's, its attention has no output projection."""

    spec: TransformerSpec

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "B N D"], groups: Float[Array, "G N"]
    ) -> Float[Array, "B G D"]:
        """Pools the tokens once for each row of `groups`, which is 1 for those to take, else 0."""
        spec = self.spec
        tokens = layer_norm(spec.epsilon, name="token_norm")(tokens)[:, None]
        attention_bias = jnp.log(groups)[..., None]
        query, attended = probe_attention.attend(self, tokens, spec.heads, attention_bias)
        x = query + attended
        y = nn.Dense(spec.mlp_width, name="mlp_in")(layer_norm(spec.epsilon, name="norm")(x))
        return x + nn.Dense(spec.width, name="mlp_out")(ACTIVATIONS[spec.activation](y))


@register_tower("vjepa2")
class Vjepa2(VideoTower):
    """Gives a feature for each tubelet's frames: by its pooler, or else the mean of its tokens."""

    spec: Vjepa2Spec

    Spec = Vjepa2Spec
    reads = ("lora",)

    @classmethod
    def from_scratch(cls, config: Config) -> Vjepa2Spec:
        return Vjepa2Spec.plain(
            config.model.video.scratch, config.data.resolution, frames=config.data.frames, tubelet=2
        )

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[Vjepa2Spec]:
        return published(open_model(str(config.model.video.pretrained)))

    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> Float[Array, "B tubelets D"]:
        tubelets, rows, columns = self.spec.token_grid
        by_time = np.eye(tubelets).repeat(rows * columns, axis=1)
        return self.encode(clips, jnp.asarray(by_time), clip_keys).vectors

    @nn.compact
    def encode(
        self,
        clips: UInt8[Array, "B T R R 3"],
        groups: Float[Array, "G N"],
        clip_keys: drop_path.ClipKeys = None,
    ) -> Pooled:
        """Pools the tokens once for each row of `groups`, which is 1 for those to take, else 0."""
        spec = self.spec
        tokens = groups.shape[1]
        midway, x = self._encoder(self._embed(clips), clip_keys)
        shares = groups / groups.sum(axis=1, keepdims=True)
        means = shares @ x[:, :tokens]
        midway_means = shares @ midway[:, :tokens]
        if spec.pooler_layers is None:
            vectors = means
        else:
            x = self._pooler_blocks(x, tokens)
            vectors = CrossAttention(spec.pooler, name="pooling")(x[:, :tokens], groups)
        if not spec.classes:
            return Pooled(vectors, means, midway_means, logits=vectors[..., :0])
        logits = nn.Dense(len(spec.classes), name="classifier")(vectors)
        return Pooled(vectors, means, midway_means, logits)

    def _embed(self, clips: UInt8[Array, "B T R R 3"]) -> Float[Array, "B N D"]:
        """Resizes the frames to the spec's size, and projects each tubelet to a token."""
        spec = self.spec
        count, frames, _, _, colours = clips.shape
        shape = count, frames, spec.height or spec.resolution, spec.resolution, colours
        pixels = self.standardise(jax.image.resize(clips.astype(jnp.float32), shape, "linear"))
        tubelets = einops.rearrange(
            pixels,
            "b (t s) (h p) (w q) c -> b t h w s p q c",
            s=spec.tubelet,
            p=spec.patch,
            q=spec.patch,
        )
        project = nn.DenseGeneral(
            spec.transformer.width, (-4, -3, -2, -1), dtype=self.compute.dtype, name="patches"
        )
        return project(tubelets).reshape(count, -1, spec.transformer.width)

    def _encoder(
        self, x: Float[Array, "B N D"], clip_keys: drop_path.ClipKeys
    ) -> tuple[Float[Array, "B padded D"], Float[Array, "B padded D"]]:
        """Returns the normalised tokens after half of the encoder's blocks, and after all.

        Any padding that the attention kernel needs is left on.
        """
        spec, sizes = self.spec, self.spec.transformer
        attend, padding = rotary.for_grid(spec.token_grid, sizes.head_width, self.compute)
        x = jnp.pad(x, ((0, 0), (0, padding), (0, 0)))
        gates = drop_path.gates(len(x), sizes.layers, spec.stochastic_depth, clip_keys)
        for layer in range(sizes.layers):
            if layer == sizes.layers // 2:
                midway = jax.nn.standardize(x.astype(jnp.float32), epsilon=sizes.epsilon)
            lora = spec.lora if spec.is_adapted(layer) else None
            block = Block(sizes, self.compute.dtype, lora, parent=None)
            layer_keys = drop_path.fold_in(clip_keys, layer)
            x = run_block(
                self, f"block_{layer}", block, x, gates[:, layer], layer_keys, attend=attend
            )
        return midway, layer_norm(sizes.epsilon, name="post_norm")(x.astype(jnp.float32))

    def _pooler_blocks(
        self, x: Float[Array, "B padded D"], tokens: int
    ) -> Float[Array, "B padded D"]:
        """Runs the pooler's self-attention blocks, which have no rotary positions."""
        sizes, dtype = self.spec.pooler, self.compute.dtype
        attend, _ = attention.for_sequence(tokens, sizes.head_width, self.compute)
        block = Block(sizes, dtype, parent=None)
        x = x.astype(dtype)
        first = self.spec.transformer.layers
        for layer in range(first, first + sizes.layers):
            x = run_block(self, f"block_{layer}", block, x, attend=attend)
        return x

    @nn.nowrap
    def role(self, name: str) -> Role:
        """Trains LoRA, and the rest if the tower is not frozen, but never its own classifier."""
        if name.startswith("classifier."):
            return Role.FROZEN
        return Role.VISUAL if "_lora." in name or not self.spec.frozen else Role.FROZEN

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        layers = self.spec.transformer.layers + self.spec.pooler.layers
        return [
            *keys.layer("video.patches", "patches", keys.CONV_3D),
            *blocks.authors_table("video", "transformer", layers),
            *keys.norm("video.post_norm", "ln_post"),
            *keys.tensor("video.pooling.probe", "pooling.probe", ones=(0, 1)),
            *keys.tensor("video.pooling.qkv_kernel", "pooling.qkv.weight", keys.LINEAR),
            *keys.tensor("video.pooling.qkv_bias", "pooling.qkv.bias"),
            *_pooling_table("pooling"),
            *keys.layer("video.classifier", "classifier"),
        ]


def published(model: hub.Pretrained) -> Published[Vjepa2Spec]:
    """Opens a V-JEPA 2 as transformers saves it, with its pooler and classes if it has them."""
    kind = model.config.get("model_type")
    if kind != "vjepa2":
        found = "a single file" if model.is_file else f"a {kind!r} model"
        raise UserError(f"{model.name} is {found}, not a V-JEPA 2 as transformers saves it.")
    config = _DEFAULTS | model.config
    config["intermediate_size"] = int(config["hidden_size"] * config["mlp_ratio"])
    spec = Vjepa2Spec(
        transformer=blocks.spec_from_config(config, qkv_bias=config["qkv_bias"]),
        resolution=config["crop_size"],
        patch=config["patch_size"],
        frames=config["tubelet_size"],
        tubelet=config["tubelet_size"],
    )
    if "VJEPA2ForVideoClassification" in (config.get("architectures") or ()):
        # A config.json leaves out the default names of two classes.
        names = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        classes = tuple(names[number] for number in sorted(names, key=int))
        spec = spec.model_copy(
            update={"pooler_layers": config["num_pooler_layers"], "classes": classes}
        )

    def weights() -> keys.Tensors:
        tensors = keys.other_than(model.tensors, r"predictor\..*")
        # Nothing else reads them, and they are gigabytes.
        model.tensors.clear()
        return keys.convert(tensors, _transformers_table(spec), spec.shapes(), model.name)

    return Published(spec, weights)


def _transformers_table(spec: Vjepa2Spec) -> list[keys.Key]:
    """Maps the tower's weights to the names and layouts in which transformers saves them."""
    layers = spec.transformer.layers
    pooler = "pooler.cross_attention_layer"
    qkv = [f"{pooler}.cross_attn.{part}_proj" for part in "qkv"]
    return [
        *keys.layer("video.patches", "encoder.embeddings.patch_embeddings.proj", keys.CONV_3D),
        *_ENCODER_BLOCK.table("video", "encoder.layer", layers),
        *keys.norm("video.post_norm", "encoder.layernorm"),
        *clip.BLOCK.table("video", "pooler.self_attention_layers", spec.pooler.layers, layers),
        *keys.tensor("video.pooling.probe", "pooler.query_tokens", ones=(0, 1)),
        keys.Key("video.pooling.qkv_kernel", tuple(f"{name}.weight" for name in qkv), keys.LINEAR),
        keys.Key("video.pooling.qkv_bias", tuple(f"{name}.bias" for name in qkv)),
        *_pooling_table(pooler),
        *keys.layer("video.classifier", "classifier"),
    ]


def _pooling_table(theirs: str) -> list[keys.Key]:
    """Maps the norms and the MLP of `CrossAttention` to the tensors under the name `theirs`."""
    return [
        *keys.norm("video.pooling.token_norm", f"{theirs}.layer_norm1"),
        *keys.norm("video.pooling.norm", f"{theirs}.layer_norm2"),
        *keys.layer("video.pooling.mlp_in", f"{theirs}.mlp.fc1"),
        *keys.layer("video.pooling.mlp_out", f"{theirs}.mlp.fc2"),
    ]
