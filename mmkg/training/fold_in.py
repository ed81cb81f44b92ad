"""A structural vector for a new entity from a few of its links, with the model frozen.

The vector is the likeliest one under the softmax of its links, in both directions, and a Gaussian prior. The prior
has the covariance of the known entities, so a link also brings what usually goes with it. Its mean is the vector from
the entity's other views, or else the mean entity.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, softplus

from mmkg.model.predictor import Predictor, blocks_of
from mmkg.model.sides import COLUMN, Side
from mmkg.model.views import View

_STEPS = 12
_FIRST_STEP = 3.0  # in standard deviations of the prior
_PRIOR_WEIGHT = 0.15
_PRIOR_SAMPLE = 20_000
_USUAL_SPREAD = 3.0  # of a query's scores under the softmax loss


@torch.enable_grad()
def fold_in(predictor: Predictor, start: View, links: dict[Side, Tensor]) -> Tensor:
    """`links` has triples by the side that is known. On the other side is a row of `start`."""
    present = predictor.present.nonzero()[:, 0]
    known = predictor.entities[present[:: 1 + len(present) // _PRIOR_SAMPLE]]
    centred = known - known.mean(0)
    variances, axes = torch.linalg.eigh((centred.T @ centred).cpu().double() / len(known))
    spread = (axes * variances.clamp_min(0).sqrt()).T.to(known)
    mean = start.vectors.where(start.has[:, None], known.mean(0))
    sides = [_Links(predictor, triples, side) for side, triples in links.items() if len(triples)]
    offsets = torch.zeros_like(mean)
    for step in range(_STEPS):
        vectors, gradient = mean + offsets @ spread, torch.zeros_like(mean)
        for entities, rows, loss in (part for side in sides for part in side.losses(vectors)):
            gradient.index_add_(0, entities, *torch.autograd.grad(loss, rows))
        # Steps of a set length suit every scorer's scale, and no entity depends on the others.
        offsets -= normalize(gradient @ spread.T + _PRIOR_WEIGHT * offsets) * _FIRST_STEP * (1 - step / _STEPS) ** 2
    return mean + offsets @ spread


class _Links:
    """The links that have their known entity on one side."""

    def __init__(self, predictor: Predictor, triples: Tensor, side: Side) -> None:
        self._predictor, self._side = predictor, side
        self._opposite: Side = "head" if side == "tail" else "tail"
        triples = triples[triples[:, 1].argsort(stable=True)]  # so that a block has few relations
        self._new, self._relations, self._known = (triples[:, COLUMN[s]] for s in (self._opposite, "relation", side))
        self._absent = torch.where(predictor.present, 0, -torch.inf)
        self._sharpness, self._rivals = predictor.entities.new_ones(2, len(triples))
        for block, scores in predictor.entity_blocks(predictor.entities, self._known, self._relations, self._opposite):
            if not predictor.reciprocal:  # the other losses leave scores on a scale of their own
                self._sharpness[block] = _USUAL_SPREAD / scores[:, predictor.present].std(1).clamp_min(1e-6)
            self._rivals[block] = (scores * self._sharpness[block, None] + self._absent).logsumexp(1)

    def losses(self, vectors: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """New entities, their vectors, and the loss of finding the known end from them and them among its answers."""
        predictor, numbers_each = self._predictor, len(self._absent) + self._predictor.relations.shape[1]
        for links in blocks_of(torch.arange(len(self._new), device=vectors.device), numbers_each):
            rows, relations, known = (
                vectors[self._new[links]].requires_grad_(),
                self._relations[links],
                self._known[links],
            )
            sharpness, places = self._sharpness[links], torch.arange(len(links), device=links.device)
            own = predictor.answer_scores(predictor.entities[known], relations, rows, self._opposite)
            loss = softplus(self._rivals[links] - own * sharpness).sum()
            for block, scores in predictor.entity_blocks(rows, places, relations, self._side):
                logits = self._absent.addcmul(scores, sharpness[block, None])
                loss = loss + cross_entropy(logits, known[block], reduction="sum")
            yield self._new[links], rows, loss
