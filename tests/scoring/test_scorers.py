import itertools

import pytest
import torch
from torch.testing import assert_close

from mmkg.model import predictor as predictor_module
from mmkg.model.predictor import Predictor
from mmkg.model.sides import COLUMN

pytestmark = pytest.mark.usefixtures("seeded")
CLOSE = {"atol": 3e-3, "rtol": 1e-4}
ENTITIES, RELATIONS = 6, 3


def test_each_scorer_is_its_formula_in_value_and_gradient(scorer, formula, device):
    heads, tails = (torch.randn(5, scorer.entity_width, requires_grad=True) for _ in range(2))
    relations, weights = torch.randn(3, scorer.relation_width, requires_grad=True), torch.randn(5, 3)
    leaves = heads, relations, tails, scorer.shared
    wanted = torch.stack([formula(h, r, t) for h, t in zip(heads, tails, strict=True) for r in relations]).view(5, 3)
    h, r, t, scorer.shared = (leaf.to(device) for leaf in leaves)
    for found in (torch.stack([scorer.score(h, one[None], t) for one in r], 1), scorer.score_relations(h, r, t)):
        assert_close(found.cpu(), wanted, **CLOSE)
        gradients = (
            torch.autograd.grad(scores, leaves, weights, retain_graph=True, materialize_grads=True)
            for scores in (found.cpu(), wanted)
        )
        assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("reciprocal", [False, True])
def test_batched_scores_equal_one_triple_at_a_time(scorer, formula, device, reciprocal, monkeypatch):
    scorer.shared = scorer.shared.requires_grad_(False).to(device)
    for budget in ("_BLOCK_NUMBERS", "_ACCELERATOR_BLOCK_NUMBERS"):
        monkeypatch.setattr(predictor_module, budget, 1)  # so that there are several blocks
    e, r = torch.randn(ENTITIES, scorer.entity_width), torch.randn(RELATIONS * (1 + reciprocal), scorer.relation_width)
    absent, untrained, irreflexive = 4, 2, 1
    predictor = Predictor(
        scorer=scorer,
        entities=e.to(device),
        relations=r.to(device),
        present=torch.arange(ENTITIES, device=device) != absent,
        trained=torch.arange(RELATIONS, device=device) != untrained,
        irreflexive=torch.arange(RELATIONS, device=device) == irreflexive,
    )
    triples = list(itertools.product(range(ENTITIES), range(RELATIONS), range(ENTITIES)))
    forward = {(h, k, t): float(formula(e[h], r[k], e[t])) for h, k, t in triples}
    backward = {(h, k, t): float(formula(e[t], r[k + RELATIONS], e[h])) for h, k, t in triples if reciprocal} or forward
    mean = {triple: (forward[triple] + backward[triple]) / 2 for triple in triples}
    queries = torch.tensor(triples, device=device)
    assert_close(predictor.score(queries).cpu(), torch.tensor(list(mean.values())), **CLOSE)

    def expected(triple, side, answer):
        h, k, t = triple = (*triple[: COLUMN[side]], answer, *triple[COLUMN[side] + 1 :])
        if side == "relation":
            return -torch.inf if k == untrained else mean[triple]
        if answer == absent or (h == t and k == irreflexive):
            return -torch.inf
        return (forward if side == "tail" else backward)[triple]

    for side, count in {"head": ENTITIES, "relation": RELATIONS, "tail": ENTITIES}.items():
        wanted = torch.tensor([[expected(triple, side, answer) for answer in range(count)] for triple in triples])
        scores, order = torch.full((2, *wanted.shape), torch.nan)
        for found, order_only in ((scores, False), (order, True)):
            for block, values in predictor.scores(queries, side, order_only=order_only):
                found[block.cpu()] = values.cpu()
        assert_close(scores, wanted, **CLOSE)
        assert_close(wanted.gather(1, order.argsort(1)), wanted.sort(1).values, **CLOSE)
