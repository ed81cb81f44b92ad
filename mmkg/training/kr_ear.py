"""KR-EAR's attribute classification: a loss beside that of the triples, and the classifier of a finished model."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from mmkg.evaluation.attributes import Question, questions
from mmkg.model.attributes import CODE, AttributeClassifier, Values, co_occurrence, value_scores
from mmkg.model.embeddings import Embeddings
from mmkg.training.adagrad import Regulariser
from mmkg.training.attributes import Attributes
from mmkg.training.objective import Term
from mmkg.training.sampling import Dice, Grouped
from mmkg.training.table import Rows, Table
from mmkg.training.team import ALONE, Team
from mmkg_datasets.attributes import by_entity

_GROUP_SIZE = 32
_EPOCHS, _LEAST_STEPS, _MOST_STEPS, _BATCH, _RATE = 4, 150, 2000, 1024, 0.3
_RANK, _AFFINITY_PENALTY, _BALANCE_PENALTY, _SHARED_PENALTY = 8, 3.0, 1.0, 0.002


class AttributeLoss:
    """The softmax over an attribute's values, for groups of entities that each have a value of one attribute."""

    def __init__(self, values: Values, model: Embeddings, usable: Tensor, batch_size: int, weight: float) -> None:
        entities, ids = (torch.tensor(part, dtype=torch.long) for part in values.matrix(model.entities).nonzero())
        rows = torch.stack([entities, values.attribute_ids[ids], ids], 1).to(usable.device)
        self._rows, self._weight, self._width = rows[usable[rows[:, 0]]], weight, model.scorer.entity_width
        self._batches = Grouped(self._rows, max(1, batch_size // _GROUP_SIZE), _GROUP_SIZE)
        self._sizes = values.attribute_ids.bincount().to(usable.device)
        self._starts, self.count = self._sizes.cumsum(0) - self._sizes, len(self._rows)
        self._frequencies = rows[:, 2].bincount(minlength=len(values.pairs)).log1p()

    def tables(self, dice: Dice, team: Team = ALONE) -> dict[str, Table]:
        maps = dice.normal(len(self._sizes), CODE * (self._width + 1)) * 0.1
        targets = torch.cat([dice.normal(len(self._frequencies), CODE) * 0.1, self._frequencies[:, None]], 1)
        return {"maps": Table.of(maps, Regulariser(), team), "targets": Table.of(targets, Regulariser(), team)}

    def sample(self, dice: Dice) -> Term | None:
        if not self.count:
            return None
        (entities, answers), attributes = self._batches.batch(0, dice)
        places = torch.arange(int(self._sizes[attributes].max()), device=entities.device)
        is_value = places < self._sizes[attributes]
        # Some entities pass as having no vector, so that zeros give the prior.
        seen = dice.uniform(*entities.shape, 1) > 0.03

        def loss(vectors: list[Tensor], maps: list[Tensor], targets: list[Tensor]) -> Tensor:
            scores = value_scores(vectors[1] * seen, maps[1], targets[1]).where(is_value[:, None], -torch.inf)
            return self._weight * cross_entropy(scores.mT, answers - self._starts[attributes], reduction="sum")

        parts = {"entities": entities, "maps": attributes, "targets": self._starts[attributes] + places * is_value}
        return Term({name: Rows.unpenalised(part) for name, part in parts.items()}, loss)


@torch.enable_grad()
def classifier_for(model: Embeddings, attributes: Attributes) -> AttributeClassifier | None:
    """Fitted to the finished vectors, which stay as they are."""
    if not (values := attributes.values).pairs:
        return None
    view, seed = model.without_attributes(), model.options.seed
    objective = AttributeLoss(values, model, view.has, _BATCH, 1.0)
    tables = objective.tables(Dice(model.device, seed, 6))
    # The maps learn best from vectors of one size, whichever scorer made them.
    scale = 1 / view.vectors[view.has].std(correction=0).clamp_min(1e-6)
    steps = min(_MOST_STEPS, max(_LEAST_STEPS, math.ceil(_EPOCHS * objective.count / _BATCH)))
    for step in range(steps if objective.count else 0):
        term = objective.sample(Dice(model.device, seed, step, 7))
        assert term
        own = {name: table.gather(term.rows[name]).requires_grad_() for name, table in tables.items()}
        vectors = {"entities": view.vectors[term.rows["entities"].flat] * scale} | own
        loss = term.loss(*(rows.shaped(vectors[name]) for name, rows in term.rows.items()))
        for name, gradient in zip(own, torch.autograd.grad(loss, list(own.values())), strict=True):
            tables[name].update(term.rows[name], gradient, _RATE * (1 - step / steps))
    maps, targets = (table.learned.clone() for table in tables.values())
    maps[:, :-CODE] *= scale
    plain = AttributeClassifier(
        values, maps, targets, maps.new_zeros(len(maps), 3), co_occurrence(values, model.device)
    )
    asked = list(questions(replace(model, attribute_classifier=plain), attributes.valid))
    fitted = _correlated(plain, asked, Dice(model.device, seed, 8)) if asked else plain
    # The validation values have done their work, and from here on are evidence like the others.
    known = dict(values.known)
    for label, row in by_entity(attributes.valid).items():
        known[label] = sorted({*known.get(label, ()), *values.ids(row)})
    values = replace(values, known=known)
    return replace(fitted, values=values, together=co_occurrence(values, model.device))


def _correlated(plain: AttributeClassifier, asked: list[Question], dice: Dice) -> AttributeClassifier:
    """AC is fitted on valid: on the training values the vectors seem to need no help."""
    own = (dice.normal(len(plain.maps), 1 + 2 * _RANK) * 0.05).requires_grad_()
    shared = own.new_zeros(1 + 2 * _RANK).index_fill_(0, own.new_tensor([1, 1 + _RANK]).long(), 1).requires_grad_()
    optimiser, shares = torch.optim.LBFGS([own, shared], max_iter=30, line_search_fn="strong_wolfe"), {}

    def loss() -> Tensor:
        optimiser.zero_grad()
        fitted, total = replace(plain, affinities=own + shared / 4), _AFFINITY_PENALTY * own.square().sum()
        total = (
            total + _BALANCE_PENALTY * shared[0].square() + _SHARED_PENALTY * shared.square().sum()
        )  # a few values must not switch the vectors off
        for one in asked:
            if one.attribute not in shares:
                shares[one.attribute] = plain.shares_of(one.attribute)
            logits = fitted.correlated(one.attribute, one.scores, one.given, shares[one.attribute])
            total = total + cross_entropy(logits.masked_fill(one.others, -torch.inf), one.answers, reduction="sum")
        total.backward()
        return total

    optimiser.step(loss)
    return replace(plain, affinities=(own + shared / 4).detach())
