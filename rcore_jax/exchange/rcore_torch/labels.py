"""Label towers put their weights at the top of the model, as the authors' layout has them."""

from torch import Tensor, nn

from .blocks import blank
from .registry import twin_of


@twin_of("labels", "classes")
class NoLabels:
    """For a head that classifies, and so needs no label embeddings."""

    embeds = False

    def add_to(self, model: nn.Module, width: int) -> None:
        pass


@twin_of("labels", "table")
class LabelTable:
    """A learned vector for each verb and each object."""

    embeds = True

    def add_to(self, model: nn.Module, width: int) -> None:
        model.verb_table = blank(len(model.verbs), width)
        model.object_table = blank(len(model.objects), width)

    def embed(self, model: nn.Module) -> tuple[Tensor, Tensor]:
        return model.verb_table, model.object_table
