"""Learned prompts, and how a text encoder reads them."""

import torch
from torch import Tensor, nn

from .blocks import Block, Transformer, blank
from .registry import Spec, twin_of


class Prompts(nn.Module):
    """One prompt for each class: its name's tokens, with learned vectors in the `context` slots."""

    def __init__(self, lengths: list[int], positions: int, width: int, context: range) -> None:
        super().__init__()
        count = len(lengths)
        self.longest = max(lengths)
        self.ctx = blank(len(context), width)
        self.positional_embedding = blank(1, positions, width)
        self.register_buffer("token_prefix", torch.zeros(count, context.start, width))
        self.register_buffer("token_suffix", torch.zeros(count, positions - context.stop, width))
        self.register_buffer("ends", torch.tensor(lengths) - 1, persistent=False)

    def forward(self) -> Tensor:
        """Returns each class's embedded prompt, with its learned context, [C, positions, D]."""
        context = self.ctx.expand(len(self.ends), -1, -1)
        tokens = torch.cat([self.token_prefix, context, self.token_suffix], dim=1)
        return tokens + self.positional_embedding


@twin_of("labels", "text")
class TextLabels:
    """Embeds verbs and objects by reading their prompts with a frozen text encoder."""

    embeds = True

    def add_to(self, model: nn.Module, width: int) -> None:
        """Gives `model` the text encoder, the prompts, and projections to the head's `width`."""
        text = model.labels
        sizes = text["transformer"]
        model.text_encoder = Transformer(Block(sizes) for _ in range(sizes["layers"]))
        norm = "ln_first" if sizes["post_norm"] else "ln_final"
        model.add_module(norm, nn.LayerNorm(sizes["width"], sizes["epsilon"]))
        model.text_projection = (
            blank(sizes["width"], text["projection"]) if text["projection"] else None
        )
        model.logit_scale = blank()  # CLIP's. Unused, but part of the authors' layout.
        layout = text["positions"], sizes["width"], self.context(text)
        model.prompt_learner_verb = Prompts(text["verb_lengths"], *layout)
        model.prompt_learner_obj = Prompts(text["object_lengths"], *layout)
        encoded_width = text["projection"] or sizes["width"]
        model.c2c_text_v = nn.Linear(encoded_width, width)
        model.c2c_text_o = nn.Linear(encoded_width, width)

    def context(self, text: Spec) -> range:
        """Returns the prompt's learned slots: the four after the start token."""
        return range(1, 5)

    def embed(self, model: nn.Module) -> tuple[Tensor, Tensor]:
        verbs = model.c2c_text_v(self.read(model, model.prompt_learner_verb))
        objects = model.c2c_text_o(self.read(model, model.prompt_learner_obj))
        return verbs, objects

    def read(self, model: nn.Module, prompts: Prompts) -> Tensor:
        """Encodes prompts to [C, D]. CLIP is causal and read at the end; a BERT norms first."""
        # No token sees what follows its prompt, so the longest is long enough.
        x = prompts()[:, : prompts.longest]
        pooling = model.labels["pooling"]
        slots = torch.arange(x.shape[1], device=x.device)
        if pooling == "end":
            causal = slots <= slots[:, None]
            x = model.text_encoder(x, causal)
            ends = x[torch.arange(len(x), device=x.device), prompts.ends]
            return model.ln_final(ends) @ model.text_projection
        inside = slots <= prompts.ends[:, None]
        x = model.text_encoder(model.ln_first(x), inside[:, None, None])
        if pooling == "first":
            return x[:, 0]
        return (x * inside[..., None]).sum(dim=1) / inside.sum(dim=1, keepdim=True)
