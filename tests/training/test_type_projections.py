from functools import reduce

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import mmkg
from mmkg.model.projection import TypeProjection
from mmkg.scoring.translation import TransE
from mmkg.scoring.typed import Projected

SCHEMA = {"r": [["/a/b/c", "/d"], ["/a/e"]], "s": [[], ["/a"]]}
WIDTH = 4


@pytest.mark.parametrize("kind", ["rhe", "whe"])
def test_the_energy_is_that_of_the_paper(kind, device, seeded):
    projection = TypeProjection(kind, SCHEMA, ["r", "s"], 2, WIDTH, device)
    stored = torch.randn(len(projection.nodes), WIDTH**2, device=device, requires_grad=True)
    eye = torch.eye(WIDTH, device=device)
    matrix = {
        node: eye + row.view(WIDTH, WIDTH) / WIDTH**0.5 for node, row in zip(projection.nodes, stored, strict=True)
    }

    def of_type(*finest_first):
        levels = [matrix[node] for node in finest_first]
        shares = [9.0**-level for level in range(len(levels))]
        return (
            reduce(torch.matmul, levels)
            if kind == "rhe"
            else sum(map(torch.mul, levels, shares, strict=False)) / sum(shares)
        )

    r_head, r_tail = (of_type("/a/b/c", "/a/b", "/a") + of_type("/d")) / 2, of_type("/a/e", "/a")
    ends = {0: (r_head, r_tail), 1: (eye, matrix["/a"]), 2: (r_tail, r_head), 3: (matrix["/a"], eye)}
    relations = [3, 0, 1, 2, 0]
    h, r, t = torch.randn(3, len(relations), WIDTH, device=device)
    wanted = torch.stack([-(ends[k][0] @ h[i] + r[i] - ends[k][1] @ t[i]).norm() for i, k in enumerate(relations)])
    plan = projection.plan(torch.tensor(relations, device=device))
    rows = projection.rows(plan, r, stored[plan.nodes])
    found = Projected(TransE(WIDTH)).score(h[:, None], rows[:, None], t[:, None])[:, 0]
    assert_close(found, wanted)
    assert_close(*(torch.autograd.grad(scores.sum(), stored) for scores in (found, wanted)))


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "tkrl-rhe"},
        {"recipe": "tkrl-whe", "soft_type_constraint": 10},
        {"recipe": "tkrl-whe", "soft_type_constraint": 10, "loss": "margin"},
        {"type_projection": "rhe", "fusion": "residual"},
        {"soft_type_constraint": 10, "views": "structure"},
    ],
    ids=str,
)
def test_it_learns_and_reloads(fit, typed_graph, options, device, tmp_path):
    model = fit(typed_graph, device=device.type, **options)
    result = model.evaluate(typed_graph)
    assert result["entity"]["mrr"] > 0.2  # chance is .07
    model.save(tmp_path / "model")
    assert mmkg.load(tmp_path / "model", device=device.type).evaluate(typed_graph)["entity"] == result["entity"]


def test_the_matrices_are_trained(fit, typed_graph):
    model = fit(typed_graph, recipe="tkrl-rhe", epochs=1)
    assert model._embeddings.type_matrices.abs().amax(1).min() > 0


@pytest.mark.parametrize("options", [{"recipe": "tkrl-rhe"}, {"soft_type_constraint": 10}])
def test_without_types_it_says_so(fit, graph, options):
    with pytest.raises(mmkg.InputError, match="need types"):
        fit(graph, **options)


def test_the_constraint_puts_other_types_last_and_keeps_their_order(fit, triples, types):
    types = {label: paths for label, paths in types.items() if label != "cyan7"}
    schema = [("lives_in", "/creature", "/place"), ("near", "/creature/warm", "/creature/cold")]
    graph = mmkg.Graph(triples, types=types, relation_types=schema)
    model = fit(graph, views="structure", epochs=1)
    expects = {"head": "/creature/warm", "tail": "/creature/cold"}
    ranks = []
    known = set(triples)
    for head, relation, tail in model.triples("test").query("relation == 'near'").to_numpy():
        for side, query, answer in (("tail", {"head": head}, tail), ("head", {"tail": tail}, head)):
            query |= {"relation": relation, "top": 100, "include_known": True}
            free = model.predict(**query)[side].tolist()
            wanted = sorted(free, key=lambda e: e in types and not types[e][0].startswith(expects[side]))
            assert model.predict(**query, type_constraint=True)[side].tolist() == wanted
            others = {t for h, r, t in known if (h, r) == (head, relation)}
            others = others if side == "tail" else {h for h, r, t in known if (r, t) == (relation, tail)}
            ranks.append(1 + [e for e in wanted if e == answer or e not in others].index(answer))
    near = mmkg.Graph(model.triples("train"), test=model.triples("test").query("relation == 'near'"))
    assert model.evaluate(near, type_constraint=True)["entity"]["mr"] == pytest.approx(np.mean(ranks))
