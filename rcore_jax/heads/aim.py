"""The plain baseline: the mean frame feature against both sets of labels."""

from rcore_jax.core.scores import Features, LabelEmbeddings, Scores, similarity
from rcore_jax.heads import Head, register_head


@register_head("aim")
class AimHead(Head):
    reads = ("pair_score",)

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        """Scores each label by its cosine with the clip's mean feature over time."""
        verb = similarity(features["verb"].mean(axis=1), labels.verbs)
        object_ = similarity(features["object"].mean(axis=1), labels.objects)
        pair = self.join(verb[..., None], object_[:, None])
        return Scores(verb, object_, pair, self.architecture.head.logit_scale)
