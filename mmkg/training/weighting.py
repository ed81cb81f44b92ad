"""How much each view counts in an entity's vector, decided on the validation triples."""

import math
from dataclasses import replace

from torch import Tensor

from mmkg.evaluation.ranking import Ranker
from mmkg.model.embeddings import FALLBACK, Embeddings
from mmkg.options import STRUCTURE

_WEIGHTS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)  # beside a weight of 1 for structure
_FALLBACK_WEIGHTS = (FALLBACK / 8, FALLBACK * 8)  # these matter only among the views of a new entity
_LENGTHS, _USUAL_LENGTH = (1.0, 0.9, 0.8, 0.7, 0.6), 0.8


def weighed(model: Embeddings, valid: Ranker) -> Embeddings:
    """Start from structure, and give each other view in turn its best weight if the gain is more than noise."""
    weights = dict.fromkeys(model.views, FALLBACK) | {STRUCTURE: 1.0}
    auxiliary = [view for view in model.views if view != STRUCTURE]
    if len(valid.triples) < 2:
        return replace(model, weights=weights)
    current = valid.reciprocal_ranks(model.predictor(weights))
    for view in auxiliary:
        choices = _WEIGHTS + (_FALLBACK_WEIGHTS if len(auxiliary) > 1 else ())
        trials = {choice: valid.reciprocal_ranks(model.predictor(weights | {view: choice})) for choice in choices}
        best = max(trials, key=lambda choice: trials[choice].mean().item())
        if beats_noise(trials[best] - current):
            weights[view], current = best, trials[best]
    return replace(model, weights=weights)


def favouring_new_entities(model: Embeddings, valid: Ranker) -> Embeddings:
    """Shorten the structural vectors, which under a dot product lets new entities rank higher as answers.

    All of a new entity's links are missing but few of a known one's, and training cannot know that.
    """
    if model.scorer.is_distance:
        return model
    structure = model.views[STRUCTURE]

    def shortened(share: float) -> Embeddings:
        return replace(model, views=model.views | {STRUCTURE: replace(structure, vectors=structure.vectors * share)})

    if not model.is_zero_shot(valid.triples).any():
        return shortened(_USUAL_LENGTH)
    return max(map(shortened, _LENGTHS), key=lambda trial: valid.mrr(trial.predictor(trial.weights)))


def beats_noise(gains: Tensor) -> bool:
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))
